import type { Logger } from 'pino';
import type { Observable } from 'rxjs';
import type { Broadcaster } from './broadcasting/broadcast.js';
import { configError, StreamBusError } from './errors.js';
import type { EventClass } from './events/event-type.js';
import { type Observed, type ObserveOptions, type Observers, toObservation } from './observing/observe.js';
import type { EventPublisher, PublishOptions } from './publishing/event-publisher.js';
import type { EventSink, Outbox } from './publishing/ports.js';
import type { OutboxReceipt, Receipt } from './publishing/receipt.js';
import { dueOf, type ScheduleOptions, type ScheduleReceipt, type Schedules } from './scheduling/schedule.js';

/** Writes to the outbox in this database transaction, instead of to Redis. It needs the module's `outbox` option. */
export interface InTransaction {
  /** The `pg` client on which you ran BEGIN, or your `TransactionRunner`'s transaction. */
  tx: object;
}

/** The options of `publishAll`. Each event has its own business ID. */
export type PublishAllOptions = Omit<PublishOptions, 'businessId'>;

/** @internal */
export interface StreamBusParts {
  publisher: EventPublisher;
  sink: EventSink;
  outbox: () => Pick<Outbox, 'add'> | undefined;
  schedules: Schedules;
  broadcaster: Broadcaster;
  observers: Observers;
  logger: Logger;
}

/** Publishes, schedules, broadcasts and observes events. Inject it anywhere. */
export class StreamBus {
  /** @internal */
  constructor(private readonly parts: StreamBusParts) {}

  /** Validates the event and writes it to the outbox in `tx`. It is published once that transaction has committed. */
  publish(event: object, options: PublishOptions & InTransaction): Promise<OutboxReceipt>;
  /**
   * Validates the event and stores it, after the events of all earlier calls. A repeat of its business ID writes nothing
   * and gives the first receipt.
   *
   * Settles within `publishTimeout`. Fails with `INVALID_EVENT`, `EVENT_TOO_LARGE`, `DUPLICATE_CONFLICT` or `CLOSED`,
   * having stored nothing; or with `TIMEOUT` or `REDIS_UNAVAILABLE`, after which a retry with its business ID is safe.
   */
  publish(event: object, options?: PublishOptions): Promise<Receipt>;
  async publish(event: object, options: PublishOptions = {}): Promise<Receipt | OutboxReceipt> {
    return (await this.store([event], options))[0]!;
  }

  /** Like `publish` with `tx`, for several events. Receipts come in input order. */
  publishAll(events: readonly object[], options: PublishAllOptions & InTransaction): Promise<OutboxReceipt[]>;
  /**
   * Like `publish`, for up to 100,000 events. All are validated before any is stored, those of one stream are stored
   * atomically, and receipts come in input order.
   */
  publishAll(events: readonly object[], options?: PublishAllOptions): Promise<Receipt[]>;
  async publishAll(events: readonly object[], options: PublishAllOptions = {}): Promise<(Receipt | OutboxReceipt)[]> {
    if (!Array.isArray(events)) throw new StreamBusError('INVALID_EVENT', 'publishAll takes an array of events.');
    if ('businessId' in options && options.businessId !== undefined) {
      throw new StreamBusError(
        'INVALID_EVENT',
        'One "businessId" cannot name several events. Declare it on @EventType.',
      );
    }
    return this.store(events, options);
  }

  /**
   * Validates the event now, and publishes it once when it is due by Redis's clock, from whichever process is running
   * then. Its business ID is checked at that time. Fails as `publish` does, and with `INVALID_CONFIG` for a bad time.
   */
  async schedule(event: object, options: ScheduleOptions): Promise<ScheduleReceipt> {
    const due = dueOf(options, this.parts.logger);
    return this.parts.publisher.publish([event], options, ([encoded]) => this.parts.schedules.add(encoded!, due));
  }

  /**
   * Removes a schedule. True means that its event will never be published; false that it has been, or was cancelled
   * before. Fails with `NOT_FOUND` for text that is no schedule ID, or with `TIMEOUT` or `REDIS_UNAVAILABLE`.
   */
  async cancel(scheduleId: string): Promise<boolean> {
    return this.parts.schedules.cancel(scheduleId);
  }

  /**
   * Validates the event and sends it to the `@OnBroadcast` methods of every process that is connected now: at most once,
   * and never stored. `receivers` counts those processes (on Cluster, one node's). Fails as `publish` does.
   */
  broadcast(event: object, options: Pick<PublishOptions, 'meta'> = {}): Promise<{ receivers: number }> {
    return this.parts.publisher.publish([event], { meta: options.meta }, async ([encoded]) => ({
      receivers: await this.parts.broadcaster.send(encoded!),
    }));
  }

  /**
   * The stored events of one class, or of all loaded classes of a topic, in each stream's order. It joins no group and
   * acknowledges nothing, carries on after a lost connection, and completes at shutdown. Throws `INVALID_CONFIG` for an
   * unknown class or topic, and `INVALID_RANGE` for a bad `from`.
   */
  observe<Event extends object = object>(
    source: EventClass<Event> | string,
    options: ObserveOptions = {},
  ): Observable<Observed<Event>> {
    return this.parts.observers.observe(toObservation(source, options)) as Observable<Observed<Event>>;
  }

  private store(events: readonly object[], options: PublishOptions): Promise<(Receipt | OutboxReceipt)[]> {
    const { publisher, sink } = this.parts;
    if (!('tx' in options)) return publisher.publish(events, options, (encoded) => sink.append(encoded));

    // Publishing at once instead would announce work that may yet roll back.
    if (!options.tx)
      throw configError('bad-option', 'The "tx" option is empty. Pass the transaction, or leave "tx" out.');
    const outbox = this.parts.outbox();
    if (!outbox) {
      throw configError(
        'not-available',
        'Publishing with "tx" needs the "outbox" option of StreamBusModule, such as postgresOutbox(pool).',
      );
    }
    return publisher.publish(events, options, (encoded) => outbox.add(encoded, options.tx));
  }
}
