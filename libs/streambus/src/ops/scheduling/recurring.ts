import type { RedisEnv } from '../../redis/redis-env.js';
import { RedisSeriesStore } from '../../redis/scheduling/series-store.js';
import { isoTime } from '../topics/entries.js';

/** A recurring event. It has either `cron` and `timeZone`, or `everyMs`. */
export interface RecurringEvent {
  name: string;
  topic: string;
  type: string;
  cron?: string;
  timeZone?: string;
  everyMs?: number;
  missed: 'latest' | 'all' | 'none';
  /** When its next occurrence is due, as an ISO time. */
  nextAt: string;
  /** How long ago that was, by Redis's clock, or 0. */
  overdueMs: number;
}

export async function listRecurring(env: RedisEnv): Promise<RecurringEvent[]> {
  const store = new RedisSeriesStore(env);
  const all = await store.all();
  const now = all.length > 0 ? await store.now() : 0;
  return all.map(
    ([
      name,
      {
        event: { topic, type },
        recurrence,
        missed,
        nextMs,
      },
    ]) => ({
      name,
      topic,
      type,
      ...recurrence,
      missed,
      nextAt: isoTime(nextMs),
      overdueMs: Math.max(0, now - nextMs),
    }),
  );
}
