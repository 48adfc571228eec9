import { pairsOf } from '../../core/events/entry.js';
import type { Series, SeriesStore } from '../../core/scheduling/repeater.js';
import { namespaceKey } from '../namespace/keys.js';
import type { RedisEnv } from '../redis-env.js';
import { redisTime } from '../connection/time.js';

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

  /** In alphabetical order. */
  async all(): Promise<[name: string, series: Series][]> {
    const records = Object.entries(await this.env.redis.use((client) => client.hgetall(this.records)));
    return records
      .map(([name, json]): [string, Series] => [name, JSON.parse(json) as Series])
      .sort(([a], [b]) => (a < b ? -1 : 1));
  }
}
