import { lagOf, removedOutside } from '../../core/log/extent.js';
import { compareIds } from '../../core/log/stream-id.js';
import { hasRetention, type Topic, type TopicRecord } from '../../core/topic.js';
import type { BusEnv } from '../../redis/bus-env.js';
import { StreamControl } from '../../redis/control/stream-control.js';
import type { Stream } from '../../redis/namespace/keys.js';
import { lookAtArchive } from '../../redis/archiving/archive-state.js';

/** The archive's name as a reader, as in lua/retention/trim.lua. */
export const ARCHIVE_READER = 'the archive';

/** A reader that still needs an entry which retention would otherwise remove. */
export interface RetentionHold {
  /** Such as `group billing`, `projection revenue 3` or `the archive`. */
  reader: string;
  partition: number;
  /** The oldest ID that it needs. */
  id: string;
}

/** A topic over all its partitions. */
export interface TopicStatus {
  name: string;
  /** Entries that it holds now. */
  length: number;
  partitions: number;
  /** The oldest entry's ID. Null while the topic is empty. */
  firstId: string | null;
  /** The newest entry's ID. Null while the topic is empty. */
  lastId: string | null;
  /** Entries ever added. */
  entriesAdded: number;
  /** Entries that retention has removed. */
  trimmed: number;
  /** Entries that something other than the bus has deleted or trimmed. */
  removedOutside: number;
  /** The recorded options, with the defaults of `partitions` and `dedupMs`. */
  options: TopicRecord;
  /** The reader that is furthest behind, if it keeps the topic over its limits. */
  retentionHeldBy: RetentionHold | null;
  /** For an archived topic: the entries in the archive, and those not yet copied. `length` counts only Redis's. */
  archive?: {
    events: number;
    lag: number;
    /** Why the archive is unusable or incomplete. Meanwhile, publishing fails if it has to wait for the archive. */
    fault?: string;
  };
  /** Redis lacks events that the archive has. A running pod restores it by itself. */
  behindArchive?: true;
}

export async function readTopicStatus(env: BusEnv, topic: Topic): Promise<TopicStatus> {
  const { name, decode: _decode, ...options } = topic;
  const streams = await Promise.all(env.topics.streams(topic).map((stream) => readStream(env, stream)));
  const sum = (count: 'length' | 'added' | 'trimmed' | 'removed' | 'archived' | 'unarchived') =>
    streams.reduce((total, stream) => total + stream[count], 0);
  const ids = streams.flatMap((stream) => stream.ids).toSorted(compareIds);
  const holds = streams.flatMap(({ hold }) => hold ?? []).toSorted((a, b) => compareIds(a.id, b.id));
  const fault = streams.find((stream) => stream.fault)?.fault;
  return {
    name,
    length: sum('length'),
    partitions: topic.partitions,
    firstId: ids[0] ?? null,
    lastId: ids.at(-1) ?? null,
    entriesAdded: sum('added'),
    trimmed: sum('trimmed'),
    removedOutside: sum('removed'),
    options,
    retentionHeldBy: (hasRetention(topic) && holds[0]) || null,
    ...(topic.archive && { archive: { events: sum('archived'), lag: sum('unarchived'), ...(fault && { fault }) } }),
    ...(streams.some(({ behind }) => behind) && { behindArchive: true }),
  };
}

async function readStream(env: BusEnv, stream: Stream) {
  const { redis, recent } = env;
  const control = new StreamControl(redis, stream);
  const [extent, need, state] = await Promise.all([
    recent.extent(stream),
    control.oldestNeed(),
    stream.topic.archive ? lookAtArchive(env, stream) : undefined,
  ]);
  const { length, added, trimmed, first, newest, archive } = extent;
  return {
    behind: state?.behind,
    fault: state?.fault,
    length,
    added,
    trimmed,
    removed: removedOutside(extent),
    archived: state?.events ?? archive?.events ?? 0,
    unarchived: archive
      ? lagOf(extent, { position: archive.through, passed: archive.trimmed + archive.events })
      : length,
    ids: first && newest ? [first, newest] : [],
    hold: need && { reader: need.reader, partition: stream.partition, id: need.id },
  };
}
