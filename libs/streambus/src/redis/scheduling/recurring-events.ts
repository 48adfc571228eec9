import type { Activity } from '../../core/background/activity.js';
import { Loop, type Pass } from '../../core/background/loop.js';
import type { EventSink } from '../../core/publishing/ports.js';
import { Repeater, type Repeats } from '../../core/scheduling/repeater.js';
import type { Series, SeriesDefinition } from '../../core/scheduling/series.js';
import type { BusEnv } from '../bus-env.js';
import { retryCall } from '../connection/retry-call.js';
import { RedisUptime } from './redis-uptime.js';
import { seriesStoresOf, stopSeries } from './series-store.js';
import { hasCode } from '../../core/errors.js';
import { type Topic, waitsForArchive } from '../../core/topic.js';

/** A process's part in the namespace's recurring events: it defines them, and publishes those that come due. */
export class RecurringEvents implements Activity, Repeats {
  readonly name = 'recurring events';
  /** For Redis, and then for the archive if there is one. Each has its loop, so an outage of one leaves the other running. */
  private readonly stores: { repeater: Repeater; uptime: RedisUptime; loop: Loop }[];

  constructor(
    private readonly env: BusEnv,
    sink: EventSink,
    private readonly timeoutMs: number,
  ) {
    this.stores = seriesStoresOf(env).map((store) => {
      const uptime = new RedisUptime(env, store.kind);
      const repeater = new Repeater({ store, uptime, sink, turnEnded: () => loop.wake() }, env);
      // Polling finds series that other processes have defined or abandoned, and renews this process's lease.
      const pass: Pass = async (stopping) => Math.min(await repeater.runOnce(stopping), env.timing.registryPollMs);
      const loop: Loop = new Loop('Publishing recurring events', pass, env);
      return { repeater, uptime, loop };
    });
  }

  start(): void {
    for (const { loop } of this.stores) loop.start();
  }

  async stop(): Promise<void> {
    await Promise.all(
      this.stores.map(async ({ repeater, uptime, loop }) => {
        await loop.stop();
        // If Redis is away, the lease runs out by itself.
        await Promise.allSettled([uptime.leave(), repeater.idle()]);
      }),
    );
  }

  async define(name: string, series: SeriesDefinition): Promise<void> {
    const { redis, topics, streamSync } = this.env;
    let predecessor: Series | undefined;
    const defineOn = async (topic: Topic): Promise<void> => {
      const first = topics.streams(topic)[0]!;
      const [own, other] = waitsForArchive(topic) ? this.stores.toReversed() : this.stores;
      // An earlier series of the name may still be on its way from Redis.
      if (waitsForArchive(topic)) await streamSync.align(first);
      // The series may be in the other store, under another topic. End it there first, or both could publish it.
      predecessor ??= await other?.repeater.handOver(name).catch((error: unknown) => {
        // An archive outage must not hold up a topic that does not wait for the archive.
        if (!hasCode(error, 'ARCHIVE_UNAVAILABLE')) throw error;
        return undefined;
      });
      await own!.repeater.define(name, series, predecessor);
      own!.loop.wake();
      // The archive closes the stream before it moves the series. So either it has seen this one, or this call sees that.
      if (!waitsForArchive(topic) && (await redis.call('HEXISTS', first.meta, 'committedAdded')) === 1)
        await defineOn(await topics.learnArchived(topic.name));
    };
    await this.retryCall(async () => defineOn(await topics.resolve(series.event.topic)));
  }

  remove(name: string): Promise<boolean> {
    return stopSeries(this.env, name, (step) => this.retryCall(step));
  }

  private retryCall<Result>(attempt: () => Promise<Result>): Promise<Result> {
    const doubt = 'it may or may not be changed. Call it again.';
    return retryCall(this.env.clock, { timeoutMs: this.timeoutMs, what: 'the recurring event', doubt }, attempt);
  }
}
