import { Inject, Injectable, type OnModuleInit } from '@nestjs/common';
import { LogObservers } from '../../core/observing/log-observers.js';
import { BroadcastReceiver } from '../../redis/broadcasting/broadcast-receiver.js';
import { findBroadcastListeners } from '../discovery/broadcast-listeners.js';
import { Discovery } from '../discovery/discovery.js';
import { Runtime } from '../runtime.js';

/** Runs what every process runs, whatever the `consume` option says. */
@Injectable()
export class BackgroundHost implements OnModuleInit {
  constructor(
    @Inject(Runtime) private readonly runtime: Runtime,
    @Inject(Discovery) private readonly discovery: Discovery,
    @Inject(LogObservers) private readonly observers: LogObservers,
  ) {}

  onModuleInit(): void {
    const { env, supervisor } = this.runtime;
    this.runtime.addSharedWork();
    const listeners = findBroadcastListeners(this.discovery);
    if (listeners.length > 0) supervisor.add(new BroadcastReceiver(listeners, env));
    supervisor.add(this.observers);
  }
}
