import { LRUCache } from 'lru-cache';
import { holdsBusState } from '../../core/archiving/bus-topics.js';
import type { EncodedEvent } from '../../core/events/entry.js';
import { loadedDefinitions } from '../../core/events/event-type.js';
import { aliasesOf, type TopicTypes, withLoaded } from '../../core/events/type-records.js';
import type { RedisEnv } from '../redis-env.js';

/** What the namespace knows of each topic's event types: from the classes of every process that has booted, and this one's. */
export class TypeRecords {
  private readonly cached: LRUCache<string, TopicTypes>;

  constructor(private readonly env: Pick<RedisEnv, 'registry' | 'timing'>) {
    this.cached = new LRUCache({
      max: 1_000,
      allowStaleOnFetchRejection: true,
      noDeleteOnFetchRejection: true,
      ttl: env.timing.registryPollMs,
      fetchMethod: async (topic) => withLoaded(topic, await env.registry.read<TopicTypes>('types', topic)),
    });
  }

  /** Adds this process's event types to the registry. Called at boot. */
  async record(): Promise<void> {
    const topics = new Set(loadedDefinitions().map(({ topic }) => topic));
    for (const topic of topics) {
      if (holdsBusState(topic)) continue;
      await this.env.registry.update<TopicTypes>('types', topic, (recorded) => withLoaded(topic, recorded));
    }
  }

  of(topic: string): Promise<TopicTypes> {
    return this.cached.forceFetch(topic);
  }

  /** Adds each type's other names, for events from the outbox or a schedule whose type may have been renamed since. */
  async withAliases(events: readonly EncodedEvent[]): Promise<EncodedEvent[]> {
    const topics = new Set(events.flatMap(({ topic, businessId }) => (businessId === undefined ? [] : topic)));
    const aliases = new Map<string, Map<string, string[]>>();
    for (const topic of topics) aliases.set(topic, aliasesOf(await this.of(topic)));
    return events.map((event) => ({ ...event, aliases: aliases.get(event.topic)?.get(event.type) }));
  }
}
