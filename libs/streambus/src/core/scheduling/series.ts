import { isDeepStrictEqual } from 'node:util';
import { metaJson } from '../events/encode.js';
import type { EncodedEvent, EventMeta } from '../events/entry.js';
import { OCCURRED_AT } from '../events/time.js';
import { lastBefore, nextAfter, type Recurrence } from './recurrence.js';

/** What `repeat` is given. */
export interface SeriesDefinition {
  event: EncodedEvent;
  recurrence: Recurrence;
  missed: 'latest' | 'all' | 'none';
}

/**
 * A recurring event, as it is stored. An occurrence is stored as owed before it is sent, and never changes after that.
 * So every process sends the same event to the same stream, where its token drops all copies but the first.
 */
export interface Series extends SeriesDefinition {
  /** What is due after this time is this store's. If two stores have a series of one name, the later one holds. */
  arrivedMs?: number;
  /** The first occurrence that is neither owed nor passed. Absent if none follows. */
  nextMs?: number;
  /** Earliest first. */
  owed?: Owed[];
  /** Why the last try failed, and when the first of the failures in a row was. */
  failure?: { error: string; sinceMs: number };
}

/** The occurrence at `fromMs`, and those that follow it before `beforeMs`. */
interface Owed {
  fromMs: number;
  beforeMs: number;
  /** Set once the series has been replaced. */
  former?: Pick<SeriesDefinition, 'event' | 'recurrence'>;
}

/** A time in which no process could publish. It includes its start, and not its end. */
export type Downtime = [fromMs: number, toMs: number];

/** The time by the clock that all processes share, and the downtimes before it, earliest first. */
export interface Present {
  now: number;
  downtimes: Downtime[];
}

/**
 * How long an occurrence's token is kept: 100 intervals, within these bounds. The token prevents a second publish if a
 * process dies or freezes after sending. Counting in intervals bounds the number of tokens.
 */
const TOKEN = { intervals: 100, minMs: 3_600_000, maxMs: 30 * 86_400_000 };

/** When its first unpublished occurrence is due. Infinity once it has ended. */
export function dueMsOf({ owed, nextMs }: Series): number {
  return owed?.[0]?.fromMs ?? nextMs ?? Infinity;
}

export function beginning(given: SeriesDefinition, now: number): Series {
  return { ...given, nextMs: finite(nextAfter(given.recurrence, now)) };
}

/** With an unchanged recurrence, the next occurrence stays. Otherwise, what came due under the old one is owed. */
export function replaced(series: Series, given: SeriesDefinition, present: Present): Series {
  const stays = series.nextMs !== undefined && isDeepStrictEqual(series.recurrence, given.recurrence);
  return {
    ...(stays ? { ...given, nextMs: series.nextMs } : beginning(given, present.now)),
    owed: owedAsFormer(stays ? series : owingDue(series, present)),
    failure: series.failure,
  };
}

/** Marks every due occurrence as owed, except those of a downtime that the `missed` option leaves out. */
export function owingDue(series: Series, { now, downtimes }: Present): Series {
  const { recurrence, missed } = series;
  const owed = [...(series.owed ?? [])];
  let nextMs = series.nextMs ?? Infinity;
  const oweBefore = (beforeMs: number) => {
    if (nextMs >= beforeMs) return;
    owed.push({ fromMs: nextMs, beforeMs });
    nextMs = nextAfter(recurrence, lastBefore(recurrence, nextMs, beforeMs));
  };
  for (const [fromMs, toMs] of missed === 'all' ? [] : downtimes) {
    oweBefore(fromMs);
    if (nextMs >= toMs) continue;
    nextMs = lastBefore(recurrence, nextMs, toMs);
    if (missed === 'none') nextMs = nextAfter(recurrence, nextMs);
    else oweBefore(toMs);
  }
  oweBefore(now + 1);
  return { ...series, nextMs: finite(nextMs), owed: owed.length > 0 ? owed : undefined };
}

