import { Loop } from '../../core/background/loop.js';
import type { BusEnv } from '../bus-env.js';
import { redisTime } from '../connection/time.js';
import type { GroupRecord } from '../consuming/group-record.js';
import { GroupStream } from '../consuming/group-stream.js';
import type { Stream } from '../namespace/keys.js';
import { ArchiveWriter } from './archive-writer.js';
import { recordAgain } from './group-restore.js';
import { takeInbox } from './inbox.js';
import { BULK_PATIENCE_MS } from './archive-env.js';

const MAX_SWEEP_INTERVAL_MS = 10_000;
/** A sweep that finds this share of its tokens expired goes on at once. */
const WORTHWHILE_SHARE = 0.2;
const LEDGER_SWEEP_MS = 3_600_000;

/** By name, the groups that Redis or the archive has on a stream, with the registry's record if that has the topic. */
export type GroupsOfStream = ReadonlyMap<string, GroupRecord | undefined>;

/** Keeps one archived stream and its groups in step with the archive, whenever it is asked to. */
export class StreamKeeper {
  readonly loop: Loop;
  private writer: ArchiveWriter | undefined;
  private groups: GroupsOfStream | undefined;
  private sweepAt = 0;
  private ledgerSweepAt = 0;

  constructor(
    private stream: Stream,
    private readonly env: BusEnv,
  ) {
    this.loop = new Loop(`Archiving "${stream.name}"`, async () => ((await this.runOnce()) ? 0 : Infinity), env);
  }

  /** Asks for a pass. If `groups` is given, the pass also saves those groups. */
  ask(stream: Stream, groups?: GroupsOfStream): void {
    this.stream = stream;
    this.groups = groups ?? this.groups;
    this.loop.wake();
    this.loop.start();
  }

  /** Says whether there is more to do. */
  async runOnce(groups = this.groups): Promise<boolean> {
    const { stream, env } = this;
    this.groups = undefined;
    const { more, inbox } = await env.streamSync.align(stream);
    if (inbox > 0) await takeInbox((this.writer ??= new ArchiveWriter(stream, env)));
    if (!groups) return more || inbox > 0;
    const saves = await Promise.allSettled(Array.from(groups, ([name, record]) => this.save(name, record)));
    for (const save of saves) if (save.status === 'rejected') throw save.reason;
    await this.sweep(groups);
    return more || inbox > 0;
  }

  private async save(name: string, record: GroupRecord | undefined): Promise<void> {
    const { stream, env } = this;
    const target = new GroupStream(env.redis, stream, name);
    await env.groupSync.save(target, record);
    // On a Cluster the registry may be lost without the group.
    const saved = record ? undefined : await env.archive.ask(({ groups }) => groups.read(stream, name, '\u{10ffff}'));
    if (saved?.record) await recordAgain(env, target, JSON.parse(saved.record) as GroupRecord);
  }

  /** Removes expired tokens and ledger records from the archive. */
  private async sweep(groups: GroupsOfStream): Promise<void> {
    const { stream } = this;
    const { archive, redis, clock } = this.env;
    if (clock.now() < this.sweepAt) return;
    const now = Math.floor(await redisTime(redis));
    const deadline = clock.now() + this.env.timing.archivePollMs;
    let after = (await redis.call<string | null>('HGET', stream.meta, 'tokenSweep')) ?? '';
    let isWorthwhile: boolean;
    do {
      const from = after;
      const { last, share } = await archive.ask(({ streams }) => streams.sweep(stream, from, now));
      [after, isWorthwhile] = [last, last !== '' && share >= WORTHWHILE_SHARE];
    } while (isWorthwhile && clock.now() < deadline);
    // A full Redis refuses this, and the next sweep then looks at the same tokens.
    await redis.call('HSET', stream.meta, 'tokenSweep', after).catch(() => {});
    this.sweepAt = isWorthwhile ? 0 : clock.now() + Math.min(MAX_SWEEP_INTERVAL_MS, stream.topic.dedupMs / 10);

    if (clock.now() < this.ledgerSweepAt) return;
    this.ledgerSweepAt = clock.now() + LEDGER_SWEEP_MS;
    for (const [name, record] of groups) {
      const ttlMs = record?.ledgerTtlMs;
      if (ttlMs !== undefined)
        await archive.ask((store) => store.groups.sweep(stream, name, 'l', now - ttlMs), BULK_PATIENCE_MS);
    }
  }
}
