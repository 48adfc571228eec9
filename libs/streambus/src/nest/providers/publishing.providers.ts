import { Inject, Injectable, type OnModuleInit, type Provider } from '@nestjs/common';
import { LogObservers } from '../../core/observing/log-observers.js';
import { EventPublisher } from '../../core/publishing/event-publisher.js';
import type { Outbox } from '../../core/publishing/ports.js';
import { StreamBus } from '../../core/stream-bus.js';
import { RedisBroadcaster } from '../../redis/broadcasting/redis-broadcaster.js';
import { Discovery } from '../discovery/discovery.js';
import { Runtime } from '../runtime.js';

/** Opens the outbox, if there is one, and runs its relay. */
@Injectable()
export class OutboxHost implements OnModuleInit {
  private opened: Outbox | undefined;

  constructor(
    @Inject(Runtime) private readonly runtime: Runtime,
    @Inject(Discovery) private readonly discovery: Discovery,
  ) {}

  outbox(): Outbox | undefined {
    const { outbox, namespace } = this.runtime.settings;
    return (this.opened ??= outbox?.open(this.discovery.resolve, namespace));
  }

  onModuleInit(): void {
    for (const relay of this.runtime.relaysOf(this.outbox())) this.runtime.supervisor.add(relay);
  }
}

export const publishingProviders: Provider[] = [
  OutboxHost,
  { provide: EventPublisher, inject: [Runtime], useFactory: ({ env }: Runtime) => new EventPublisher(env) },
  {
    provide: StreamBus,
    inject: [Runtime, EventPublisher, OutboxHost, LogObservers],
    useFactory: (
      { env, sink, schedules, recurring, settings }: Runtime,
      publisher: EventPublisher,
      host: OutboxHost,
      observers: LogObservers,
    ) =>
      new StreamBus({
        publisher,
        sink,
        outbox: () => host.outbox(),
        schedules,
        repeats: recurring,
        broadcaster: new RedisBroadcaster(env, settings.publishTimeout),
        observers,
      }),
  },
];
