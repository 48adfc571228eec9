import { randomBytes } from 'node:crypto';
import DataLoader from 'dataloader';
import { unavailable, unlessAway } from '../../core/archiving/archive-access.js';
import { hasCode, reworded, StreamBusError } from '../../core/errors.js';
import { sleep } from '../../core/time/clock.js';
import type { GroupRecord } from '../consuming/group-record.js';
import type { GroupStream } from '../consuming/group-stream.js';
import { type ArchiveEnv, BULK_PATIENCE_MS } from './archive-env.js';
import { type RestoredGroup, restoreGroup } from './group-restore.js';
import type { StreamSync } from './stream-sync.js';

/** How long an operator's change waits for a pod to save it, where the caller has no archive. */
const POD_PATIENCE_MS = 5_000;
const POLL_MS = 50;
/** The mark that every operator's change leaves beside its own. */
const LATEST = 'latest';

type Rows = [name: string, value: string | false][];
type SaveReply =
  | { outcome: 'part'; rows?: Rows; next: object }
  | { outcome: 'last'; rows?: Rows; place: string; revision: string; whole: boolean }
  | { outcome: 'unchanged' | 'moved' | 'absent' | 'redis-behind' | 'archive-behind' };

/**
 * Saves the groups of archived streams, and restores one that is behind its last save. Any number of processes may do so at
 * once: the archive takes a save only on top of the one that it was made from.
 */
export class GroupSync {
  private readonly revisions = new DataLoader((targets: readonly GroupStream[]) => this.listAll(targets), {
    cache: false,
    batchScheduleFn: (run) => setImmediate(run),
  });

  constructor(
    private readonly env: ArchiveEnv,
    private readonly streams: StreamSync,
  ) {}

  /**
   * Before a consumer joins: makes sure that Redis has not lost data, and says whether the archive has the group. While
   * the archive is down, this succeeds only on the Redis server that was last compared with it, and gives no revision.
   */
  async beforeJoining(target: GroupStream): Promise<{ isSaved: boolean; revision?: string }> {
    try {
      await this.streams.align(target.stream);
      const { revision } = await this.restore(target);
      return { isSaved: revision !== undefined, revision };
    } catch (error) {
      const keys = [target.stream.meta, target.keys.saving];
      const goesOn = hasCode(error, 'ARCHIVE_UNAVAILABLE', 'HISTORY_TRIMMED');
      if (goesOn && (await this.env.redis.script('archiving/is-verified', keys)) === 1) return { isSaved: true };
      throw error;
    }
  }

  /** Restores the group if it is behind. Its stream must be in step. */
  async restore(target: GroupStream): Promise<{ revision?: string; restored?: RestoredGroup }> {
    const stored = await this.revisions.load(target);
    const isBehind = (await target.script('archiving/compare-group', { stored })) === 'redis-behind';
    return {
      revision: stored,
      restored: isBehind ? await restoreGroup(this.env, this.streams, target) : undefined,
    };
  }

  /** Resolves once the archive has the group as it was at this call or later, or once it has been restored instead. */
  async save(target: GroupStream, record: GroupRecord | undefined): Promise<void> {
    // The revision may have been read just before another save. Only the same revision twice proves it is behind.
    for (let lacking: { stored: string | undefined } | undefined; ;) {
      const stored = await this.revisions.load(target);
      const outcome = await this.saveOn(
        target,
        stored,
        record && JSON.stringify(record),
        lacking?.stored === stored && !!lacking,
      );
      if (outcome === 'redis-behind') {
        await restoreGroup(this.env, this.streams, target);
        return;
      }
      if (outcome === 'archive-behind') lacking = { stored };
      else if (outcome !== 'moved') return;
    }
  }

  /**
   * Makes an operator's change, whose script leaves `mark`, and resolves once the archive has committed it. If Redis loses it
   * before that, it is made again.
   */
  async change<Reply>(target: GroupStream, make: (mark?: string) => Promise<Reply>): Promise<Reply> {
    if (!this.env.topics.current(target.stream).topic.archive) return make();
    for (let tries = 1; ; tries++) {
      // While Postgres is down a group can still be paused.
      if (this.env.archive.given) await this.beforeJoining(target).catch(() => {});
      const mark = randomBytes(9).toString('base64url');
      const reply = await make(mark);
      if (await this.isKept(target, mark)) return reply;
      if (tries === 3 || !this.env.archive.given) throw changeLost();
    }
  }

