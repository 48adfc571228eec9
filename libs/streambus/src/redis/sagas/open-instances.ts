import { pairsOf } from '../../core/events/entry.js';
import type { OpenInstances } from '../../core/sagas/effects.js';
import { sagaTopic } from '../../core/sagas/history.js';
import type { Stream } from '../namespace/keys.js';
import type { RedisEnv } from '../redis-env.js';

/** Each stream of a saga's topic lists its own open instances. */
export class RedisOpenInstances implements OpenInstances {
  constructor(private readonly env: RedisEnv) {}

  add(saga: string, id: string, startedMs: number): Promise<void> {
    return this.note(saga, id, startedMs);
  }

  remove(saga: string, id: string, startedMs: number): Promise<void> {
    return this.note(saga, id, startedMs, true);
  }

  async has(saga: string, id: string): Promise<boolean> {
    const { openInstances } = await this.env.topics.streamOfKey(sagaTopic(saga), id);
    return (await this.env.redis.call('ZSCORE', openInstances, id)) !== null;
  }

  async count(saga: string): Promise<number> {
    const counts = await this.ofEach(saga, ({ openInstances }) => this.env.redis.call<number>('ZCARD', openInstances));
    return counts.reduce((sum, count) => sum + count, 0);
  }

  async oldest(saga: string, limit: number): Promise<{ id: string; startedMs: number }[]> {
    const lists = await this.ofEach(saga, ({ openInstances }) =>
      this.env.redis.call<string[]>('ZRANGE', openInstances, 0, limit - 1, 'WITHSCORES'),
    );
    const instances = lists.flatMap(pairsOf).map(([id, score]) => ({ id, startedMs: Number(score) }));
    return instances.sort((a, b) => a.startedMs - b.startedMs).slice(0, limit);
  }

  /** Forgets them all, and lets retention have their history. */
  async clear(saga: string): Promise<void> {
    const { redis } = this.env;
    await this.ofEach(saga, ({ openInstances, needs }) =>
      Promise.all([redis.call('UNLINK', openInstances), redis.call('HDEL', needs, `saga ${saga}`)]),
    );
  }

  private async note(saga: string, id: string, startedMs: number, ended = false): Promise<void> {
    const { openInstances, needs, once, topic } = await this.env.topics.streamOfKey(sagaTopic(saga), id);
    const args = [`saga ${saga}`, id, startedMs, ...(ended ? [topic.dedupMs] : [])];
    await this.env.redis.script('sagas/note-open', [openInstances, needs, once], args);
  }

  private async ofEach<Result>(saga: string, read: (stream: Stream) => Promise<Result>): Promise<Result[]> {
    const { topics } = this.env;
    return Promise.all(topics.streams(await topics.find(sagaTopic(saga))).map(read));
  }
}
