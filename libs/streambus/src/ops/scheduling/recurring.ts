import { assertSeesAllSeries, RedisSeriesStore, seriesStoresOf } from '../../redis/scheduling/series-store.js';
import { isoTime } from '../topics/entries.js';
import type { BusEnv } from '../../redis/bus-env.js';
import { dueMsOf, replacedAt, type Series } from '../../core/scheduling/series.js';
import { within } from '../../core/time/clock.js';
import { redisTime } from '../../redis/connection/time.js';

const PATIENCE_MS = 1_000;

/** A recurring event. It has either `cron` and `timeZone`, or `everyMs`. */
export interface RecurringEvent {
  name: string;
  topic: string;
  type: string;
  cron?: string;
  timeZone?: string;
  everyMs?: number;
  missed: 'latest' | 'all' | 'none';
  /** When its first unpublished occurrence is due, as an ISO time. */
  nextAt: string;
  /** How long ago `nextAt` was, by Redis's clock; 0 if it is still to come. */
  overdueMs: number;
  /** Set while publishing fails: the last error, and the ISO time of the first failure. Retries are automatic. */
  failure?: { error: string; since: string };
}

/** In alphabetical order. With `all: false`, an unreachable archive's recurring events are left out, with no error. */
export async function listRecurring(env: BusEnv, { all: wantsAll = true } = {}): Promise<RecurringEvent[]> {
  if (wantsAll) await assertSeesAllSeries(env);
  const lists = seriesStoresOf(env).map((store) =>
    wantsAll || store instanceof RedisSeriesStore
      ? store.all()
      : within(env.clock, PATIENCE_MS, store.all(), () => new Error()).catch(() => []),
  );
  const [inRedis = [], archived = []] = await Promise.all(lists);
  const all = [...unreplaced(inRedis, new Map(archived), true), ...unreplaced(archived, new Map(inRedis), false)];
  all.sort(([a], [b]) => (a < b ? -1 : 1));
  const now = all.length > 0 ? Math.floor(await redisTime(env.redis)) : 0;
  return all.map(([name, series]) => {
    const { event, recurrence, missed, failure } = series;
    const dueMs = dueMsOf(series);
    return {
      name,
      topic: event.topic,
      type: event.type,
      ...recurrence,
      missed,
      nextAt: isoTime(dueMs),
      overdueMs: Math.max(0, now - dueMs),
      ...(failure && { failure: { error: failure.error, since: isoTime(failure.sinceMs) } }),
    };
  });
}

/** A series that the other store has replaced stays stored until its next turn. It is shown only while it owes events. */
function unreplaced(list: [string, Series][], others: Map<string, Series>, losesTies: boolean): [string, Series][] {
  return list.filter(
    ([name, series]) => dueMsOf(series) <= (replacedAt(series, others.get(name), losesTies) ?? Infinity),
  );
}
