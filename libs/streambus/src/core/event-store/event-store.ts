import { z } from 'zod';
import { type Backoff, backoffMs } from '../time/backoff.js';
import { type Clock, sleep } from '../time/clock.js';
import { hasCode, isOutage, quote, StreamBusError } from '../errors.js';
import { EntryDecoder } from '../events/decode.js';
import type { EncodedEvent, EventMeta } from '../events/entry.js';
import { payloadOf, readEnvelope } from '../events/envelope.js';
import { definitionsOfTopic } from '../events/event-type.js';
import { toKey } from '../events/identifier.js';
import { type EventTimes, occurredAtOf, recordedAtOf, time } from '../events/time.js';
import { parseOptions } from '../options.js';
import type { EventPublisher } from '../publishing/event-publisher.js';
import type { AppendConditions, EventSink } from '../publishing/ports.js';
import type { Receipt } from '../publishing/receipt.js';
import { Unchecked } from '../publishing/refusal.js';
import { AggregateLoader, type Folded, type Loaded, type LoaderParts } from './aggregate-loader.js';
import { type AggregateClass, aggregateOf } from './aggregate.js';
import { unreadable } from './fold.js';
import { assertNoForeign, unbrokenHistory } from './history.js';

/** The options of `EventStore.append`. */
export interface AppendOptions {
  /** The version that the key must have: 0 if it must be new. Default `'any'`. */
  expectedVersion?: number | 'any';
  /** Stored beside each event's payload. */
  meta?: EventMeta;
  /** When the events happened, as for `publish`. */
  occurredAt?: Date | number | string;
}

/** Where a key's history ends, for its state at an earlier point. With both, the earlier end counts. */
export interface LoadOptions {
  /** The last version. */
  toVersion?: number;
  /** It stops before the first event that occurred later: a Date, epoch milliseconds or an ISO time with its zone. */
  asOf?: Date | number | string;
}

/** The options of `EventStore.read`. */
export interface ReadOptions extends LoadOptions {
  /** The first version to give. Default 1. */
  fromVersion?: number;
}

/** The options of `EventStore.execute`. */
export interface ExecuteOptions {
  /** How often to decide before giving up with `VERSION_CONFLICT`. Default 100. */
  attempts?: number;
  /** Stored beside each event's payload. */
  meta?: EventMeta;
  /** When the events happened, as for `publish`. */
  occurredAt?: Date | number | string;
}

/** One event of a key's history. */
export interface StoredEvent extends EventTimes {
  /** The entry's stream ID. */
  id: string;
  /** Its place among the key's events, from 1. */
  version: number;
  /** The name given to `@EventType`. */
  type: string;
  /** An instance of the event's class, or the plain payload if this process has imported no class for its type. */
  event: object;
  /** What was stored beside the payload; empty if nothing was. */
  meta: EventMeta;
}

/** Gives the events that a command leads to, or throws to refuse it. It may run several times. */
export type Decide<State> = (state: State, version: number) => readonly object[] | Promise<readonly object[]>;

/** @internal */
export interface EventStoreParts extends LoaderParts {
  publisher: EventPublisher;
  sink: EventSink;
  /** Records that an aggregate depends on the topic's whole history. Fails with `INVALID_CONFIG` if it cannot. */
  protect: (topic: string, aggregate: string) => Promise<void>;
  clock: Clock;
  /** The sink checks `expectedId`, so a command may begin from what this process remembers. */
  recalls?: boolean;
}

const MAX_APPEND_EVENTS = 1_000;
const CONFLICT_BACKOFF: Backoff = { delayMs: 1, maxDelayMs: 50 };

const described = { meta: z.custom<EventMeta>().optional(), occurredAt: time.optional() };
const appendSchema = z.strictObject({
  expectedVersion: z
    .union([z.int().min(0), z.literal('any')], { error: "expected a whole number from 0, or 'any'" })
    .default('any'),
  ...described,
});
const loadSchema = z.strictObject({ toVersion: z.int().min(0).optional(), asOf: time.optional() });
const readSchema = loadSchema.extend({ fromVersion: z.int().min(1).default(1) });
const executeSchema = z.strictObject({ attempts: z.int().min(1).default(100), ...described });

/** Each key's history, and decisions made from it. Inject it anywhere. */
export class EventStore {
  private readonly loaders = new WeakMap<AggregateClass, AggregateLoader>();
  /** By topic and key: the end of the last command that waits to try again. */
  private readonly retrying = new Map<string, Promise<unknown>>();

