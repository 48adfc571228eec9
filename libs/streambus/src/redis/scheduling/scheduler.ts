import type { Activity } from '../../core/background/activity.js';
import { Loop } from '../../core/background/loop.js';
import type { EventSink } from '../../core/publishing/ports.js';
import type { BusEnv } from '../bus-env.js';
import { scheduleChannel, type Stream } from '../namespace/keys.js';
import { Subscription } from '../connection/subscription.js';
import { StreamScheduler } from './stream-scheduler.js';
import { isOutage } from '../../core/errors.js';
import { waitsForArchive } from '../../core/topic.js';

// Pub/Sub announcements wake the schedulers. A periodic search covers a lost announcement or a jump of Redis's clock.
const SEARCH_MS = 10_000;
const UNSUBSCRIBED_SEARCH_MS = 1_000;

/** Keeps a `StreamScheduler` running for each stream of the namespace that has schedules, whoever made them. */
export class Scheduler implements Activity {
  readonly name = 'scheduler';
  /** By `topic:partition`. */
  private readonly schedulers = new Map<string, StreamScheduler>();
  private readonly search: Loop;
  private readonly announcements: Subscription;

  constructor(
    private readonly env: BusEnv,
    private readonly sink: EventSink,
  ) {
    this.search = new Loop('Looking for schedules', (stopping) => this.runOnce(stopping), env);
    this.announcements = new Subscription('Listening for new schedules', [scheduleChannel(env.namespace)], env, {
      message: (_channel, stream) => (this.schedulers.get(stream)?.loop ?? this.search).wake(),
      changed: () => this.search.wake(),
    });
  }

  start(): void {
    this.announcements.start();
    this.search.start();
  }

  async stop(): Promise<void> {
    const loops = Array.from(this.schedulers.values(), ({ loop }) => loop);
    await Promise.all([this.search, this.announcements, ...loops].map((worker) => worker.stop()));
  }

  async runOnce(stopping: AbortSignal): Promise<number> {
    const { topics, topicRecords, archive } = this.env;
    // A Redis that has just come back empty lists no topics, and their schedules would wait for the next search.
    if (archive.given) await topicRecords.align().catch((error: unknown) => isOutage(error) || Promise.reject(error));
    const streams = (await topics.list()).flatMap((topic) => topics.streams(topic));
    // Settled, so that one Cluster node that is down keeps no other node's schedules waiting.
    const outcomes = await Promise.allSettled(
      streams.map(async (stream) => {
        if ((await this.hasSchedules(stream)) && !stopping.aborted) this.wake(stream);
        else this.update(stream);
      }),
    );
    for (const outcome of outcomes) if (outcome.status === 'rejected') throw outcome.reason;
    return this.announcements.live ? SEARCH_MS : UNSUBSCRIBED_SEARCH_MS;
  }

  private async hasSchedules(stream: Stream): Promise<boolean> {
    const { redis, archive, streamSync } = this.env;
    if (!waitsForArchive(stream.topic)) return (await redis.call<number>('EXISTS', stream.schedule)) > 0;
    const stored = archive.given ? await streamSync.stored(stream) : undefined;
    // A stream that the archive is still taking over may have schedules in Redis.
    return stored !== undefined && (stored.scheduled > 0 || stored.copiedAfter !== undefined);
  }

  private wake(stream: Stream): void {
    const scheduler = this.update(stream) ?? new StreamScheduler(stream, this.env, this.sink);
    this.schedulers.set(nameOf(stream), scheduler);
    scheduler.loop.wake();
    scheduler.loop.start();
  }

  private update(stream: Stream): StreamScheduler | undefined {
    const scheduler = this.schedulers.get(nameOf(stream));
    if (scheduler) scheduler.stream = stream;
    return scheduler;
  }
}

function nameOf({ topic, partition }: Stream): string {
  return `${topic.name}:${partition}`;
}
