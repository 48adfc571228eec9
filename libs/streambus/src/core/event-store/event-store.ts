import { z } from 'zod';
import { isSealed, sealsOf } from '../events/personal-fields.js';
import type { Clock } from '../time/clock.js';
import { configError, StreamBusError, quote } from '../errors.js';
import { EntryDecoder, unreadable } from '../events/decode.js';
import type { EventMeta } from '../events/entry.js';
import { payloadOf, readEnvelope } from '../events/envelope.js';
import { definitionsOfTopic } from '../events/event-type.js';
import { toKey } from '../events/identifier.js';
import { type EventTimes, occurredAtOf, recordedAtOf, time } from '../events/time.js';
import { parseOptions } from '../options.js';
import { commandOf } from '../publishing/command.js';
import type { Receipt } from '../publishing/receipt.js';
import { AggregateLoader, type Folded, type Loaded, type LoaderParts } from './aggregate-loader.js';
import { type AggregateClass, aggregateOf } from './aggregate.js';
import { appendTo } from './appender.js';
import { versionName } from './fold.js';
import { unbrokenHistory } from './history.js';
import type { ClaimStore } from './ports.js';
import { Transaction, type TransactionParts } from './transaction.js';
import { Turns } from './turns.js';

/** The options of `EventStore.append`. */
export interface AppendOptions {
  /** The version that the key must have: 0 if it must be new. Default `'any'`. */
  expectedVersion?: number | 'any';
  /** Stored beside each event's payload. */
  meta?: EventMeta;
  /** When the events happened, as for `publish`. */
  occurredAt?: Date | number | string;
}

/** Selects a key's state at an earlier point. If both options are set, an event must satisfy both. */
export interface LoadOptions {
  /** The last version to include. */
  toVersion?: number;
  /**
   * Includes only events that occurred by this time, even if they were stored later: a Date, epoch milliseconds or an
   * ISO time with its zone.
   */
  asOf?: Date | number | string;
}

/** The options of `EventStore.read`. */
export interface ReadOptions extends LoadOptions {
  /** The first version to give. Default 1. */
  fromVersion?: number;
}

/** Identifies a request, so that repeating it within the topic's `dedup` window has no further effect. @inline */
export interface CommandOptions {
  /** Chosen by the client that may retry the request, and unique in the topic. */
  id: string | number;
  /** The request's input, as JSON data. Only its hash is stored, to tell a retry from a reuse of the ID. */
  input: unknown;
}

/** The options of `EventStore.execute` and `EventStore.transact`. */
export interface ExecuteOptions {
  /** Makes the call idempotent: a repeat skips `decide` and gets the original receipts, with `duplicate: true`. */
  command?: CommandOptions;
  /** How many attempts to make before failing with `VERSION_CONFLICT`. Default 100. */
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
  /** The event's position among its key's events, from 1. */
  version: number;
  /** The name given to `@EventType`. */
  type: string;
  /** An instance of the event's class, or the plain payload if this process has imported no class for its type. */
  event: object;
  /** What was stored beside the payload; empty if nothing was. */
  meta: EventMeta;
}

/** Returns the events that a command produces, or throws to refuse the command. It may be called several times. */
export type Decide<State> = (state: State, version: number) => readonly object[] | Promise<readonly object[]>;

/** What `transact` loads: under each name of your choice, an aggregate and a key. @inline */
export type TransactKeys = Record<string, readonly [aggregate: AggregateClass, key: string | number]>;

/** The loaded states that `transact` passes to `decide`, under the names that you chose. @inline */
export type StatesOf<Keys extends TransactKeys> = { -readonly [Name in keyof Keys]: InstanceType<Keys[Name][0]> };

/** As `Decide`, for several keys. @inline */
export type DecideAll<Keys extends TransactKeys> = (
  states: StatesOf<Keys>,
  versions: Record<keyof Keys, number>,
) => readonly object[] | Promise<readonly object[]>;

/** @internal */
export interface EventStoreParts extends Omit<LoaderParts, 'reader'>, TransactionParts {
  /** Without it, commands take turns only within this process. */
  claims?: ClaimStore;
  /** Records that an aggregate depends on the topic's whole history. Fails with `INVALID_CONFIG` if it cannot. */
  protect: (topic: string, aggregate: string) => Promise<void>;
  clock: Clock;
}

