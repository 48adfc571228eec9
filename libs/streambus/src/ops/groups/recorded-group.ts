import type { EventPlace } from '../../core/consuming/dead-letter.js';
import { quote, StreamBusError } from '../../core/errors.js';
import { mayBeIn, parseEventRef } from '../../core/topic.js';
import { restoreGroups, tryRestoringGroup } from '../../redis/archiving/saved-groups.js';
import type { BusEnv } from '../../redis/bus-env.js';
import { RedisFlowStore } from '../../redis/consuming/flow-store.js';
import type { GroupRecord } from '../../redis/consuming/group-record.js';
import { GroupStream } from '../../redis/consuming/group-stream.js';
import { GroupControl } from '../../redis/control/group-control.js';

export interface Located {
  target: GroupControl;
  id: string;
}

/** A group as the registry knows it, with each of its streams. */
export class RecordedGroup {
  private constructor(
    private readonly env: BusEnv,
    /** The group's current name, and (`storedAs`) the name under which it is stored. */
    readonly name: string,
    readonly storedAs: string,
    readonly record: GroupRecord,
    readonly targets: readonly GroupControl[],
    readonly flow: RedisFlowStore,
  ) {}

  /** Fails with `NOT_FOUND`. A group that Redis has lost is first restored from the archive. */
  static async find(env: BusEnv, name: string): Promise<RecordedGroup> {
    const found = (await recordOf(env, name)) ?? (await restoredRecordOf(env, name));
    const [storedAs, record] = found ?? [name, await env.registry.find<GroupRecord>('group', name)];
    return RecordedGroup.open(env, storedAs, record);
  }

  /** Like `find`, for changes, which must reach every stream: it first restores the streams that Redis has lost. */
  static async findWhole(env: BusEnv, name: string): Promise<RecordedGroup> {
    const { storedAs, record } = await RecordedGroup.find(env, name);
    const topics = new Set([...record.topics, ...(await tryRestoringGroup(env, storedAs))]);
    return RecordedGroup.open(env, storedAs, { ...record, topics: [...topics].toSorted() });
  }

  /** In alphabetical order: all, or those that read a topic. */
  static async list(env: BusEnv, topic?: string): Promise<RecordedGroup[]> {
    const records = await env.registry.list<GroupRecord>('group');
    const reading = [...records].filter(([, record]) => topic === undefined || record.topics.includes(topic));
    const groups = await Promise.all(reading.map(([name, record]) => RecordedGroup.open(env, name, record)));
    return groups.sort((a, b) => (a.name < b.name ? -1 : 1));
  }

  private static async open(env: BusEnv, name: string, record: GroupRecord): Promise<RecordedGroup> {
    // After a loss of Redis, a group may be restored before one of its topics.
    const topics = (await Promise.all(record.topics.map((topic) => env.topics.lookUp(topic)))).filter(
      (topic) => !!topic,
    );
    const streams = topics.flatMap((topic) => env.topics.streams(topic));
    return new RecordedGroup(
      env,
      record.name ?? name,
      name,
      record,
      streams.map((stream) => new GroupControl(env, stream, name)),
      new RedisFlowStore(env, name, () => streams),
    );
  }

  /** Runs a change that may find its work already done. It then succeeds only once the archive has that work. */
  afterEarlierChanges<Result>(change: () => Promise<Result>): Promise<Result> {
    const { groupSync, redis } = this.env;
    const targets = this.targets.map(({ stream }) => new GroupStream(redis, stream, this.storedAs));
    return groupSync.afterEarlierChanges(targets, change);
  }

  /** Whether any of its keys will run again by itself, now or after a delay. */
  async hasDueKeys(): Promise<boolean> {
    return (await Promise.all(this.targets.map((target) => target.dueKeys()))).some((count) => count > 0);
  }

  /** Makes every retry that waits for its time due now, and gives how many keys that was. */
  async hurry(): Promise<number> {
    let total = 0;
    for (const target of this.targets) total += await target.hurry();
    return total;
  }

  /** The streams that `id` or `topic[:partition]/id` could mean. Fails with `INVALID_RANGE` or `NOT_FOUND`. */
  candidates(ref: string): Located[] {
    const parsed = typeof ref === 'string' ? parseEventRef(ref) : undefined;
    if (!parsed) {
      throw new StreamBusError(
        'INVALID_RANGE',
        `${quote(String(ref))} names no event. Give its ID, such as 1766692800000-0, or topic[:partition]/id.`,
      );
    }
    const targets = this.targets.filter(({ stream }) => mayBeIn(parsed, stream));
    if (targets.length > 0) return targets.map((target) => ({ target, id: parsed.id }));
    const streams = this.targets.map(({ stream }) => stream.name).join(', ');
    throw new StreamBusError('NOT_FOUND', `Group "${this.name}" does not read ${quote(ref)}. It reads: ${streams}.`);
  }

  /** The one stream in which `ref` passes `test`, if any. Fails with `INVALID_RANGE` if there are several. */
  async locate(ref: string, test: (candidate: Located) => Promise<boolean>): Promise<Located | undefined> {
    const candidates = this.candidates(ref);
    const verdicts = await Promise.all(candidates.map(test));
    const found = candidates.filter((_, place) => verdicts[place]);
    if (found.length <= 1) return found[0];
    const refs = found.map(({ target, id }) => placeOf(target, id).ref).join(' or ');
    throw new StreamBusError('INVALID_RANGE', `${ref} could mean ${refs}. Give one of those. Nothing was changed.`);
  }

  /** For paging: the streams from that of `after` on, each with the ID to begin after. */
  streamsAfter(after: string | undefined): { target: GroupControl; after: string | undefined }[] {
    const start = after === undefined ? undefined : this.candidates(after)[0]!;
    return this.targets
      .slice(start ? this.targets.indexOf(start.target) : 0)
      .map((target) => ({ target, after: target === start?.target ? start.id : undefined }));
  }
}

/** A group's stored name and its record, by either of its names. */
async function recordOf({ registry }: BusEnv, name: string): Promise<[string, GroupRecord] | undefined> {
  const records = [...(await registry.list<GroupRecord>('group'))];
  return records.find(([, record]) => record.name === name) ?? records.find(([storedAs]) => storedAs === name);
}

/** If the archive fails, the group may well exist. So that failure is the error, unless the group is back all the same. */
async function restoredRecordOf(env: BusEnv, name: string): Promise<[string, GroupRecord] | undefined> {
  const [restoring] = await Promise.allSettled([restoreGroups(env)]);
  const found = await recordOf(env, name);
  if (!found && restoring.status === 'rejected') throw restoring.reason;
  return found;
}

export function placeOf({ stream }: Pick<GroupControl, 'stream'>, id: string): EventPlace {
  return { id, topic: stream.topic.name, partition: stream.partition, ref: `${stream.name}/${id}` };
}
