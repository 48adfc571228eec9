import type { ArchiveEntry } from '../../core/archiving/ports.js';
import { hasCode } from '../../core/errors.js';
import { readEnvelope } from '../../core/events/envelope.js';
import { occurredAtOf } from '../../core/events/time.js';
import type { LogEntry, PageSize } from '../../core/log/log.js';
import { Loop } from '../../core/background/loop.js';
import { compareIds, MAX_ID, previousId } from '../../core/log/stream-id.js';
import type { BusEnv } from '../bus-env.js';
import type { Connection } from '../connection/connection.js';
import { readUnindexed } from '../event-store/foreign-entries.js';
import type { Stream } from '../namespace/keys.js';
import type { Durability } from '../publishing/durability.js';
import type { Verified } from './guard.js';
import { readNotes } from './notes.js';

const BATCH: PageSize = { count: 2_500, bytes: 4 * 1024 * 1024 };
const LEASE_MS = 5_000;
/** Redis trims only for 5 s after each comparison. */
const VERIFY_EVERY_MS = 2_000;
const WRITE_PATIENCE_MS = 30_000;

interface Batch {
  entries: ArchiveEntry[];
  ended: boolean;
}

type Copying = Verified & { verifiedAt: number; ahead?: Promise<Batch> };

export interface ArchiverParts {
  env: BusEnv;
  /** Names this process in the leases. */
  name: string;
  /** Of its own, since a wait for replicas blocks it. */
  connection: Connection;
  durability: Durability | undefined;
}

/**
 * Copies one stream to the archive, while it has the lease. That only saves wasted work: the archive takes a batch only
 * at its own end, and only from the server that was last compared with it.
 */
export class StreamArchiver {
  readonly loop: Loop;
  /** Why the stream takes no events, or lacks history, if the last comparison found that. */
  fault: string | undefined;
  /** While it has the lease. */
  private copying: Copying | undefined;
  private noted = { at: -Infinity, json: '' };

  constructor(
    private readonly stream: Stream,
    private readonly parts: ArchiverParts,
  ) {
    this.loop = new Loop(`Archiving "${stream.name}"`, () => this.runOnce(), parts.env);
  }

  async runOnce(): Promise<number> {
    try {
      const more = await this.step();
      this.fault = undefined;
      return more ? 0 : this.parts.env.timing.archivePollMs;
    } catch (error) {
      this.copying = undefined;
      if (hasCode(error, 'REDIS_BEHIND', 'HISTORY_TRIMMED')) this.fault = error.message;
      throw error;
    }
  }

  /** Copies what is left until `deadline`, records the groups' places, and gives up the lease. */
  async finish(deadline: number): Promise<void> {
    await this.loop.stop();
    if (!this.copying) return;
    while ((await this.step()) && this.parts.env.clock.now() < deadline);
    if (this.copying) await this.note();
    await this.hold(0);
  }

  private async step(): Promise<boolean> {
    const { stream } = this;
    const { guard, clock, timing } = this.parts.env;
    const { has, server, through, verified } = await this.hold(LEASE_MS);
    const inDoubt = guard.heard(stream, through) || !verified;
    if (!has) {
      this.copying = undefined;
      if (inDoubt) await guard.verify(stream);
      return false;
    }
    if (inDoubt || this.copying?.server !== server || clock.now() - this.copying.verifiedAt > VERIFY_EVERY_MS) {
      this.copying = { ...(await guard.verify(stream)), verifiedAt: clock.now() };
    }
    const { copying } = this;
    const batch = await (copying.ahead ?? this.read(copying.archive.through));
    copying.ahead = undefined;
    if (batch.entries.length > 0 && !(await this.copy(copying, batch))) this.copying = undefined;
    else if (clock.now() - this.noted.at >= timing.registryPollMs) await this.note();
    return !batch.ended || !this.copying;
  }

  private async copy(copying: Copying, { entries, ended }: Batch): Promise<boolean> {
    const { stream } = this;
    const { archive, guard } = this.parts.env;

    // After the read, this proves that the entries are of the verified server, and as durable as a receipt says.
    const { has, server } = await this.hold(LEASE_MS, this.parts.durability);
    if (!has || server !== copying.server) return false;
    const { through: after, events, first = entries[0]!.id } = copying.archive;
    // Only now, so that Redis reads while Postgres writes. A failure reaches the next step, if there is one.
    if (!ended) (copying.ahead = this.read(entries.at(-1)!.id)).catch(() => {});
    if (!(await archive.ask((store) => store.append(stream, { server, after }, entries), WRITE_PATIENCE_MS)))
      return false;
    copying.archive = { ...copying.archive, first, through: entries.at(-1)!.id, events: events + entries.length };
    return guard.record(stream, copying, after);
  }

  private async read(after: string): Promise<Batch> {
    const { entries, ended } = await this.parts.env.recent.page(this.stream, { after, to: MAX_ID, ...BATCH });
    return { entries: entries.length > 0 ? await this.describe(entries) : [], ended };
  }

  private async describe(entries: readonly LogEntry[]): Promise<ArchiveEntry[]> {
    // Another program's entry may claim a version.
    const unindexed = new Set<string>();
    for (let after = previousId(entries[0]!.id), more = true; more && compareIds(after, entries.at(-1)!.id) < 0;) {
      const page = await readUnindexed(this.parts.env.redis, this.stream, after);
      for (const [id] of page.entries) unindexed.add(id);
      ({ through: after, more } = page);
    }
    return entries.map(({ id, fields }) => {
      const { type, key, version, meta } = readEnvelope(fields, this.stream.topic);
      return {
        id,
        fields,
        type,
        key,
        version: unindexed.has(id) ? undefined : version,
        occurredAt: occurredAtOf(id, meta),
      };
    });
  }

  private async note(): Promise<void> {
    const { env } = this.parts;
    const json = JSON.stringify(await readNotes(env, this.stream));
    // Places that were read after Redis had lost its data must not replace the last true ones.
    if (json !== this.noted.json && (await this.hold(LEASE_MS)).verified)
      await env.archive.ask((store) => store.note(this.stream, json));
    this.noted = { at: env.clock.now(), json };
  }

  private async hold(leaseMs: number, durability?: Durability) {
    const { connection, name, env } = this.parts;
    const [script, keys, args] = ['archiving/hold', [this.stream.meta], [name, leaseMs]] as const;
    const deadline = env.clock.now() + LEASE_MS;
    type Reply = [has: number, server: string, through: string, verified: number];
    const [has, server, through, verified] = await (durability
      ? durability.write<Reply>(connection, {
          script,
          keys,
          args: () => args,
          written() {},
          abandoned: () => env.clock.now() > deadline,
        })
      : connection.script<Reply>(script, keys, args));
    return { has: has === 1, server, through, verified: verified === 1 };
  }
}
