import { crc16xmodem } from 'crc';
import { z } from 'zod';
import { callback, type Duration, positiveDuration } from './options.js';
import { parseId } from './log/stream-id.js';

/** Turns the fields of an entry that another program wrote into a type and a payload. */
export type DecodeFields = (fields: Record<string, string>) => { type: string; data: unknown };

/**
 * A topic's options. They are recorded in Redis: a service that omits an option inherits the recorded value, and a
 * service that contradicts it fails at boot.
 */
export interface TopicOptions {
  /**
   * With `true`, a publish resolves once the module's `archive` has committed the event, and `retention` limits only
   * Redis. With `'background'`, the event is archived after the publish resolves, and can be lost until then. Default:
   * `true` for a new topic if the module has an archive. The setting can be raised from `false` to `'background'` to
   * `true`, but never lowered.
   */
  archive?: boolean | 'background';
  /**
   * How much history to keep in Redis. Default: everything. Events that a reader still needs, and could not get
   * elsewhere, are never trimmed.
   */
  retention?: { maxAge?: Duration; maxLength?: number };
  /** How long publishing remembers a business ID. Default `'7d'`. */
  dedup?: Duration;
  /** Streams to spread the topic over, for Cluster. Default 1. Fixed once the topic holds events. */
  partitions?: number;
  /** The exact Redis key of a stream that another program writes. The bus never trims it. */
  stream?: string;
  /** The entry field that holds the key, in entries that another program writes. */
  keyField?: string;
  /** The event type to assume for entries without a `type` field. */
  defaultType?: string;
  /** Parses entries that are in another program's format. Every service that reads the topic must set this option. */
  decode?: DecodeFields;
}

export const MAX_PARTITIONS = 256;
const DEFAULT_DEDUP_MS = 7 * 24 * 3_600_000;

export const topicOptionsSchema = z
  .strictObject({
    retention: z
      .strictObject({ maxAge: positiveDuration.optional(), maxLength: z.int().positive().optional() })
      .optional(),
    archive: z
      .union([z.boolean(), z.literal('background')], { error: 'expected true, false or "background"' })
      .optional(),
    dedup: positiveDuration.optional(),
    partitions: z.int().min(1).max(MAX_PARTITIONS).optional(),
    stream: z.string().min(1).optional(),
    keyField: z.string().min(1).optional(),
    defaultType: z.string().min(1).optional(),
    decode: callback<DecodeFields>().optional(),
  })
  .transform(({ retention, dedup, decode, ...rest }) => {
    const stated: TopicRecord = { ...rest, ...(decode && { decoded: true }) };
    if (retention?.maxAge !== undefined) stated.maxAgeMs = retention.maxAge;
    if (retention?.maxLength !== undefined) stated.maxLength = retention.maxLength;
    if (dedup !== undefined) stated.dedupMs = dedup;
    return { stated, decode };
  });

export type TopicSettings = z.output<typeof topicOptionsSchema>;

/** A topic as the registry stores it: `partitions`, plus only the options that some service has set. */
export interface TopicRecord {
  partitions?: number;
  maxAgeMs?: number;
  maxLength?: number;
  dedupMs?: number;
  stream?: string;
  keyField?: string;
  defaultType?: string;
  /** Its entries need a `decode` function. */
  decoded?: true;
  /** An aggregate reads the topic's whole history, so the topic can have retention only if it is archived. */
  eventSourced?: true;
  /** As in `TopicOptions`. */
  archive?: boolean | 'background';
}

/** A topic with its recorded options and their defaults. */
export interface Topic extends TopicRecord {
  name: string;
  partitions: number;
  dedupMs: number;
  decode?: DecodeFields;
}

export function topicFrom(name: string, record: TopicRecord, decode?: DecodeFields): Topic {
  return { ...record, name, partitions: record.partitions ?? 1, dedupMs: record.dedupMs ?? DEFAULT_DEDUP_MS, decode };
}

/** Whether the archive accepts or refuses each publish, so that a receipt means the event is committed there. */
export function waitsForArchive({ archive }: TopicRecord): boolean {
  return archive === true;
}

export function hasRetention({ maxAgeMs, maxLength }: TopicRecord): boolean {
  return maxAgeMs !== undefined || maxLength !== undefined;
}

/** Whether two states of a topic keep their events in the same place. */
export function sameStreams(a: Topic, b: Topic): boolean {
  return a.partitions === b.partitions && a.stream === b.stream;
}

/** Why these options cannot be combined. Undefined if they can. */
export function topicFault(record: TopicRecord): string | undefined {
  const retained = hasRetention(record);
  if (record.stream !== undefined) {
    if (retained) return 'an adopted stream is never trimmed by the bus, so it takes no "retention"';
    if ((record.partitions ?? 1) > 1) return 'an adopted stream is one stream, so it takes no "partitions"';
    if (record.archive) return 'an adopted stream is another program\'s, so it takes no "archive"';
    if (record.eventSourced) return 'an @Aggregate needs entries that this library wrote, not an adopted stream';
  }
  if (record.eventSourced && record.archive === 'background')
    return 'an @Aggregate must not lose events, so the topic takes no archive: "background"';
  return record.eventSourced && retained && !record.archive
    ? 'an @Aggregate needs its whole history, so the topic takes no "retention" without "archive"'
    : undefined;
}

/** CRC16 (XMODEM, as Redis Cluster uses) of the UTF-8 text, modulo the partitions. */
export function partitionOf(text: string, partitions: number): number {
  return partitions === 1 ? 0 : crc16xmodem(text) % partitions;
}

/** Names one stream of a topic: `orders`, or `orders:3` with several partitions. */
export function streamName(topic: Pick<Topic, 'name' | 'partitions'>, partition: number): string {
  return topic.partitions > 1 ? `${topic.name}:${partition}` : topic.name;
}

export interface EventRef {
  topic?: string;
  partition?: number;
  id: string;
}

/** Reads `id`, `topic/id` or `topic:partition/id`. Undefined if `text` is none of them. */
export function parseEventRef(text: string): EventRef | undefined {
  const match = /^(?:([\w.-]+)(?::(\d{1,3}))?\/)?(\d+-\d+)$/.exec(text);
  const id = match && parseId(match[3]!);
  return id ? { topic: match[1], partition: match[2] === undefined ? undefined : Number(match[2]), id } : undefined;
}

/** Whether the event that `ref` names could be in this stream. */
export function mayBeIn(ref: EventRef, { topic, partition }: { topic: Topic; partition: number }): boolean {
  return (ref.topic ?? topic.name) === topic.name && (ref.partition ?? partition) === partition;
}
