import { z } from 'zod';
import { timeOfId } from '../log/stream-id.js';
import type { EventMeta } from './entry.js';

/** The meta field that stores `occurredAt`. The `$` avoids a clash with the application's own fields. */
export const OCCURRED_AT = '$occurredAt';

/** When an event happened, and when it was stored. */
export interface EventTimes {
  /** When the event was stored, by Redis's clock: the time in its ID. */
  readonly recordedAt: Date;
  /** The `occurredAt` that the publisher gave, or else `recordedAt`. */
  readonly occurredAt: Date;
}

const LATEST_MS = Date.UTC(9999, 11, 31);
/** A time in 1973. A smaller number is probably epoch seconds, which stay below this until the year 5138. */
export const EARLIEST_LIKELY_MS = 1e11;
export const NOT_SECONDS = 'expected epoch milliseconds, not seconds; multiply it by 1000';
const YEAR_ONE_MS = -62_135_596_800_000;

const isoTime = z.iso.datetime({
  offset: true,
  error: 'expected an ISO time with its zone, such as "2030-01-31T09:00:00Z" or "2030-01-31T09:00:00+01:00"',
});

/** A Date, epoch milliseconds or an ISO time with its zone, parsed to epoch milliseconds. */
export const time = z
  .union([z.date(), z.number(), isoTime], {
    error: 'expected a Date, epoch milliseconds or an ISO time with its offset, such as "2030-01-31T09:00:00Z"',
  })
  .refine((value) => typeof value !== 'number' || value <= 0 || value >= EARLIEST_LIKELY_MS, {
    error: NOT_SECONDS,
    abort: true,
  })
  .transform((value) => (typeof value === 'number' ? Math.ceil(value) : new Date(value).getTime()))
  .refine((ms) => ms >= YEAR_ONE_MS && ms <= LATEST_MS, { error: 'expected a time between the years 1 and 9999' });

export function recordedAtOf(id: string): Date {
  // Another program may choose IDs that are not timestamps.
  return new Date(Math.min(timeOfId(id), LATEST_MS));
}

export function occurredAtOf(id: string, meta: EventMeta): Date {
  const ms = statedOccurrence(meta);
  return ms === undefined ? recordedAtOf(id) : new Date(ms);
}

/** What the publisher gave as `occurredAt`, in epoch milliseconds. */
export function statedOccurrence(meta: EventMeta): number | undefined {
  const stated = meta[OCCURRED_AT];
  return stated === undefined ? undefined : time.safeParse(stated).data;
}