  /**
   * For an operator's call that first looks for what to change. It may repeat a call that failed after Redis had made the
   * change, and then finds nothing to do. So it also waits until the archive has the earlier changes.
   */
  async afterEarlierChanges<Result>(targets: readonly GroupStream[], call: () => Promise<Result>): Promise<Result> {
    const archived = targets.filter(({ stream }) => this.env.topics.current(stream).topic.archive);
    const outcomes = await Promise.all(archived.map((target) => this.checkMark(target, LATEST)));
    const unsaved = archived.filter((_, place) => outcomes[place] === 'unsaved');
    const saveAll = () => Promise.all(unsaved.map((target) => this.isKept(target, LATEST)));
    if (await unlessAway(saveAll())) return call();
    // While Postgres is down the call still takes effect, but it cannot succeed.
    return call().finally(async () => {
      if ((await saveAll()).includes(false)) throw changeLost();
    });
  }

  private checkMark({ keys }: GroupStream, mark: string, isLast = false) {
    return this.env.redis.script('archiving/check-mark', [keys.saving], [mark, Number(isLast)]);
  }

  /** False if Redis has lost the mark. */
  private async isKept(target: GroupStream, mark: string): Promise<boolean> {
    const { archive, clock, registry } = this.env;
    const deadline = clock.now() + POD_PATIENCE_MS;
    try {
      for (let round = 0; ; round++) {
        if (archive.given) await this.save(target, await registry.read<GroupRecord>('group', target.group));
        const outcome = await this.checkMark(target, mark);
        if (outcome !== 'unsaved') return outcome === 'saved';
        if (clock.now() > deadline)
          throw unavailable('no pod has saved the change, and this call was given no archive');
        if (round > 0 || !archive.given) await sleep(clock, POLL_MS);
      }
    } catch (error) {
      if (!hasCode(error, 'ARCHIVE_UNAVAILABLE')) throw error;
      await this.checkMark(target, mark, true).catch(() => {});
      const fate =
        'The change to the group is in effect, perhaps only in part, and a loss of Redis would undo it. Repeat the call to finish and save it.';
      throw reworded(error, `${error.message} ${fate}`);
    }
  }

  private async saveOn(target: GroupStream, stored: string | undefined, record: string | undefined, whole: boolean) {
    const request = { stored, record, whole, random: randomBytes(9).toString('base64url') };
    const rows = new Map<string, string | undefined>();
    for (let next: object | undefined; ;) {
      const reply = await target.json<SaveReply>('archiving/save-group', { ...request, next });
      if (reply.outcome !== 'part' && reply.outcome !== 'last') return reply.outcome;
      for (const [name, value] of reply.rows ?? []) rows.set(name, value === false ? undefined : value);
      if (reply.outcome === 'part') {
        ({ next } = reply);
        continue;
      }
      const { topic, partition } = target.stream;
      const { place, revision } = reply;
      const save = { topic: topic.name, partition, name: target.group, after: stored, revision, place, record, rows };
      const patienceMs = rows.size > 1_000 ? BULK_PATIENCE_MS + rows.size / 10 : undefined;
      if (!(await this.env.archive.ask(({ groups }) => groups.save({ ...save, whole: reply.whole }), patienceMs))) {
        // The archive may lack the stream.
        if (stored === undefined) await this.streams.align(target.stream);
        return 'moved';
      }
      await target.script('archiving/compare-group', { stored: revision });
      return 'saved';
    }
  }

  private async listAll(targets: readonly GroupStream[]): Promise<(string | undefined)[]> {
    const all = await this.env.archive.ask(({ groups }) => groups.list());
    const byName = new Map(
      all.map(({ topic, partition, name, revision }) => [`${topic}:${partition} ${name}`, revision]),
    );
    return targets.map(({ stream, group }) => byName.get(`${stream.topic.name}:${stream.partition} ${group}`));
  }
}

function changeLost(): StreamBusError {
  return new StreamBusError(
    'REDIS_BEHIND',
    'Redis has lost the change to the group. Repeat it once Redis has been restored.',
  );
}
