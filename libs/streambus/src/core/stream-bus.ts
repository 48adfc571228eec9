import type { Observable } from 'rxjs';
import type { Broadcaster } from './broadcasting/broadcast.js';
import { configError, quote, StreamBusError } from './errors.js';
import type { EventClass } from './events/declarations.js';
import { isPayload } from './events/shape.js';
import type { LiveFeeds } from './observing/live-feeds.js';
import { type LiveMessage, type LiveOptions, toLiveRequest } from './observing/live-options.js';
import { type Observed, type ObserveOptions, type Observers, toObservation } from './observing/observe.js';
import { assertKnownOptions, parseOptions } from './options.js';
import type { EventPublisher, PublishOptions } from './publishing/event-publisher.js';
import type { EventSink, Outbox } from './publishing/ports.js';
import type { OutboxReceipt, Receipt } from './publishing/receipt.js';
import { parseRecurrence, type RepeatOptions, seriesName } from './scheduling/recurrence.js';
import type { Repeats } from './scheduling/repeater.js';
import {
  dueOf,
  scheduleName,
  type ScheduleOptions,
  type ScheduleReceipt,
  type Schedules,
} from './scheduling/schedule.js';

/** Writes to the outbox in this database transaction, instead of to Redis. It needs the module's `outbox` option. */
export interface InTransaction {
  /** The `pg` client on which you ran BEGIN, or your `TransactionRunner`'s transaction. */
  tx: object;
}

/** The options of `publishAll`. Each event has its own business ID. */
export type PublishAllOptions = Omit<PublishOptions, 'businessId'>;

const PUBLISH_OPTIONS = ['businessId', 'meta', 'unique', 'occurredAt', 'tx'] as const;

/** @internal */
export interface StreamBusParts {
  publisher: EventPublisher;
  sink: EventSink;
  outbox: () => Pick<Outbox, 'add' | 'schedule'> | undefined;
  schedules: Schedules;
  repeats: Repeats;
  broadcaster: Broadcaster;
  observers: Observers & { readonly feeds: LiveFeeds };
}

/** Publishes, schedules, broadcasts and observes events. Inject it anywhere. */
export class StreamBus {
  /** @internal */
  constructor(private readonly parts: StreamBusParts) {}

  /** Validates the event and writes it to the outbox in `tx`. It is published once that transaction has committed. */
  publish(event: object, options: PublishOptions & InTransaction): Promise<OutboxReceipt>;
  /**
   * Validates the event and stores it, after the events of all earlier calls. Repeating a business ID writes nothing
   * and returns the original receipt.
   *
   * Settles within `publishTimeout`. Fails with `INVALID_EVENT`, `EVENT_TOO_LARGE`, `DUPLICATE_CONFLICT` or `CLOSED`,
   * having stored nothing; or with `TIMEOUT` or `REDIS_UNAVAILABLE`, after which a retry with the same business ID is
   * safe.
   */
  publish(event: object, options?: PublishOptions): Promise<Receipt>;
  async publish(event: object, options: PublishOptions = {}): Promise<Receipt | OutboxReceipt> {
    assertKnownOptions<Partial<PublishOptions & InTransaction>>(options, PUBLISH_OPTIONS, 'publish');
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
    assertKnownOptions<Partial<PublishOptions & InTransaction>>(options, PUBLISH_OPTIONS, 'publishAll');
    if ('businessId' in options && options.businessId !== undefined) {
      throw new StreamBusError(
        'INVALID_EVENT',
        'One "businessId" cannot name several events. Declare it on @EventType.',
      );
    }
    return this.store(events, options);
  }

  /** Writes the schedule to the outbox in `tx`; it takes effect once the transaction commits. Cancel it by `name`. */
  schedule(event: object, options: ScheduleOptions & InTransaction): Promise<OutboxReceipt>;
  /**
   * Validates the event now, and publishes it once when it is due by Redis's clock, from whichever process is running
   * then. Its business ID is checked at that time. Fails as `publish` does, and with `INVALID_CONFIG` for a bad time.
   */
  schedule(event: object, options: ScheduleOptions): Promise<ScheduleReceipt>;
  async schedule(event: object, options: ScheduleOptions): Promise<ScheduleReceipt | OutboxReceipt> {
    const { publisher, schedules } = this.parts;
    const timing = { due: dueOf(options), name: options.name };
    if (!('tx' in options))
      return publisher.publish([event], options, ([encoded]) => schedules.add({ ...encoded!, ...timing }));
    const outbox = this.outboxFor(options.tx);
    return publisher.publish([event], options, ([encoded]) => outbox.schedule({ ...encoded!, ...timing }, options.tx));
  }