  /** @internal */
  constructor(private readonly parts: EventStoreParts) {}

  /**
   * Publishes up to 1,000 events of one key, all or none. Business IDs are checked first: if all are duplicates the first
   * receipts come back, and if only some are it fails with `DUPLICATE_CONFLICT`. Then it fails with `VERSION_CONFLICT`
   * unless the key has `expectedVersion`. Otherwise it fails as `StreamBus.publish` does. No events, no checks.
   */
  async append(
    topic: string,
    key: string | number,
    events: readonly object[],
    options: AppendOptions = {},
  ): Promise<Receipt[]> {
    const { expectedVersion, ...rest } = parseOptions(appendSchema, options, 'EventStore.append');
    return this.store(topic, key, events, rest, { expectedVersion, unchecked: expectedVersion !== 'any' });
  }

  private async store(
    topic: string,
    given: string | number,
    events: readonly object[],
    options: Pick<AppendOptions, 'meta' | 'occurredAt'>,
    conditions: AppendConditions,
    onStored?: (encoded: EncodedEvent[], receipts: Receipt[]) => void,
  ): Promise<Receipt[]> {
    const { publisher, sink, foreign } = this.parts;
    if (!Array.isArray(events)) throw new StreamBusError('INVALID_EVENT', 'The event store takes an array of events.');
    if (events.length > MAX_APPEND_EVENTS) {
      throw new StreamBusError(
        'EVENT_TOO_LARGE',
        `One append takes at most ${MAX_APPEND_EVENTS} events. Nothing was stored; split it.`,
      );
    }
    const key = toKey(given);
    return publisher.publish(events, { ...options, key }, async (encoded) => {
      assertOfTopic(encoded, topic);
      const receipts = await sink.append(encoded, conditions).catch(async (error: unknown) => {
        if (!(error instanceof Unchecked)) throw error;
        await assertNoForeign(foreign, topic, key);
        return sink.append(encoded, { ...conditions, unchecked: false });
      });
      onStored?.(encoded, receipts);
      return receipts;
    });
  }

  /**
   * Iterates the events that the key had when the iteration began, oldest first. Fails with `HISTORY_TRIMMED` at one that
   * was removed, `INVALID_EVENT` at one that this process cannot read, and `NOT_FOUND` for a topic that nothing names.
   */
  async *read(topic: string, key: string | number, options: ReadOptions = {}): AsyncIterableIterator<StoredEvent> {
    const { reader, personal } = this.parts;
    const { fromVersion, ...end } = parseOptions(readSchema, options, 'EventStore.read');
    // An earlier event that occurred later ends the history too.
    const range = { topic, key: toKey(key), from: end.asOf === undefined ? fromVersion : 1, ...end };
    const decoder = new EntryDecoder({}, definitionsOfTopic(topic));
    const first = await reader.keyPage(topic, range.key, { from: range.from });
    for await (const entries of unbrokenHistory(reader, range, first)) {
      if (decoder.readsPersonal) personal?.expect(entries.map(({ fields }) => fields));
      for (const { id, version, fields: stored } of entries) {
        if (version < fromVersion) continue;
        const fields = decoder.readsPersonal ? ((await personal?.open([stored], decoder))?.[0] ?? stored) : stored;
        const decoded = decoder.decode(fields);
        if (decoded.kind === 'event') {
          yield storedEvent({ id, version, type: decoded.type, event: decoded.event, meta: decoded.meta });
        } else if (decoded.kind === 'unknown-type') {
          const envelope = readEnvelope(fields, {});
          yield storedEvent({
            id,
            version,
            type: decoded.type,
            event: payloadOf(envelope) as object,
            meta: envelope.meta,
          });
        } else {
          throw unreadable(decoded, topic, range.key, version);
        }
      }
    }
  }

  /**
   * A new instance of the aggregate with the key's events applied. Rather than give a wrong state it fails, with
   * `HISTORY_TRIMMED` if an event is missing, and `INVALID_EVENT` if one is unreadable or has a newer schema.
   */
  async load<State extends object>(
    aggregate: AggregateClass<State>,
    key: string | number,
    options?: LoadOptions,
  ): Promise<Loaded<State>> {
    const end = options && parseOptions(loadSchema, options, 'EventStore.load');
    const { state, version } = await (await this.loaderOf(aggregate)).load(toKey(key), end);
    return { state: state as State, version };
  }

