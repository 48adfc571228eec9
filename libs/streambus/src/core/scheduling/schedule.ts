import { z } from 'zod';
import { quote, StreamBusError } from '../errors.js';
import type { EncodedEvent, EventMeta } from '../events/entry.js';
import { EARLIEST_LIKELY_MS, NOT_SECONDS, time } from '../events/time.js';
import { fits, MAX_IDENTIFIER_BYTES } from '../limits.js';
import { type Duration, duration, parseOptions } from '../options.js';
import { type EventRef, parseEventRef } from '../topic.js';

/** When to publish, by Redis's clock: after `delay`, or `at` a Date, epoch milliseconds or an ISO time with its offset. */
export type ScheduleOptions = ({ delay: Duration; at?: never } | { at: Date | number | string; delay?: never }) & {
  /** Stands in for the business ID that the event's type would derive. */
  businessId?: string | number;
  /** Stored beside the payload, and given to handlers as `ctx.meta`. */
  meta?: EventMeta;
  /** When the event happened. Default: when it is published. */
  occurredAt?: Date | number | string;
  /** Drops this call if an equal event was scheduled with `unique` within this time, and has not been cancelled. */
  unique?: Duration;
  /** Replaces the waiting schedule of this name, in any topic. Up to 512 bytes. */
  name?: string;
};

/** A stored schedule. */
export interface ScheduleReceipt {
  /** Pass this to `cancel` to remove the schedule. */
  scheduleId: string;
  /** True if `unique` dropped this call. `scheduleId` is then that of the first call. */
  duplicate: boolean;
}

export type Due = { delayMs: number } | { atMs: number };

/** An event on its way to the schedules. Without `due` it only removes the schedule of its name from its stream. */
export interface DueEvent extends EncodedEvent {
  due: Due | undefined;
  name?: string;
}

/** Where events wait for their time. */
export interface Schedules {
  /** The event's `name` is unique across the whole namespace. */
  add(event: DueEvent): Promise<ScheduleReceipt>;
  /** Like `add`, for names that can occur in only one stream. */
  addWithinStream(events: readonly DueEvent[]): Promise<unknown>;
  cancel(scheduleId: string): Promise<boolean>;
  /** The ID of the last schedule with this name, as long as that schedule may still be waiting. */
  idOf(name: string): Promise<string | undefined>;
}

// This limit keeps a due time within what a Date and a Redis score hold exactly.
const MAX_DELAY_MS = 100 * 365.25 * 24 * 3_600_000;

export const scheduleName = z
  .string()
  .refine((text) => text !== '' && text.isWellFormed() && fits(text, MAX_IDENTIFIER_BYTES), {
    error: `expected text of 1 to ${MAX_IDENTIFIER_BYTES} bytes`,
  });

export const scheduleDelay = duration.refine((ms) => ms <= MAX_DELAY_MS, { error: 'expected at most 100 years' });

/** 0 is allowed and means "now". Any other time in the early 1970s is probably seconds given as milliseconds. */
export const dueTime = time
  .refine((ms) => ms >= 0, { error: 'expected a time between the years 1970 and 9999' })
  .refine((ms) => ms <= 0 || ms >= EARLIEST_LIKELY_MS, { error: NOT_SECONDS });

const optionsSchema = z
  .strictObject(
    {
      delay: scheduleDelay.optional(),
      at: dueTime.optional(),
      occurredAt: z.unknown().optional(),
      businessId: z.unknown().optional(),
      meta: z.unknown().optional(),
      unique: z.unknown().optional(),
      name: scheduleName.optional(),
      tx: z.unknown().optional(),
    },
    { error: (issue) => (issue.code === 'invalid_type' ? 'expected { delay } or { at }' : undefined) },
  )
  .refine(({ delay, at }) => (delay === undefined) !== (at === undefined), {
    error: 'expected either "delay" or "at"',
  })
  .refine(({ name, unique }) => name === undefined || unique === undefined, {
    error: 'expected "name" or "unique", not both',
  });

/** Fails with `INVALID_CONFIG`. */
export function dueOf(options: ScheduleOptions): Due {
  const { delay, at } = parseOptions(optionsSchema, options, 'schedule');
  return at === undefined ? { delayMs: delay! } : { atMs: at };
}

/** `topic:partition@id`. The `@` distinguishes it from an entry's `topic:partition/id`. */
export function scheduleIdOf({ topic, partition, id }: Required<EventRef>): string {
  return `${topic}:${partition}@${id}`;
}

/** Fails with `NOT_FOUND`. */
export function parseScheduleId(scheduleId: unknown): Required<EventRef> {
  const text = String(scheduleId);
  const { topic, partition, id } = (text.includes('@') && parseEventRef(text.replace('@', '/'))) || {};
  if (topic !== undefined && partition !== undefined && id !== undefined) return { topic, partition, id };
  throw new StreamBusError(
    'NOT_FOUND',
    `${quote(text)} is not a schedule ID. Pass the "scheduleId" that schedule returned.`,
  );
}