const MAX_KEYS = 1_000;

const described = { meta: z.custom<EventMeta>().optional(), occurredAt: time.optional() };
const appendSchema = z.strictObject({
  expectedVersion: z
    .union([z.int().min(0), z.literal('any')], { error: "expected a whole number from 0, or 'any'" })
    .default('any'),
  ...described,
});
const loadSchema = z.strictObject({ toVersion: z.int().min(0).optional(), asOf: time.optional() });
const readSchema = loadSchema.extend({ fromVersion: z.int().min(1).default(1) });
const executeSchema = z.strictObject({
  command: z.strictObject({ id: z.custom<string | number>(), input: z.unknown().optional() }).optional(),
  attempts: z.int().min(1).default(100),
  ...described,
});

/** Reads each key's history, and appends events that are decided from that history. Inject it anywhere. */
export class EventStore {
  private readonly loaders = new WeakMap<AggregateClass, AggregateLoader>();
  private readonly turns: Turns;

  /** @internal */
  constructor(private readonly parts: EventStoreParts) {
    this.turns = new Turns(parts.clock, parts.claims);
  }

  /**
   * Publishes up to 1,000 events of one key, all or none. Business IDs are checked first: if all the events are
   * duplicates, the original receipts are returned; if only some are, the call fails with `DUPLICATE_CONFLICT`. Next it
   * fails with `VERSION_CONFLICT` unless the key is at `expectedVersion`. Otherwise it fails as `StreamBus.publish`
   * does. With no events, nothing is checked.
   */
  async append(
    topic: string,
    key: string | number,
    events: readonly object[],
    options: AppendOptions = {},
  ): Promise<Receipt[]> {
    const { expectedVersion, ...rest } = parseOptions(appendSchema, options, 'EventStore.append');
    const name = toKey(key);
    const expected = expectedVersion === 'any' ? [] : [{ key: name, version: expectedVersion }];
    const conditions = { expected, unchecked: expected.length > 0 };
    return (await appendTo(this.parts, { topic, keys: [name], options: rest }, events, conditions)).receipts;
  }

  /**
   * Iterates the events that the key had when the iteration began, oldest first. Fails with `HISTORY_TRIMMED` at a
   * removed event, with `INVALID_EVENT` or `UNKNOWN_EVENT` at an event that this process cannot read, and with
   * `NOT_FOUND` for an unknown topic.
   */
  async *read(topic: string, key: string | number, options: ReadOptions = {}): AsyncIterableIterator<StoredEvent> {
    const { reader, personal } = this.parts;
    const { fromVersion, ...end } = parseOptions(readSchema, options, 'EventStore.read');
    const range = { topic, key: toKey(key), from: fromVersion, ...end };
    const decoder = new EntryDecoder({}, definitionsOfTopic(topic));
    const first = await reader.keyPage(topic, range.key, { from: range.from });
    for await (const entries of unbrokenHistory(reader, range, first)) {
      personal?.expect(entries.map(({ fields }) => fields));
      for (const { id, version, fields: stored } of entries) {
        const fields = personal && isSealed(stored) ? await personal.openOne(stored) : stored;
        const decoded = decoder.decode(fields);
        const name = () => versionName(topic, range.key, version);
        if (decoded.kind === 'event') {
          yield storedEvent({ id, version, type: decoded.type, event: decoded.event, meta: decoded.meta });
        } else if (decoded.kind === 'unknown-type') {
          const envelope = readEnvelope(fields, {});
          if (sealsOf(envelope.meta).length > 0) throw unreadable({ ...decoded, kind: 'sealed' }, name());
          yield storedEvent({
            id,
            version,
            type: decoded.type,
            event: payloadOf(envelope) as object,
            meta: envelope.meta,
          });
        } else {
          throw unreadable(decoded, name());
        }
      }
    }
  }

  /**
   * Returns a new instance of the aggregate with the key's events applied. Rather than return a wrong state, it fails
   * with `HISTORY_TRIMMED` if an event is missing, `INVALID_EVENT` if an event is invalid, and `UNKNOWN_EVENT` if an
   * event has a newer schema or no loaded class.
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

  /** Loads one key, calls `decide` and stores the events that it returns. Retries and fails as `transact` does. */
  execute<State extends object>(
    aggregate: AggregateClass<State>,
    key: string | number,
    decide: Decide<State>,
    options: ExecuteOptions = {},
  ): Promise<Receipt[]> {
    return this.run('execute', [[aggregate, key]], ([one]) => decide(one!.state as State, one!.version), options);
  }

