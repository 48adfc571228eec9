import { AsyncResource } from 'node:async_hooks';
import { setMaxListeners } from 'node:events';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { Observable, type Subscriber } from 'rxjs';
import type { Activity } from '../background/activity.js';
import { currentCause } from '../../core/events/causation.js';
import { EntryDecoder } from '../../core/events/decode.js';
import { type Observation, type Observed, type Observers, startsOf } from '../../core/observing/observe.js';
import type { Receipt } from '../../core/publishing/receipt.js';
import type { ReaderEnv } from '../env.js';
import { isSealed } from '../events/personal-fields.js';
import { STREAM_START } from '../log/start.js';
import { SparseLog } from '../reporting/sparse-log.js';
import { compareIds, previousId } from '../log/stream-id.js';
import { PAGE_BYTES } from '../log/page-sizer.js';
import { LiveReader } from '../log/live-reader.js';
import type { WatchedSink } from '../publishing/ports.js';
import { LiveFeeds } from './live-feeds.js';
import { observedOf } from './observe.js';

/** How long one subscriber may hold the event loop before the rest of the process gets a turn. */
const TURN_MS = 10;

/** Turns followed streams into Observables of events, and completes them at shutdown. */
export class LogObservers implements Observers, Activity {
  readonly name = 'observers';
  readonly feeds: LiveFeeds;
  private readonly reader: LiveReader;
  private readonly faults: SparseLog;
  private readonly subscribers = new Set<Subscriber<Observed>>();
  private stopped = false;

  constructor(
    private readonly env: ReaderEnv,
    private readonly sink: WatchedSink,
  ) {
    this.reader = new LiveReader(env);
    this.faults = new SparseLog(env.logger, env.clock);
    this.feeds = new LiveFeeds({ clock: env.clock, personal: env.personal, reader: this.reader, faults: this.faults });
  }

  observe(observation: Observation): Observable<Observed> {
    return new Observable<Observed>((subscriber) => {
      if (this.stopped) return subscriber.complete();
      const unsubscribed = new AbortController();
      setMaxListeners(0, unsubscribed.signal);
      this.subscribers.add(subscriber);
      // Clear the cause: a subscription made in a handler outlives it, and must not publish in that event's name.
      currentCause
        .run(undefined, () => this.feed(subscriber, observation, unsubscribed.signal))
        .catch((error: unknown) => subscriber.error(error));
      return () => {
        this.subscribers.delete(subscriber);
        unsubscribed.abort();
      };
    });
  }

  async stop(): Promise<void> {
    this.stopped = true;
    this.feeds.stop();
    for (const subscriber of this.subscribers) subscriber.complete();
    await this.reader.idle();
  }

  private async feed(subscriber: Subscriber<Observed>, observation: Observation, signal: AbortSignal): Promise<void> {
    const { personal } = this.env;
    const starts = await this.findStarts(observation, signal);
    await Promise.all(
      starts.map(async ({ stream, after }) => {
        const decoder = EntryDecoder.for(stream.topic, observation.definitions);
        for await (const entries of this.reader.follow(stream, after, signal, {
          pageBytes: Math.ceil(PAGE_BYTES / starts.length),
        })) {
          let turnEnd = this.env.clock.now() + TURN_MS;
          personal.expect(entries.map(({ fields }) => fields));
          for (const { id, fields: stored } of entries) {
            const fields = isSealed(stored)
              ? await this.reader.retry(() => personal.openOne(stored, decoder), signal)
              : stored;
            if (signal.aborted) return;
            const place = { stream: stream.name, partition: stream.partition, id };
            const observed = observedOf(decoder.decode(fields), place, observation, this.faults);
            if (observed) new AsyncResource('streambus-observer').runInAsyncScope(() => subscriber.next(observed));
            if (this.env.clock.now() < turnEnd) continue;
            await nextTurn();
            turnEnd = this.env.clock.now() + TURN_MS;
          }
        }
      }),
    );
  }

  /**
   * An event that this process publishes after subscribing may reach Redis before `'now'` is read. The start is moved
   * back to include it.
   */
  private async findStarts({ topic: name, from }: Observation, signal: AbortSignal) {
    const racing: Promise<Receipt[]>[] = [];
    const watch = (receipts: Promise<Receipt[]>) => void racing.push(receipts.catch(() => []));
    if ([from].flat().includes('now')) this.sink.watchers.add(watch);
    const starts = await this.findPositions(name, from, signal).finally(() => this.sink.watchers.delete(watch));

    for (const { topic, partition, id, duplicate } of (await Promise.all(racing)).flat()) {
      const start = topic === name && !duplicate && starts[partition];
      if (start && start.isNow && compareIds(id, start.after.position) <= 0)
        start.after = { ...start.after, position: previousId(id) };
    }
    return starts;
  }

  private async findPositions(name: string, from: Observation['from'], signal: AbortSignal) {
    const streams = await this.reader.streams(name, signal);
    const positions = startsOf(from, streams[0]!.topic);
    return Promise.all(
      streams.map(async (stream) => {
        const position = positions[stream.partition]!;
        const isNow = position === 'now';
        const stated = position === 'oldest' ? { ...STREAM_START, floating: true } : { position, passed: 0 };
        return { stream, isNow, after: isNow ? await this.reader.end(stream, signal) : stated };
      }),
    );
  }
}