  /**
   * Loads the aggregate, calls `decide` and appends its events at the loaded version; if another writer came between, it
   * does all that again. Resolves to the receipts. Fails as `load` and `append` do, and with whatever `decide` throws.
   */
  async execute<State extends object>(
    aggregate: AggregateClass<State>,
    key: string | number,
    decide: Decide<State>,
    options: ExecuteOptions = {},
  ): Promise<Receipt[]> {
    const { attempts, ...rest } = parseOptions(executeSchema, options, 'EventStore.execute');
    const { topic } = aggregateOf(aggregate);
    const [loader, name] = [await this.loaderOf(aggregate), toKey(key)];
    const append = (events: readonly object[], { version, history }: Folded, conditions?: AppendConditions) =>
      this.store(topic, name, events, rest, { expectedVersion: version, ...conditions }, (encoded, receipts) => {
        if (history && this.parts.recalls) loader.remember(name, history, encoded, receipts);
      });
    const recalled = options.attempts === undefined ? loader.recall(name) : undefined;
    const early = recalled && (await tryRecalled(recalled, decide as Decide<object>, append));
    if (early?.receipts) return early.receipts;

    const attempt = async (isLast: boolean): Promise<Receipt[] | undefined> => {
      const loaded = await loader.load(name);
      const stands = early?.decision && loaded.history?.id === recalled!.history!.id;
      const events = await (stands ? early.decision! : decide(loaded.state as State, loaded.version));
      return append(events, loaded).catch((error: unknown) => {
        if (isLast || !hasCode(error, 'VERSION_CONFLICT')) throw error;
        return undefined;
      });
    };
    const retry = async (): Promise<Receipt[]> => {
      for (let count = 2; ; count++) {
        const receipts = await attempt(count === attempts);
        if (receipts) return receipts;
        await sleep(this.parts.clock, Math.random() * backoffMs(CONFLICT_BACKOFF, count - 1));
      }
    };
    return (await attempt(attempts === 1)) ?? this.inTurn(`${topic}/${key}`, retry);
  }

  /** Keeps retention off a topic that something decides from. @internal */
  protect(topic: string, aggregate: string): Promise<void> {
    return this.parts.protect(topic, aggregate);
  }

  private async loaderOf(aggregate: AggregateClass): Promise<AggregateLoader> {
    const definition = aggregateOf(aggregate);
    if (!this.loaders.has(aggregate)) this.loaders.set(aggregate, new AggregateLoader(definition, this.parts));
    await this.parts.protect(definition.topic, aggregate.name);
    return this.loaders.get(aggregate)!;
  }

  // Only one can win a round, so n losers of one process that retried together would need n² attempts.
  private async inTurn<Result>(name: string, work: () => Promise<Result>): Promise<Result> {
    const turn = this.retrying.get(name)?.then(work, work) ?? work();
    this.retrying.set(name, turn);
    try {
      return await turn;
    } finally {
      if (this.retrying.get(name) === turn) this.retrying.delete(name);
    }
  }
}

/**
 * Decides from a state that may be out of date. Only new events prove that it was not, since Redis checks the key's last
 * entry for them. Any other `decision` stands once a load has found that same entry.
 */
async function tryRecalled(
  recalled: Folded,
  decide: Decide<object>,
  append: (events: readonly object[], on: Folded, conditions: AppendConditions) => Promise<Receipt[]>,
): Promise<{ receipts?: Receipt[]; decision?: Promise<readonly object[]> }> {
  const decision = (async () => decide(recalled.state, recalled.version))();
  try {
    const receipts = await append(await decision, recalled, { expectedId: recalled.history!.id, unchecked: true });
    return receipts[0]?.duplicate === false ? { receipts } : { decision };
  } catch (error) {
    const decided = await decision.then(
      () => true,
      () => false,
    );
    // The events may be stored then.
    if (decided && isOutage(error)) throw error;
    return { decision };
  }
}

function storedEvent(event: Omit<StoredEvent, keyof EventTimes>): StoredEvent {
  return { ...event, recordedAt: recordedAtOf(event.id), occurredAt: occurredAtOf(event.id, event.meta) };
}

function assertOfTopic(events: readonly EncodedEvent[], topic: string): void {
  const stray = events.find((event) => event.topic !== topic);
  if (!stray) return;
  throw new StreamBusError(
    'INVALID_EVENT',
    `A ${stray.type} event belongs to topic "${stray.topic}", not ${quote(topic)}. Nothing was stored; append it there.`,
  );
}
