import { RedisSeriesStore, seriesStoresOf } from '../../redis/scheduling/series-store.js';
import { isoTime } from '../topics/entries.js';
import type { BusEnv } from '../../redis/bus-env.js';
import { removeSeries } from '../../core/scheduling/repeater.js';
import { dueMsOf } from '../../core/scheduling/series.js';
import { within } from '../../core/time/clock.js';
import { waitsForArchive } from '../../core/topic.js';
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

/** Says whether there was such a series. */
export async function stopRepeating(env: BusEnv, name: string): Promise<boolean> {
  const removed = await Promise.all(seriesStoresOf(env).map((store) => removeSeries(store, name)));
  if (!removed.includes(true)) await assertSeesAll(env);
  return removed.includes(true);
}

/** In alphabetical order. With `all: false`, an unreachable archive's recurring events are left out, with no error. */
export async function listRecurring(env: BusEnv, { all: wantsAll = true } = {}): Promise<RecurringEvent[]> {
  if (wantsAll) await assertSeesAll(env);
  const lists = seriesStoresOf(env).map((store) =>
    wantsAll || store instanceof RedisSeriesStore
      ? store.all()
      : within(env.clock, PATIENCE_MS, store.all(), () => new Error()).catch(() => []),
  );
  const all = (await Promise.all(lists)).flat().sort(([a], [b]) => (a < b ? -1 : 1));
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

/** Fails with `INVALID_CONFIG` if some may be in an archive that this process was not given. */
async function assertSeesAll({ archive, topics }: BusEnv): Promise<void> {
  if (!archive.given && (await topics.list()).some(waitsForArchive)) await archive.ask(async () => {});
}
