import { Inject, Injectable, type OnModuleInit, type Provider } from '@nestjs/common';
import { LogObservers } from '../../core/observing/log-observers.js';
import { BroadcastReceiver } from '../../redis/broadcasting/broadcast-receiver.js';
import { Scheduler } from '../../redis/scheduling/scheduler.js';
import { findBroadcastListeners } from '../discovery/broadcast-listeners.js';
import { Discovery } from '../discovery/discovery.js';
import { Runtime } from '../runtime.js';

/** Runs the scheduler, the recurring events, the broadcast listeners and the observers, whatever the `consume` option says. */
@Injectable()
class MessagingHost implements OnModuleInit {
  constructor(
    @Inject(Runtime) private readonly runtime: Runtime,
    @Inject(Discovery) private readonly discovery: Discovery,
    @Inject(LogObservers) private readonly observers: LogObservers,
  ) {}

  onModuleInit(): void {
    const { env, supervisor, recurring } = this.runtime;
    const listeners = findBroadcastListeners(this.discovery);
    if (listeners.length > 0) supervisor.add(new BroadcastReceiver(listeners, env));
    supervisor.add(new Scheduler(env));
    supervisor.add(recurring);
    supervisor.add(this.observers);
  }
}

export const messagingProviders: Provider[] = [
  MessagingHost,
  { provide: LogObservers, inject: [Runtime], useFactory: ({ env, sink }: Runtime) => new LogObservers(env, sink) },
];
