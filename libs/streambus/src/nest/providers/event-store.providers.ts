import { Inject, Injectable, type OnModuleInit, type Provider } from '@nestjs/common';
import { hasCode, reworded } from '../../core/errors.js';
import { loadedAggregates } from '../../core/event-store/aggregate.js';
import { EventStore } from '../../core/event-store/event-store.js';
import { EventPublisher } from '../../core/publishing/event-publisher.js';
import { claimStoreOf } from '../../redis/event-store/claim-store.js';
import { RedisForeignEntries } from '../../redis/event-store/foreign-entries.js';
import { snapshotStoreOf } from '../../redis/event-store/snapshot-store.js';
import { Runtime } from '../runtime.js';

/** Checks every imported aggregate at boot, and keeps retention off its topic from then on. */
@Injectable()
class AggregateHost implements OnModuleInit {
  constructor(@Inject(Runtime) private readonly runtime: Runtime) {}

  onModuleInit(): void {
    const aggregates = loadedAggregates();
    if (aggregates.length === 0) return;

    this.runtime.supervisor.add(
      {
        name: 'aggregates',
        prepare: async () => {
          for (const { topic, target } of aggregates) await this.protect(topic, target.name);
        },
      },
      { first: true },
    );
  }

  readonly protect = async (topic: string, aggregate: string): Promise<void> => {
    try {
      await this.runtime.env.topics.resolve(topic, { eventSourced: true });
    } catch (error) {
      if (!hasCode(error, 'INVALID_CONFIG')) throw error;
      throw reworded(error, `@Aggregate on ${aggregate}: ${error.message}`);
    }
  };
}

export const eventStoreProviders: Provider[] = [
  AggregateHost,
  {
    provide: EventStore,
    inject: [Runtime, EventPublisher, AggregateHost],
    useFactory: ({ env, sink }: Runtime, publisher: EventPublisher, { protect }: AggregateHost) =>
      new EventStore({
        publisher,
        sink,
        reader: env.histories,
        snapshots: snapshotStoreOf(env),
        foreign: new RedisForeignEntries(env),
        claims: claimStoreOf(env),
        personal: env.personal,
        recalls: true,
        protect,
        logger: env.logger,
        clock: env.clock,
      }),
  },
];
