import type { StreamEntry } from '../../core/events/entry.js';
import { earlier } from '../../core/log/intervals.js';
import { Loop } from '../../core/background/loop.js';
import type { LogEntry } from '../../core/log/log.js';
import { silentLogger } from '../../core/reporting/silent-logger.js';
import { compareIds } from '../../core/log/stream-id.js';
import { FailureLog } from '../../core/background/failure-log.js';
import type { Connection } from '../connection/connection.js';
import type { RedisEnv } from '../redis-env.js';
import { replyCode } from '../connection/redis-error.js';

/** One listener's interest in a stream key. */
export interface Listening {
  readonly key: string;
  readonly after: string;
  /** Called once, with the first few entries after `after`. */
  heard(entries: LogEntry[]): void;
}

/** How long the last connection blocks, so that a new key never waits long for a read. */
const BRIEF_MS = 50;
const FEW = 4;

interface Link {
  connection: Connection;
  loop: Loop;
  /** The ID that the blocked XREAD reads after, by key. Unset while the link is free. */
  positions?: Map<string, string>;
}

/**
 * Waits on any number of stream keys with a few connections. A blocked XREAD cannot be changed, so a new key starts
 * another XREAD for all keys. XREAD consumes nothing, so a lost reply or an obsolete read loses no entry.
 */
export class SharedRead {
  private readonly byKey = new Map<string, Set<Listening>>();
  private readonly links: Link[];
  /** Shared by all links, since they fail for the same reasons. */
  private readonly failureLog: FailureLog;

  constructor(
    subject: string,
    env: RedisEnv,
    connections: number,
    private readonly onCrossSlot: () => void,
  ) {
    this.failureLog = new FailureLog(`Waiting for ${subject}`, env.logger, env.clock);
    this.links = Array.from({ length: connections }, (_, place) => {
      const blockMs = place === connections - 1 ? BRIEF_MS : env.timing.doorbellBlockMs;
      const link: Link = {
        connection: env.connections.open({ blockMs }),
        loop: new Loop(subject, (stopping) => this.read(link, blockMs, stopping), { ...env, logger: silentLogger }),
      };
      return link;
    });
  }

  get listenings(): Listening[] {
    return [...this.byKey.values()].flatMap((listenings) => [...listenings]);
  }

  add(listening: Listening): void {
    this.byKey.set(listening.key, (this.byKey.get(listening.key) ?? new Set()).add(listening));
    const free = this.covers(listening.key, listening.after)
      ? undefined
      : this.links.find(({ positions }) => !positions);
    free?.loop.start();
    free?.loop.wake();
  }

  delete(listening: Listening): void {
    const listenings = this.byKey.get(listening.key);
    if (listenings?.delete(listening) && listenings.size === 0) this.byKey.delete(listening.key);
  }

  async stop(): Promise<void> {
    const stopped = this.links.map(({ loop }) => loop.stop());
    for (const { connection } of this.links) connection.close();
    await Promise.all(stopped);
  }

  private covers(key: string, after: string): boolean {
    return this.links.some(({ positions }) => positions?.has(key) && compareIds(positions.get(key)!, after) <= 0);
  }

  private async read(link: Link, blockMs: number, stopping: AbortSignal): Promise<number> {
    const positions = Array.from(this.byKey, ([key, listenings]): [string, string] => [
      key,
      Array.from(listenings, ({ after }) => after).reduce(earlier),
    ]);
    if (positions.every(([key, after]) => this.covers(key, after))) return Infinity;
    link.positions = new Map(positions);
    try {
      const places = [...link.positions.keys(), ...link.positions.values()];
      type Reply = [key: string, entries: StreamEntry[]][] | null;
      const reply = await link.connection.call<Reply>('XREAD', 'COUNT', FEW, 'BLOCK', blockMs, 'STREAMS', ...places);
      this.failureLog.succeeded();
      for (const [key, entries] of reply ?? [])
        this.tell(
          key,
          entries.map(([id, fields]) => ({ id, fields })),
        );
    } catch (error) {
      if (replyCode(error) === 'CROSSSLOT') this.onCrossSlot();
      else if (!stopping.aborted) this.failureLog.failed(error);
      throw error;
    } finally {
      link.positions = undefined;
    }
    return 0;
  }

  private tell(key: string, entries: readonly LogEntry[]): void {
    for (const listening of this.byKey.get(key) ?? []) {
      const news = entries.filter(({ id }) => compareIds(id, listening.after) > 0);
      if (news.length === 0) continue;
      this.delete(listening);
      listening.heard(news);
    }
  }
}