/** The series with no occurrence after the present. What was due until then is still owed. */
export function ended(series: Series, present: Present): Series {
  return { ...owingDue(series, present), nextMs: undefined };
}

/** When another store's series of the same name replaced this one, if it has. One of the two stores `losesTies`. */
export function replacedAt(
  { arrivedMs = 0 }: Series,
  other: Series | undefined,
  losesTies = false,
): number | undefined {
  if (other?.nextMs === undefined) return undefined;
  const otherMs = other.arrivedMs ?? 0;
  return otherMs > arrivedMs || (losesTies && otherMs === arrivedMs) ? otherMs : undefined;
}

/** The `later` series, which first publishes what the `earlier` one of its name still had to when it was replaced. */
export function followedBy(earlier: Series, later: Series, downtimes: Downtime[] = []): Series {
  const owed = [
    ...(owedAsFormer(ended(earlier, { now: later.arrivedMs ?? 0, downtimes })) ?? []),
    ...(later.owed ?? []),
  ];
  return { ...later, owed: owed.length > 0 ? owed : undefined };
}

/** What a store has once the other has handed `predecessor` over. It may have had its `own` series of that name. */
export function takenOver(own: Series | undefined, predecessor: Series, { now, downtimes }: Present): Series {
  // Another process that makes the same move finds nothing to continue, and begins anew. That stands once it has fired.
  const hasFired = own?.nextMs !== undefined && own.nextMs !== beginning(own, own.arrivedMs ?? 0).nextMs;
  if (hasFired && replacedAt(own, predecessor) === undefined) return own;
  // The predecessor's next occurrence is this store's, even if it has come due since the hand-over.
  const arrivedMs = Math.min(now, (predecessor.nextMs ?? Infinity) - 1);
  return { ...(own ? followedBy(own, predecessor, downtimes) : predecessor), arrivedMs };
}

/** The owed occurrences, in order. Once one is published, so is everything before its `followingMs`. */
export function* owedOccurrences(name: string, series: Series) {
  for (const { fromMs, beforeMs, former: { event, recurrence } = series } of series.owed ?? []) {
    for (let dueMs = fromMs; dueMs < beforeMs;) {
      const nextMs = nextAfter(recurrence, dueMs);
      yield { event: occurrenceOf(name, event, dueMs, nextMs - dueMs), followingMs: Math.min(nextMs, beforeMs) };
      dueMs = nextMs;
    }
  }
}

/** The series without the owed occurrences before `followingMs`. */
export function publishedBefore(series: Series, followingMs: number): Series {
  const owed = (series.owed ?? [])
    .filter(({ beforeMs }) => beforeMs > followingMs)
    .map((range) => ({ ...range, fromMs: Math.max(range.fromMs, followingMs) }));
  return { ...series, owed: owed.length > 0 ? owed : undefined };
}

function owedAsFormer({ event, recurrence, owed }: Series): Owed[] | undefined {
  return owed?.map((range) => ({ former: { event, recurrence }, ...range }));
}

function occurrenceOf(name: string, event: EncodedEvent, dueMs: number, intervalMs: number): EncodedEvent {
  const dueAt = new Date(dueMs).toISOString();
  const businessId = `${name}@${dueAt}`;
  const { businessId: _own, ...meta } = JSON.parse(event.meta || '{}') as EventMeta;
  const forMs = Math.min(TOKEN.maxMs, Math.max(TOKEN.minMs, TOKEN.intervals * intervalMs));
  return {
    ...event,
    businessId,
    meta: metaJson(businessId, { ...meta, [OCCURRED_AT]: dueAt }),
    ignoreChanges: true,
    once: { token: `occurrence ${businessId}`, forMs },
  };
}

/** JSON has no Infinity. */
function finite(ms: number): number | undefined {
  return ms === Infinity ? undefined : ms;
}
