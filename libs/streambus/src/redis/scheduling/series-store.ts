import { pairsOf } from '../../core/events/entry.js';
import { removeSeries, type Series, type SeriesStore } from '../../core/scheduling/repeater.js';
import { namespaceKey } from '../namespace/keys.js';
import type { RedisEnv } from '../redis-env.js';
import { redisTime } from '../connection/time.js';
import type { ArchiveEnv } from '../archiving/archive-env.js';

const UPCOMING = 100;

/** The namespace's recurring events, and when each is next due. */
export class RedisSeriesStore implements SeriesStore {
  private readonly records: string;
  private readonly times: string;

  constructor(private readonly env: RedisEnv) {
    this.records = namespaceKey(env.namespace, '{series}');
    this.times = `${this.records}:next`;
  }

  async now(): Promise<number> {
    return Math.floor(await redisTime(this.env.redis));
  }

  async get(name: string): Promise<string | undefined> {
    return (await this.env.redis.call<string | null>('HGET', this.records, name)) ?? undefined;
  }

  async swap(name: string, expected: string | undefined, next: Series | undefined): Promise<boolean> {
    const args = [name, expected ?? '', next ? JSON.stringify(next) : '', next?.nextMs ?? 0];
    return (await this.env.redis.script('scheduling/swap-series', [this.records, this.times], args)) === 1;
  }

  async upcoming(): Promise<{ name: string; nextMs: number }[]> {
    const flat = await this.env.redis.call<string[]>('ZRANGE', this.times, 0, UPCOMING - 1, 'WITHSCORES');
    return pairsOf(flat).map(([name, nextMs]) => ({ name, nextMs: Number(nextMs) }));
  }

  async all(): Promise<[name: string, series: Series][]> {
    const records = Object.entries(await this.env.redis.use((client) => client.hgetall(this.records)));
    return parseAll(records);
  }
}

/** Those whose topic waits for the archive. */
export class ArchivedSeriesStore implements SeriesStore {
  constructor(private readonly env: ArchiveEnv) {}

  async now(): Promise<number> {
    return Math.floor(await redisTime(this.env.redis));
  }

  get(name: string): Promise<string | undefined> {
    return this.env.archive.ask(({ records }) => records.get('series', name));
  }

  swap(name: string, expected: string | undefined, next: Series | undefined): Promise<boolean> {
    const record = next && { json: JSON.stringify(next), dueMs: next.nextMs };
    return this.env.archive.ask(({ records }) => records.swap('series', name, expected, record));
  }

  upcoming(): Promise<{ name: string; nextMs: number }[]> {
    return this.env.archive.ask(({ records }) => records.upcoming('series', UPCOMING));
  }

  async all(): Promise<[name: string, series: Series][]> {
    return parseAll(await this.env.archive.ask(({ records }) => records.list('series')));
  }
}

/** Wherever this process can keep a recurring event. */
export function seriesStoresOf(env: ArchiveEnv): (RedisSeriesStore | ArchivedSeriesStore)[] {
  return [new RedisSeriesStore(env), ...(env.archive.given ? [new ArchivedSeriesStore(env)] : [])];
}

/** For a topic that the archive takes over. */
export async function moveSeriesToArchive(env: ArchiveEnv, topic: string): Promise<void> {
  const [inRedis, archived] = [new RedisSeriesStore(env), new ArchivedSeriesStore(env)];
  for (const [name, series] of await inRedis.all()) {
    if (series.event.topic !== topic) continue;
    await archived.swap(name, undefined, series);
    await removeSeries(inRedis, name);
  }
}

function parseAll(records: Iterable<[string, string]>): [string, Series][] {
  return Array.from(records, ([name, json]) => [name, JSON.parse(json) as Series]);
}
