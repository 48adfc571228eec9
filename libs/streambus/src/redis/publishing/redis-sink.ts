import { setMaxListeners } from 'node:events';
import { hasCode, StreamBusError } from '../../core/errors.js';
import type { EncodedEvent } from '../../core/events/entry.js';
import { MAX_CALL_BYTES } from '../../core/limits.js';
import { ShortLivedMap } from '../../core/collections/short-lived-map.js';
import type { AppendConditions, EventSink, WatchedSink } from '../../core/publishing/ports.js';
import type { Receipt } from '../../core/publishing/receipt.js';
import type { BusEnv } from '../bus-env.js';
import { type Destination, INTO_STREAM } from './destination.js';
import type { Durability } from './durability.js';
import { PublishCall } from './publish-call.js';
import { PublishWatch } from './publish-watch.js';
import type { SinkShared } from './stream-writer.js';
import { groupPlaces, TopicWriter } from './topic-writer.js';

const MAX_QUEUED_BYTES = MAX_CALL_BYTES;
const FIRST_PLACE = [0];

/** Stores events in Redis, and bounds how long and how many of them may wait. */
export class RedisSink implements EventSink, WatchedSink {
  readonly watchers = new Set<(receipts: Promise<Receipt[]>) => void>();
  readonly watch: PublishWatch;
  private readonly outlet: SinkShared;
  private readonly writers = new Map<string, TopicWriter>();
  /** In order of their deadlines, so one timer serves all. */
  private readonly calls = new ShortLivedMap<PublishCall>();
  private readonly closed = new AbortController();
  private closing = false;
  private queuedBytes = 0;
  private cancelTimer: (() => void) | undefined;

  constructor(
    private readonly env: BusEnv,
    private readonly options: { timeoutMs: number; durability?: Durability },
    destination: Destination = INTO_STREAM,
  ) {
    const connection = env.connections.open();
    this.watch = new PublishWatch((key) => this.probe(key), env);
    const failed = (key: string) => this.watch.failed(key);
    this.outlet = { connection, destination, durability: options.durability, closed: this.closed.signal, failed };
    setMaxListeners(0, this.closed.signal);
  }

  append(events: readonly EncodedEvent[], conditions: AppendConditions = {}): Promise<Receipt[]> {
    if (this.closing) {
      return Promise.reject(
        new StreamBusError(
          'CLOSED',
          'The bus is closed, so nothing was stored. Publish before onApplicationShutdown ends.',
        ),
      );
    }
    if (this.queuedBytes >= MAX_QUEUED_BYTES) {
      const message = `${MAX_QUEUED_BYTES / 2 ** 20} MiB of events are waiting for Redis, so this call stored nothing. Await earlier calls, then retry.`;
      return Promise.reject(new StreamBusError('REDIS_UNAVAILABLE', message, { reason: 'overloaded' }));
    }
    if (events.length === 0) return Promise.resolve([]);

    const { clock } = this.env;
    const call = new PublishCall(events, conditions, clock.now() + this.options.timeoutMs, this.release);
    this.calls.set(call, undefined);
    for (const watch of this.watchers) watch(call.receipts);
    this.queuedBytes += call.size;
    this.cancelTimer ??= clock.after(this.options.timeoutMs, this.expire);
    if (events.length === 1) this.writerOf(events[0]!.topic).add(call, FIRST_PLACE);
    else
      for (const [topic, places] of groupPlaces(events.keys(), (place) => events[place]!.topic))
        this.writerOf(topic).add(call, places);
    return call.receipts;
  }

  /** Waits for `durability` to cover earlier writes, by sending an append that is sure to be refused (version -1). */
  async confirm(topic: string, key: string): Promise<boolean> {
    if (!this.options.durability || this.env.topics.peek(topic)?.archive === true) return false;
    const event = { topic, key, type: '', data: '', meta: '', digest: '' };
    await this.append([event], { expected: [{ key, version: -1 }] }).catch((error: unknown) => {
      if (!hasCode(error, 'VERSION_CONFLICT')) throw error;
    });
    return true;
  }

  /** How many calls are under way. */
  get underWay(): number {
    return this.calls.size;
  }

  /** Refuses new calls, and waits for those under way: for the publish timeout at most. */
  async close(): Promise<void> {
    this.closing = true;
    await Promise.allSettled([...this.calls.keys()].map((call) => call.receipts));
    this.closed.abort();
    this.outlet.connection.close();
  }

  private probe(key: string): Promise<unknown> {
    const { connection, durability } = this.outlet;
    if (!durability) return connection.script('publishing/probe', [key]);
    let waits = 0;
    return durability.write(connection, {
      script: 'publishing/probe',
      keys: [key],
      args: () => [],
      written() {},
      abandoned: () => waits++ > 1,
    });
  }

  private writerOf(topic: string): TopicWriter {
    let writer = this.writers.get(topic);
    if (!writer) this.writers.set(topic, (writer = new TopicWriter(topic, this.outlet, this.env)));
    return writer;
  }

  private readonly release = (call: PublishCall): void => {
    this.calls.delete(call);
    this.queuedBytes -= call.size;
    if (this.calls.size > 0) return;
    this.cancelTimer?.();
    this.cancelTimer = undefined;
  };

  private readonly expire = (): void => {
    const now = this.env.clock.now();
    this.cancelTimer = undefined;
    for (const call of this.calls.keys()) {
      if (call.deadline > now) {
        this.cancelTimer = this.env.clock.after(call.deadline - now, this.expire);
        return;
      }
      const { topic } = call.events[0]!;
      const { obstacle } = this.writerOf(topic);
      const servers = this.env.topics.peek(topic)?.archive === true ? 'Postgres and Redis' : 'Redis';
      call.end(
        obstacle ??
          new StreamBusError('TIMEOUT', `${servers} did not confirm the publish within ${this.options.timeoutMs} ms.`),
      );
    }
  };
}
