import { quote } from '../../core/errors.js';
import { fieldsToRecord } from '../../core/events/entry.js';
import { gaps } from '../../core/log/intervals.js';
import { invalidRange, parseRange, type Range } from '../../core/log/range.js';
import { cursorOf, EMPTY_CHECKPOINT } from '../../core/projecting/checkpoint.js';
import type { ProjectionRecord } from '../../core/projecting/ports.js';
import { compareIds, firstAfter, previousId, timeOfId } from '../../core/log/stream-id.js';
import { parseEventRef } from '../../core/topic.js';
import type { BusAdmin } from '../bus-admin.js';
import { isoTime, readEntry } from '../topics/entries.js';
import { type CompletedEvent, describe } from '../groups/listings.js';
import type { ProjectionAdmin } from '../projections/projection-admin.js';
import { readShownLease } from '../projections/projection-status.js';
import {
  cursorAfter,
  type ScheduledEvent,
  type SchedulePage,
  type ScheduleQuery,
} from '../scheduling/schedule-admin.js';
import type { Trace, TraceQuery } from '../trace/trace.js';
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
  return { ...event, fields: fieldsToRecord(entry?.fields ?? []) };
}

/** Tries the text as it is, since a key may end in a space, and then trimmed. */
export async function traceText(admin: BusAdmin, topic: string, text: string, query: TraceQuery): Promise<Trace> {
  const trace = await admin.trace(topic, text, query);
  const trimmed = text.trim();
  return trace.events.length > 0 || trimmed === text || trimmed === '' ? trace : admin.trace(topic, trimmed, query);
}

/** A page of the schedules that show `text` somewhere. It may be short, or empty, and still have a `cursor`. */
export async function searchSchedules(
  admin: BusAdmin,
  text: string,
  { limit = 100, ...query }: ScheduleQuery,
): Promise<SchedulePage> {
  const sought = text.trim().toLowerCase();
  const matches = ({ scheduleId, type, key, businessId, name }: ScheduledEvent) =>
    [scheduleId, type, key, businessId, name].some((field) => field?.toLowerCase().includes(sought));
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

/** The first events that a projection has been made to pass, and still lacks. */
export async function listSkipped(env: BusEnv, name: string, limit: number) {
  const record = await env.registry.find<ProjectionRecord>('projection', name);
  const { checkpoint = EMPTY_CHECKPOINT } = await readShownLease(env, name, record);
  const found: Omit<CompletedEvent, 'at'>[] = [];
  for (const stream of await env.topics.recordedStreams(record.topics)) {
    const { covered, start, position } = cursorOf(checkpoint, stream.name);
    for (const [from, to] of gaps(covered, [firstAfter(start), position])) {
      if (found.length >= limit) break;
      const query = { after: previousId(from), to, count: limit - found.length, bytes: 1_048_576 };
      for (const { id } of (await env.log.page(stream, query)).entries) found.push(await describe(env, { stream }, id));
    }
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
