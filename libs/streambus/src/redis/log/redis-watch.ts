import { sleep, unlessAborted } from '../../core/time/clock.js';
import type { StreamRef, Watch } from '../../core/log/log.js';
import type { Connection } from '../connection/connection.js';
import { Stream } from '../namespace/keys.js';
import type { RedisEnv } from '../redis-env.js';
import { replyCode } from '../connection/redis-error.js';
import type { Sharding } from './sharding.js';

/** On a sharded server each stream needs a connection to block on. With more streams than this, they are polled instead. */
const MAX_LINKS = 16;
const POLL_MS = 200;

type Position = readonly [key: string, after: string];

/** One connection's blocking XREAD. It consumes no entries, so it may outlive the wait that started it. */
class Link {
  /** The keys that a finished read has named, until a wait takes them. */
  grown: string[] = [];
  private reading: Promise<void> | undefined;

  readonly connection: Connection;
  private readonly blockMs: number;

  constructor({ connections, timing }: RedisEnv) {
    this.blockMs = timing.watchBlockMs;
    this.connection = connections.open({ blockMs: this.blockMs });
  }

  // A read that is still under way is as good as a new one: it returns for any entry after an older position.
  async block(positions: readonly Position[]): Promise<void> {
    if (this.grown.length > 0) return;
    await (this.reading ??= this.read(positions).finally(() => (this.reading = undefined)));
  }

  private async read(positions: readonly Position[]): Promise<void> {
    const keys = positions.map(([key]) => key);
    const streams = ['STREAMS', ...keys, ...positions.map(([, after]) => after)];
    const reply = await this.connection.call<[string][] | null>('XREAD', 'COUNT', 1, 'BLOCK', this.blockMs, ...streams);
    this.grown = reply?.map(([key]) => key) ?? keys;
  }
}

export class RedisWatch implements Watch {
  /** By the keys that they read. */
  private readonly links = new Map<string, Link>();
  private closed = false;

  constructor(
    private readonly env: RedisEnv,
    private readonly sharding: Sharding,
  ) {}

  async wait<Watched extends { stream: StreamRef; position: string }>(
    watched: readonly Watched[],
    signal: AbortSignal,
  ): Promise<readonly Watched[]> {
    const { namespace, clock } = this.env;
    const positions = watched.map(({ stream, position }): Position => [Stream.of(namespace, stream).key, position]);
    const sharded = positions.length > 1 && (await this.sharding.isSharded());
    if (signal.aborted || this.closed) return [];
    if (sharded && positions.length > MAX_LINKS) {
      await sleep(clock, POLL_MS, signal);
      return signal.aborted ? [] : watched;
    }
    const reads = sharded ? positions.map((position) => [position]) : [positions];
    const links = this.linksFor(reads);
    try {
      await unlessAborted(Promise.race(links.map((link, place) => link.block(reads[place]!))), signal);
    } catch (error) {
      if (sharded || replyCode(error) !== 'CROSSSLOT') throw error;
      this.sharding.refused();
      return watched;
    }
    if (signal.aborted) return [];
    const grown = new Set(links.flatMap((link) => link.grown.splice(0)));
    return watched.filter((_, place) => grown.has(positions[place]![0]));
  }

  close(): void {
    this.closed = true;
    this.linksFor([]);
  }

  /** A link for each read. All others are closed. */
  private linksFor(reads: readonly (readonly Position[])[]): Link[] {
    const names = reads.map((positions) => JSON.stringify(positions.map(([key]) => key)));
    for (const [name, link] of this.links) {
      if (names.includes(name)) continue;
      link.connection.close();
      this.links.delete(name);
    }
    return names.map((name) => {
      const link = this.links.get(name) ?? new Link(this.env);
      this.links.set(name, link);
      return link;
    });
  }
}
