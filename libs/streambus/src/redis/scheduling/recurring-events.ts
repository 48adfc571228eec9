import type { Activity } from '../../core/background/activity.js';
import { Loop } from '../../core/background/loop.js';
import type { EventSink } from '../../core/publishing/ports.js';
import { Repeater, type Repeats, type Series } from '../../core/scheduling/repeater.js';
import type { BusEnv } from '../bus-env.js';
import { retryCall } from '../connection/retry-call.js';
import { RedisSeriesStore } from './series-store.js';

/** A process's part in the namespace's recurring events: it defines them, and publishes those that come due. */
export class RecurringEvents implements Activity, Repeats {
  readonly name = 'recurring events';
  private readonly repeater: Repeater;
  private readonly loop: Loop;

  constructor(
    private readonly env: BusEnv,
    sink: EventSink,
    private readonly timeoutMs: number,
  ) {
    this.repeater = new Repeater({ store: new RedisSeriesStore(env), sink, clock: env.clock });
    // The poll finds those that other processes have defined.
    const pass = async () => Math.min(await this.repeater.runOnce(), env.timing.registryPollMs);
    this.loop = new Loop('Publishing recurring events', pass, env);
  }

  start(): void {
    this.loop.start();
  }

  stop(): Promise<void> {
    return this.loop.stop();
  }

  async define(name: string, series: Omit<Series, 'nextMs'>): Promise<void> {
    await this.retryCall(async () => {
      await this.env.topics.resolve(series.event.topic);
      await this.repeater.define(name, series);
    });
    this.loop.wake();
  }

  remove(name: string): Promise<boolean> {
    return this.retryCall(() => this.repeater.remove(name));
  }

  private retryCall<Result>(attempt: () => Promise<Result>): Promise<Result> {
    const doubt = 'it may or may not be changed. Call it again.';
    return retryCall(this.env.clock, { timeoutMs: this.timeoutMs, what: 'the recurring event', doubt }, attempt);
  }
}
