import type { Activity, Condition } from '../../core/background/activity.js';
import { ArrivalOrder } from '../../core/broadcasting/arrival-order.js';
import { BroadcastListener, type ListenerDefinition } from '../../core/broadcasting/broadcast-listener.js';
import { finishesWithin } from '../../core/time/clock.js';
import type { BusEnv } from '../bus-env.js';
import { Subscription } from '../connection/subscription.js';
import { broadcastChannel } from './redis-broadcaster.js';

/** Passes broadcasts to this process's listeners. */
export class BroadcastReceiver implements Activity {
  readonly name = 'broadcasts';
  private readonly byChannel = new Map<string, BroadcastListener[]>();
  private readonly listeners: BroadcastListener[] = [];
  private readonly subscription: Subscription;

  constructor(
    definitions: readonly ListenerDefinition[],
    private readonly env: BusEnv,
  ) {
    const orders = new Map(definitions.map(({ event }) => [event.topic, new ArrivalOrder()]));
    for (const definition of definitions) {
      const listener = new BroadcastListener(definition, orders.get(definition.event.topic)!, env);
      this.listeners.push(listener);
      for (const type of definition.event.names) {
        const channel = broadcastChannel(env.namespace, { topic: definition.event.topic, type });
        this.byChannel.set(channel, [...(this.byChannel.get(channel) ?? []), listener]);
      }
    }
    this.subscription = new Subscription('Listening for broadcasts', [...this.byChannel.keys()], env, {
      message: (channel, message) => this.byChannel.get(channel)?.forEach((listener) => listener.receive(message)),
    });
  }

  /** Subscribes, so that a broadcast right after the boot is heard. */
  async prepare(): Promise<void> {
    await this.subscription.runOnce();
  }

  start(): void {
    this.subscription.start();
  }

  open(): void {
    for (const listener of this.listeners) listener.open();
  }

  async drain(drainMs: number): Promise<void> {
    await finishesWithin(this.env.clock, drainMs, this.stop());
    const listeners = this.listeners;
    if (!(await finishesWithin(this.env.clock, drainMs, Promise.all(listeners.map((listener) => listener.idle()))))) {
      this.env.logger.warn('A broadcast listener was still running at the end of the drain');
    }
  }

  stop(): Promise<void> {
    return this.subscription.stop();
  }

  condition(): Condition {
    return { notReady: this.subscription.failure };
  }
}
