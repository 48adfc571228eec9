import type { SnapshotStore } from '../../core/event-store/ports.js';
import type { BusEnv } from '../bus-env.js';

/** Keeps snapshots in one hash for each aggregate and stream. */
export class RedisSnapshotStore implements SnapshotStore {
  constructor(private readonly env: BusEnv) {}

  async get(topic: string, aggregate: string, key: string): Promise<string | undefined> {
    const hash = await this.hashOf(topic, aggregate, key);
    return (await this.env.redis.call<string | null>('HGET', hash, key)) ?? undefined;
  }

  async set(topic: string, aggregate: string, key: string, snapshot: string): Promise<void> {
    await this.env.redis.call('HSET', await this.hashOf(topic, aggregate, key), key, snapshot);
  }

  private async hashOf(topic: string, aggregate: string, key: string): Promise<string> {
    return (await this.env.topics.streamOfKey(topic, key)).beside('snapshots', aggregate);
  }
}
