import type { FlowStatus } from '../../core/consuming/flow/ports.js';
import type { GroupCounter } from '../../core/reporting/telemetry.js';
import type { BusEnv } from '../../redis/bus-env.js';
import { GroupRows } from '../../redis/control/group-rows.js';
import type { Gauge } from '../../redis/control/replies.js';
import { isoTime } from '../topics/entries.js';
import { RecordedGroup } from './recorded-group.js';

/** Up to this many groups, it is cheaper for each status script to list the stream's groups itself. */
const FEW_GROUPS = 8;

/** One process's membership of a group, on one stream. */
export interface ConsumerStatus {
  /** `<host>-<process ID>-<random>`. */
  name: string;
  /** From 0, and always 0 on a topic that has no partitions. */
  partition: number;
  /** Entries that it has fetched and not finished. */
  pending: number;
  /** False once its lease has ended. Another process then takes its events over. */
  live: boolean;
}

/** A group on one topic. The counters, from `received` on, are totals since the group was created. */
export interface GroupStatus extends Record<Exclude<GroupCounter, 'dead'>, number> {
  name: string;
  topic: string;
  /** The group's `delivery` option, as of its latest boot. */
  delivery: 'at-least-once' | 'at-most-once';
  /** The group's `order` option, as of its latest boot. */
  order: 'key' | 'none';
  /** The group's `onDead` option, as of its latest boot. */
  onDead: 'hold' | 'continue';
  /** An operator has paused it on every pod. */
  paused: boolean;
  /** When the group was paused, as an ISO time, if that is recorded. */
  pausedAt?: string;
  /** The rate limit, back-off or open breaker that is slowing the group, or null. The same for all its topics. */
  flow: FlowStatus | null;
  /** Live processes. */
  consumers: number;
  /** One for each process and partition, silent ones included. */
  members: ConsumerStatus[];
  /** The event types that the group handles. */
  types: string[];
  /** Entries that it has not read. */
  lag: number;
  /** False if `lag` is an estimate: Redis did not know the exact number, and counting was cut short. */
  lagExact: boolean;
  /** Entries fetched, or handed back, and not finished. At-most-once deliveries are never counted. */
  pending: number;
  /** Held back for a retry, or behind an earlier event of their key. */
  waiting: number;
  /** The current number of dead letters. */
  dead: number;
  /** Keys held behind a dead letter. */
  heldKeys: number;
  /** Keys that wait for a process that knows their next event's type and schema. */
  stuckKeys: number;
  /** The age of the oldest unread, pending or waiting event; 0 without one. */
  oldestAgeMs: number;
  /** Like `oldestAgeMs`, without the waiting events. Absent if no event is unread or pending. */
  oldestReadyAgeMs?: number;
  /** The age of the oldest event that is a dead letter. Absent without one. */
  oldestDeadAgeMs?: number;
  /** Dead letters ever made. */
  deadTotal: number;
  /** Dead letters that an operator has discarded. */
  skipped: number;
}

/** One row for each group and topic, in alphabetical order. */
export async function listGroupStatus(env: BusEnv): Promise<GroupStatus[]> {
  const groups = await RecordedGroup.list(env);
  const shared = groups.length > FEW_GROUPS ? new GroupRows(env.redis) : undefined;
  return (await Promise.all(groups.map((group) => readGroupStatus(group, shared)))).flat();
}

/** One row for each topic of the group. */
async function readGroupStatus(group: RecordedGroup, shared?: GroupRows): Promise<GroupStatus[]> {
  const { topics } = group.record;
  const [flow, rows] = await Promise.all([
    group.flow.status(group.record),
    Promise.all(topics.map((topic) => readTopic(group, topic, shared))),
  ]);
  return rows.map((row) => ({ ...row, flow }));
}

async function readTopic(
  { name, storedAs, record, targets }: RecordedGroup,
  topic: string,
  shared?: GroupRows,
): Promise<Omit<GroupStatus, 'flow'>> {
  const own = targets.filter(({ stream }) => stream.topic.name === topic);
  const streams = await Promise.all(
    own.map(async (target) => target.figures(await shared?.of(target.stream, storedAs))),
  );
  const sum = (gauge: Gauge) => streams.reduce((total, stream) => total + stream[gauge], 0);
  const counted = (counter: GroupCounter | 'skipped') =>
    streams.reduce((total, { state }) => total + Number(state[counter] ?? 0), 0);
  const members = streams.map((stream, partition) =>
    Object.entries(stream.members).map(([consumer, { pending, leaseLeftMs }]): ConsumerStatus => {
      return { name: consumer, partition, pending, live: leaseLeftMs > 0 };
    }),
  );
  // Older stored formats record a pause as 1, not as a time.
  const pausedMs = Math.max(...streams.map(({ state }) => Number(state.paused ?? 0)));
  const oldestReadyAgeMs = Math.max(...streams.map((stream) => stream.oldestReadyAgeMs));
  return {
    name,
    topic,
    delivery: record.delivery,
    order: record.order,
    onDead: record.onDead,
    paused: streams.some(({ state }) => state.paused !== undefined),
    ...(pausedMs > 1 && { pausedAt: isoTime(pausedMs) }),
    // Every process reads every partition.
    consumers: Math.max(...members.map((ofStream) => ofStream.filter(({ live }) => live).length)),
    members: members.flat().toSorted((a, b) => a.name.localeCompare(b.name)),
    types: [...new Set(streams.flatMap(({ types }) => Object.keys(types)))].toSorted(),
    lag: sum('lag'),
    lagExact: streams.every(({ lagExact }) => lagExact),
    pending: sum('pending'),
    waiting: sum('waiting'),
    dead: sum('dead'),
    heldKeys: sum('heldKeys'),
    stuckKeys: sum('stuckKeys'),
    oldestAgeMs: Math.max(...streams.map(({ oldestAgeMs }) => oldestAgeMs)),
    ...(oldestReadyAgeMs > 0 && { oldestReadyAgeMs }),
    ...(sum('dead') > 0 && { oldestDeadAgeMs: Math.max(...streams.map(({ oldestDeadAgeMs }) => oldestDeadAgeMs)) }),
    received: counted('received'),
    succeeded: counted('succeeded'),
    duplicates: counted('duplicates'),
    failed: counted('failed'),
    lost: counted('lost'),
    reclaimed: counted('reclaimed'),
    handedBack: counted('handedBack'),
    unhandled: counted('unhandled'),
    cancelled: counted('cancelled'),
    deadTotal: counted('dead'),
    skipped: counted('skipped'),
  };
}