  /**
   * Creates or replaces the recurring event of this name, so every process may call it at boot. Each occurrence is
   * published once, with its due time as `occurredAt` and `<name>@<due time>` as its business ID. Fails as `publish`
   * does, and with `INVALID_CONFIG` for a bad name, cron text or time zone.
   */
  async repeat(name: string, event: object, options: RepeatOptions): Promise<void> {
    const { publisher, repeats } = this.parts;
    parseOptions(seriesName, name, 'The name of a recurring event');
    const timing = parseRecurrence(options, `Recurring event ${quote(name)}`);
    await publisher.publish([event], { meta: options.meta }, ([encoded]) =>
      repeats.define(name, { event: encoded!, ...timing }),
    );
  }

  /** Stops a recurring event. Resolves to false if there was none with this name. */
  async stopRepeating(name: string): Promise<boolean> {
    return this.parts.repeats.remove(parseOptions(seriesName, name, 'The name of a recurring event'));
  }

  /**
   * Cancels a schedule, by ID or by name. True means that the event will never be published; false, that it was already
   * published or cancelled. Fails with `NOT_FOUND` for a malformed ID, or with `TIMEOUT` or `REDIS_UNAVAILABLE`.
   */
  async cancel(scheduleId: string | { name: string }): Promise<boolean> {
    const { schedules } = this.parts;
    if (!isPayload(scheduleId)) return schedules.cancel(scheduleId);
    assertKnownOptions(scheduleId, ['name'], 'cancel');
    const found = await schedules.idOf(parseOptions(scheduleName, scheduleId.name, 'The name of a schedule'));
    return found !== undefined && schedules.cancel(found);
  }

  /**
   * Validates the event and sends it to the `@OnBroadcast` methods of every process that is connected now: at most
   * once, and never stored. `receivers` counts those processes (on Cluster, only one node's). Fails as `publish` does.
   */
  async broadcast(event: object, options: Pick<PublishOptions, 'meta'> = {}): Promise<{ receivers: number }> {
    assertKnownOptions(options, ['meta'], 'broadcast');
    return this.parts.publisher.publish([event], { meta: options.meta }, async ([encoded]) => ({
      receivers: await this.parts.broadcaster.send(encoded!),
    }));
  }

  /**
   * Emits the stored events of one class, or of all loaded classes of a topic, in each stream's order. The Observable
   * joins no group, acknowledges nothing, resumes after a lost connection, and completes at shutdown. Rather than skip
   * an event, it fails with `HISTORY_TRIMMED`, `INVALID_EVENT` or `UNKNOWN_EVENT`. Throws `INVALID_CONFIG` for an
   * unknown class or topic, and `INVALID_RANGE` for a bad `from`.
   */
  observe<Event extends object = object>(
    source: EventClass<Event> | string,
    options: ObserveOptions = {},
  ): Observable<Observed<Event>> {
    return this.parts.observers.observe(toObservation(source, options)) as Observable<Observed<Event>>;
  }

  /**
   * A feed of events for a browser: return it from an `@Sse` method. A browser that reconnects resumes where it left
   * off, and a slow browser is sent events only as fast as it reads. Fails with `INVALID_RANGE` for a `Last-Event-ID`
   * that did not come from this feed, and with `INVALID_EVENT` for a bad `key`.
   */
  async live<Event extends object = object>(
    source: EventClass<Event> | string,
    options: LiveOptions<Event>,
  ): Promise<Observable<LiveMessage>> {
    return this.parts.observers.feeds.open(toLiveRequest(source, options as LiveOptions));
  }

  private store(events: readonly object[], options: PublishOptions): Promise<(Receipt | OutboxReceipt)[]> {
    const { publisher, sink } = this.parts;
    if (!('tx' in options)) return publisher.publish(events, options, (encoded) => sink.append(encoded));

    const outbox = this.outboxFor(options.tx);
    return publisher.publish(events, options, (encoded) => outbox.add(encoded, options.tx));
  }

  private outboxFor(tx: unknown): Pick<Outbox, 'add' | 'schedule'> {
    // Publishing at once instead would announce work that may yet roll back.
    if (!tx) throw configError('bad-option', 'The "tx" option is empty. Pass the transaction, or leave "tx" out.');
    const outbox = this.parts.outbox();
    if (outbox) return outbox;
    throw configError(
      'not-available',
      'Publishing with "tx" needs the "outbox" option of StreamBusModule, such as postgresOutbox(pool).',
    );
  }
}