  /**
   * Loads up to 1,000 keys of one topic, calls `decide`, and stores all the returned events or none, provided that no
   * key has changed. If a key has changed, it loads and decides again. Resolves to the receipts. Fails as `load` and
   * `append` do, with whatever `decide` throws, with `DUPLICATE_CONFLICT` if the command ID was used with another
   * input, and with `INVALID_CONFIG` for keys of several topics, or several keys of a partitioned topic.
   */
  async transact<const Keys extends TransactKeys>(
    keys: Keys,
    decide: DecideAll<Keys>,
    options: ExecuteOptions = {},
  ): Promise<Receipt[]> {
    const names = Object.keys(keys ?? {});
    const byName = (values: unknown[]) => Object.fromEntries(names.map((name, place) => [name, values[place]]));
    const decideAll = (loaded: readonly Folded[]) =>
      decide(
        byName(loaded.map(({ state }) => state)) as StatesOf<Keys>,
        byName(loaded.map(({ version }) => version)) as Record<keyof Keys, number>,
      );
    return this.run('transact', Object.values(keys ?? {}), decideAll, options, names);
  }

  /** Keeps retention from trimming a topic whose whole history is needed. @internal */
  protect(topic: string, aggregate: string): Promise<void> {
    return this.parts.protect(topic, aggregate);
  }

  private async run(
    call: string,
    wanted: readonly TransactKeys[string][],
    decide: Transaction['request']['decide'],
    given: ExecuteOptions,
    names?: readonly string[],
  ): Promise<Receipt[]> {
    const { attempts, command: stated, ...options } = parseOptions(executeSchema, given, `EventStore.${call}`);
    const topic = topicOf(wanted);
    const loads = [];
    for (const [place, [aggregate, key]] of wanted.entries()) {
      const role = names && `key for ${quote(names[place]!)}`;
      loads.push({ key: toKey(key, role), loader: await this.loaderOf(aggregate) });
    }
    const keys = [...new Set(loads.map(({ key }) => key))];
    const command = stated && commandOf(toKey(stated.id, 'command ID'), stated.input);
    const mayGuess = given.attempts === undefined;
    const request = { topic, keys, options, loads, decide, command, attempts, mayGuess };
    return this.turns.run(new Transaction(this.parts, request));
  }

  private async loaderOf(aggregate: AggregateClass): Promise<AggregateLoader> {
    const definition = aggregateOf(aggregate);
    if (!this.loaders.has(aggregate)) this.loaders.set(aggregate, new AggregateLoader(definition, this.parts));
    await this.parts.protect(definition.topic, aggregate.name);
    return this.loaders.get(aggregate)!;
  }
}

/** The one topic of a call's keys. Fails with `INVALID_CONFIG`, or past the limit with `EVENT_TOO_LARGE`. */
function topicOf(wanted: readonly TransactKeys[string][]): string {
  if (wanted.length === 0 || !wanted.every((pair) => Array.isArray(pair) && pair.length === 2))
    throw configError('bad-option', "EventStore.transact takes one key or more, as in { from: [Wallet, 'a'] }.");
  if (wanted.length > MAX_KEYS) {
    throw new StreamBusError(
      'EVENT_TOO_LARGE',
      `One call loads at most ${MAX_KEYS} keys. Nothing was stored; split it, or use a saga.`,
    );
  }
  const [first, ...others] = wanted.map(([aggregate]) => aggregateOf(aggregate));
  const stray = others.find(({ topic }) => topic !== first!.topic);
  if (!stray) return first!.topic;
  throw configError(
    'bad-wiring',
    `${first!.target.name} is in topic "${first!.topic}" and ${stray.target.name} in "${stray.topic}", and one append cannot span topics. Nothing was stored. Keep aggregates that share a rule in one topic, or use a saga.`,
  );
}

function storedEvent(event: Omit<StoredEvent, keyof EventTimes>): StoredEvent {
  return { ...event, recordedAt: recordedAtOf(event.id), occurredAt: occurredAtOf(event.id, event.meta) };
}
