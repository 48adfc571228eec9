import type { Activity } from '../../core/background/activity.js';
import { Loop } from '../../core/background/loop.js';
import type { EventSink } from '../../core/publishing/ports.js';
import { Repeater, type Repeats, type Series } from '../../core/scheduling/repeater.js';
import type { BusEnv } from '../bus-env.js';
import { retryCall } from '../connection/retry-call.js';
import { seriesStoresOf } from './series-store.js';
import { hasCode } from '../../core/errors.js';
import { waitsForArchive } from '../../core/topic.js';

/** A process's part in the namespace's recurring events: it defines them, and publishes those that come due. */
export class RecurringEvents implements Activity, Repeats {
  readonly name = 'recurring events';
  /** For Redis, and then for the archive if there is one. Each has its loop, so an outage of one leaves the other running. */
  private readonly stores: { repeater: Repeater; loop: Loop }[];

  constructor(
    private readonly env: BusEnv,
    sink: EventSink,
    private readonly timeoutMs: number,
  ) {
    this.stores = seriesStoresOf(env).map((store) => {
      const repeater = new Repeater({ store, sink, clock: env.clock });
      // The poll finds those that other processes have defined.
      const pass = async () => Math.min(await repeater.runOnce(), env.timing.registryPollMs);
      return { repeater, loop: new Loop('Publishing recurring events', pass, env) };
    });
  }

  start(): void {
    for (const { loop } of this.stores) loop.start();
  }

  async stop(): Promise<void> {
    await Promise.all(this.stores.map(({ loop }) => loop.stop()));
  }

  async define(name: string, series: Omit<Series, 'nextMs'>): Promise<void> {
    const { topics, streamSync } = this.env;
    await this.retryCall(async () => {
      const topic = await topics.resolve(series.event.topic);
      const [own, other] = waitsForArchive(topic) ? this.stores.toReversed() : this.stores;
      // An earlier series of the name may still be on its way from Redis.
      if (waitsForArchive(topic)) await streamSync.align(topics.streams(topic)[0]!);
      await own!.repeater.define(name, series);
      own!.loop.wake();
      // It may have had another topic before. A topic that does not wait for the archive is not held up by an outage of that.
      await other?.repeater
        .remove(name)
        .catch((error: unknown) => hasCode(error, 'ARCHIVE_UNAVAILABLE') || Promise.reject(error));
    });
  }

  async remove(name: string): Promise<boolean> {
    const removed = await Promise.all(this.stores.map(({ repeater }) => this.retryCall(() => repeater.remove(name))));
    return removed.includes(true);
  }

  private retryCall<Result>(attempt: () => Promise<Result>): Promise<Result> {
    const doubt = 'it may or may not be changed. Call it again.';
    return retryCall(this.env.clock, { timeoutMs: this.timeoutMs, what: 'the recurring event', doubt }, attempt);
  }
}
