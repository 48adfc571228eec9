import { quote } from '../../core/errors.js';
import { fieldsToRecord } from '../../core/events/entry.js';
import { revealedIn } from '../../core/events/personal-fields.js';
import { invalidRange, parseRange, type Range } from '../../core/log/range.js';
import { compareIds, timeOfId } from '../../core/log/stream-id.js';
import { parseEventRef } from '../../core/topic.js';
import type { BusAdmin } from '../bus-admin.js';
import { isoTime, readEntry } from '../topics/entries.js';
import { type CompletedEvent, describe } from '../groups/listings.js';
import type { ProjectionAdmin } from '../projections/projection-admin.js';
import { skippedEvents } from '../projections/skipped.js';
import {
  cursorAfter,
  type ScheduledEvent,
  type SchedulePage,
  type ScheduleQuery,
} from '../scheduling/schedule-admin.js';
import type { BusEnv } from '../../redis/bus-env.js';

/** So that one call never reads a million schedules. */
const MOST_SEARCHED = 20_000;
const LEAST_EPOCH_MS = 1e11;

/** One event by `topic[:partition]/id`, with its fields. They are empty if it has been trimmed. */
export async function findEvent(env: BusEnv, ref: string) {
  const { topic, partition = 0, id } = parseEventRef(ref) ?? {};
  const stream = topic === undefined ? undefined : env.topics.streams(await env.topics.find(topic))[partition];
  if (!stream || !id) throw invalidRange(`${quote(ref)} names no event. Give topic[:partition]/id.`);
  const [event, entry] = await Promise.all([describe(env, { stream }, id), readEntry(env, stream, id)]);
  const erased = revealedIn(entry?.fields ?? []).flatMap((group) => (group.erased ? group.paths : []));
  return { ...event, fields: fieldsToRecord(entry?.fields ?? []), erased: erased.map((path) => path.join('.')) };
}

/** A page of the schedules whose ID, type, key, business ID or name is `text`. It may be short, or empty, and still have a `cursor`. */
export async function searchSchedules(
  admin: BusAdmin,
  text: string,
  { limit = 100, ...query }: ScheduleQuery,
): Promise<SchedulePage> {
  const sought = text.trim().toLowerCase();
  const matches = ({ scheduleId, type, key, businessId, name }: ScheduledEvent) =>
    [scheduleId, type, key, businessId, name].some((field) => field?.toLowerCase() === sought);
  const items: ScheduledEvent[] = [];
  let { cursor } = query;
  for (let searched = 0; searched < MOST_SEARCHED;) {
    const page = await admin.scheduled({ ...query, cursor, limit: 1_000 });
    items.push(...page.items.filter(matches));
    if (items.length > limit) return { items: items.slice(0, limit), cursor: cursorAfter(items[limit - 1]!) };
    cursor = page.cursor;
    if (cursor === undefined) break;
    searched += page.items.length;
  }
  return { items, cursor };
}

/** A page of the events that an operator has made a projection skip, and that it still lacks. */
export async function listSkipped(admin: BusAdmin, name: string, { from, limit }: { from: number; limit: number }) {
  const found: Omit<CompletedEvent, 'at'>[] = [];
  let passed = 0;
  for await (const { stream, id } of skippedEvents(admin.env, await admin.projections.statusOf(name))) {
    if (id === undefined || passed++ < from) continue;
    if (found.push(await describe(admin.env, { stream }, id)) === limit) break;
  }
  return found;
}

/** A replay's range as IDs. Fails with `INVALID_RANGE` where it looks mistyped, or lies outside the projection's events. */
export async function checkRange(
  projections: ProjectionAdmin,
  name: string,
  bounds: { from?: string; to?: string },
): Promise<Range> {
  for (const bound of Object.values(bounds)) {
    if (!/^\d+$/.test(bound) || Number(bound) >= LEAST_EPOCH_MS) continue;
    throw invalidRange(
      `A plain number is epoch milliseconds, so ${bound} is ${isoTime(Number(bound))}. Write a time as 2026-01-31T09:00Z.`,
    );
  }
  const range = parseRange(bounds.from, bounds.to);
  const held = (await projections.statusOf(name)).streams.flatMap(({ first, last }) =>
    first && last ? [{ first, last }] : [],
  );
  if (held.some(({ first, last }) => compareIds(range.from, last) <= 0 && compareIds(first, range.to) <= 0))
    return range;
  const times = held.flatMap(({ first, last }) => [timeOfId(first), timeOfId(last)]);
  throw invalidRange(
    times.length === 0
      ? `${name} has no events to replay.`
      : `That range has no events. Those of ${name} run from ${isoTime(Math.min(...times))} to ${isoTime(Math.max(...times))}.`,
  );
}
