import { pairsOf } from '../../core/events/entry.js';
import type { OpenInstances } from '../../core/sagas/effects.js';
import { sagaTopic } from '../../core/sagas/history.js';
import type { Stream } from '../namespace/keys.js';
import type { BusEnv } from '../bus-env.js';
import { waitsForArchive } from '../../core/topic.js';
import { lookAtArchive } from '../archiving/archive-state.js';

/** Each stream of a saga's topic lists its own open instances: in the archive if that decides it, and otherwise in Redis. */
export class RedisOpenInstances implements OpenInstances {
  constructor(private readonly env: BusEnv) {}

  add(saga: string, id: string, startedMs: number): Promise<void> {
    return this.note(saga, id, startedMs);
  }

  remove(saga: string, id: string, startedMs: number): Promise<void> {
    return this.note(saga, id, startedMs, true);
  }

  async has(saga: string, id: string): Promise<boolean> {
    const { topics, redis, archive } = this.env;
    const stream = await topics.streamOfKey(sagaTopic(saga), id);
    if (!waitsForArchive(stream.topic)) {
      if ((await redis.call('ZSCORE', stream.openInstances, id)) !== null) return true;
      // The archive may have just taken the stream over.
      if ((await redis.call('HEXISTS', stream.meta, 'committedAdded')) === 0) return false;
    }
    return archive.ask(({ instances }) => instances.has(stream, id));
  }

  async count(saga: string): Promise<number> {
    const counts = await this.ofEach(saga, async (stream) =>
      waitsForArchive(stream.topic)
        ? (await lookAtArchive(this.env, stream)).open
        : this.env.redis.call<number>('ZCARD', stream.openInstances),
    );
    return counts.reduce((sum, count) => sum + count, 0);
  }

  async oldest(saga: string, limit: number): Promise<{ id: string; startedMs: number }[]> {
    const { redis, archive } = this.env;
    const lists = await this.ofEach(saga, async (stream) => {
      if (waitsForArchive(stream.topic)) return archive.ask(({ instances }) => instances.oldest(stream, limit));
      const flat = await redis.call<string[]>('ZRANGE', stream.openInstances, 0, limit - 1, 'WITHSCORES');
      return pairsOf(flat).map(([id, score]) => ({ id, startedMs: Number(score) }));
    });
    return lists
      .flat()
      .sort((a, b) => a.startedMs - b.startedMs)
      .slice(0, limit);
  }

  /** Forgets them all, and lets retention have their history. */
  async clear(saga: string): Promise<void> {
    const { redis, archive } = this.env;
    await this.ofEach(saga, async (stream) => {
      if (waitsForArchive(stream.topic)) await archive.ask(({ instances }) => instances.clear(stream));
      await Promise.all([redis.call('UNLINK', stream.openInstances), redis.call('HDEL', stream.needs, `saga ${saga}`)]);
    });
  }

  private async note(saga: string, id: string, startedMs: number, ended = false): Promise<void> {
    const { openInstances, needs, once, topic } = await this.env.topics.streamOfKey(sagaTopic(saga), id);
    // There the step's own commit has done it.
    if (waitsForArchive(topic)) return;
    const args = [`saga ${saga}`, id, startedMs, ...(ended ? [topic.dedupMs] : [])];
    await this.env.redis.script('sagas/note-open', [openInstances, needs, once], args);
  }

  private async ofEach<Result>(saga: string, read: (stream: Stream) => Promise<Result>): Promise<Result[]> {
    const { topics } = this.env;
    // A booting pod records the saga before its topic.
    const topic = await topics.lookUp(sagaTopic(saga));
    return topic ? Promise.all(topics.streams(topic).map(read)) : [];
  }
}
