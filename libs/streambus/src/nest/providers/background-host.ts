import { Inject, Injectable, type OnModuleInit } from '@nestjs/common';
import { LogObservers } from '../../core/observing/log-observers.js';
import { Sampler } from '../../ops/dashboard/sampler.js';
import { BroadcastReceiver } from '../../redis/broadcasting/broadcast-receiver.js';
import { Sweeper } from '../../redis/retention/sweeper.js';
import { Trimmer } from '../../redis/retention/trimmer.js';
import { Scheduler } from '../../redis/scheduling/scheduler.js';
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
    const { env, supervisor, recurring } = this.runtime;
    // The processes that fill a topic are the ones that keep it small.
    supervisor.add(new Trimmer(env));
    supervisor.add(new Sweeper(env));
    supervisor.add(new Sampler(env));
    const listeners = findBroadcastListeners(this.discovery);
    if (listeners.length > 0) supervisor.add(new BroadcastReceiver(listeners, env));
    supervisor.add(new Scheduler(env));
    supervisor.add(recurring);
    supervisor.add(this.observers);
  }
}
