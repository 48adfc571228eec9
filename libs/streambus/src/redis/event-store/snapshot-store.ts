import { snapshotsBeside } from '../../core/archiving/snapshot-stores.js';
import type { SnapshotStore } from '../../core/event-store/ports.js';
import { pairsOf } from '../../core/events/entry.js';
import type { Topic } from '../../core/topic.js';
import type { BusEnv } from '../bus-env.js';

/** Where a bus stores snapshots: in Redis, or in the archive for a topic that has one. */
export function snapshotStoreOf(env: BusEnv): SnapshotStore {
  return snapshotsBeside(new RedisSnapshotStore(env), env.archive, (topic) => Boolean(env.topics.peek(topic)?.archive));
}

/** Keeps snapshots in one hash for each aggregate and stream. */
class RedisSnapshotStore implements SnapshotStore {
  constructor(private readonly env: BusEnv) {}

  async get(topic: string, aggregate: string, key: string): Promise<string | undefined> {
    const hash = await this.hashOf(topic, aggregate, key);
    return (await this.env.redis.call<string | null>('HGET', hash, key)) ?? undefined;
  }

  async set(topic: string, aggregate: string, key: string, snapshot: string): Promise<void> {
    await this.env.redis.call('HSET', await this.hashOf(topic, aggregate, key), key, snapshot);
  }

  async sample(topic: Topic, aggregate: string, count: number): Promise<Map<string, string>> {
    const streams = this.env.topics.streams(topic);
    const share = Math.ceil(count / streams.length);
    const samples = await Promise.all(
      streams.map((stream) =>
        this.env.redis.call<string[]>('HRANDFIELD', stream.beside('snapshots', aggregate), share, 'WITHVALUES'),
      ),
    );
    return new Map([...pairsOf(samples.flat())].slice(0, count));
  }

  private async hashOf(topic: string, aggregate: string, key: string): Promise<string> {
    return (await this.env.topics.streamOfKey(topic, key)).beside('snapshots', aggregate);
  }
}
