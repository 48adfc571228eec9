import { concatMap, defer, type Observable, startWith, Subject } from 'rxjs';
import { asRepeats, differs } from '../core/publishing/repeats.js';
import { systemClock } from '../core/time/clock.js';
import { EventStore } from '../core/event-store/event-store.js';
import type { Moment, MomentReader } from '../core/event-store/ports.js';
import { dedupField, type EncodedEvent, entryFields } from '../core/events/entry.js';
import { plainData } from '../core/events/personal-fields.js';
import type { KeyPage, KeyPageOptions, KeyPagesQuery } from '../core/log/log.js';
import { EventPublisher } from '../core/publishing/event-publisher.js';
import type { AppendConditions, EventSink } from '../core/publishing/ports.js';
import type { Receipt } from '../core/publishing/receipt.js';
import type { StoredCommand } from '../core/publishing/command.js';
import type { StreamBusError } from '../core/errors.js';
import { PartlyRefused, partitionsError, type Refusal, refusalError } from '../core/publishing/refusal.js';
import { EntryDecoder } from '../core/events/decode.js';
import { type Observation, type Observed, observedOf, type Observers, startsOf } from '../core/observing/observe.js';
import { compareIds, timeOfId, ZERO_ID } from '../core/log/stream-id.js';
import { type OfflineEnv, offlineEnv } from './offline-env.js';
import { LiveFeeds } from '../core/observing/live-feeds.js';
import { SparseLog } from '../core/reporting/sparse-log.js';
import { recordedReader } from './recorded-reader.js';
import { Remembered } from './test-clock.js';

export interface Recorded {
  readonly encoded: EncodedEvent;
  readonly receipt: Receipt;
  /** As a stream entry would have them. */
  readonly fields: string[];
}

/** What was published, in one list. It has one partition. */
export class Recording implements EventSink, MomentReader, Observers {
  readonly entries: Recorded[] = [];
  readonly added = new Subject<void>();
  readonly publisher: EventPublisher;
  readonly feeds: LiveFeeds;
  /** By the names that `businessNameOf` and `uniqueNameOf` give. */
  private readonly firsts: Remembered<Recorded>;
  private readonly commands: Remembered<StoredCommand>;
  /** Set while a call's events are compared with their first publish. Later calls wait, so that they keep their order. */
  private comparing: Promise<void> | undefined;
  private readonly histories = new Map<string, Recorded[]>();

  constructor(readonly env: OfflineEnv = offlineEnv()) {
    this.firsts = new Remembered(env.clock);
    this.commands = new Remembered(env.clock);
    this.publisher = new EventPublisher({ ...env, probes: [] });
    const [reader, faults] = [recordedReader(this.entries, this.added), new SparseLog(env.logger, systemClock)];
    this.feeds = new LiveFeeds({ reader, faults, personal: env.personal, clock: systemClock });
  }

  async append(events: readonly EncodedEvent[], conditions: AppendConditions = {}): Promise<Receipt[]> {
    if (events.length === 0) return [];
    while (this.comparing) await this.comparing;
    if (events.some(({ topic }) => topic !== events[0]!.topic) || conditions.reportsStored)
      return this.appendByTopic(events, conditions);
    const refusal = this.refusalOf(events, conditions);
    if (refusal) {
      const firsts = events.map((event) => this.firsts.get(businessNameOf(event)));
      const entries = firsts.map((first) => first && (async () => first.fields));
      if (refusal.reason === 'changed' && firsts[refusal.event]) {
        let release!: () => void;
        this.comparing = new Promise((resolve) => (release = resolve));
        let repeats: EncodedEvent[] | undefined;
        try {
          repeats = await asRepeats(events, entries, this.env.personal);
        } finally {
          this.comparing = undefined;
          release();
        }
        if (repeats) return this.append(repeats, conditions);
      }
      throw refusalError(refusal, { events, ...conditions }, { name: events[0]!.topic });
    }
    const receipts = events.map((event) => {
      const first = this.firstOf(event);
      return { ...(first ?? this.add(event)).receipt, duplicate: first !== undefined };
    });
    const [{ command }, { topic, duplicate }] = [conditions, receipts[0]!];
    if (command && !duplicate) {
      const stored = { check: command.check, events: receipts.map(({ id, version }) => ({ id, version: version! })) };
      this.commands.set(`${topic} ${command.id}`, stored, this.env.topicOf(topic).dedupMs);
    }
    this.added.next();
    return receipts;
  }

  async moment(topic: string, { keys, commandId }: KeyPagesQuery): Promise<Moment> {
    const refusal = partitionsError(this.env.topicOf(topic), keys);
    if (refusal) throw refusal;
    const command = this.commands.get(commandId && `${topic} ${commandId}`);
    return { pages: await Promise.all(keys.map(({ key, from }) => this.keyPage(topic, key, { from }))), command };
  }

  async keyPage(topic: string, key: string, { from, order }: KeyPageOptions = {}): Promise<KeyPage> {
    const history = this.historyOf({ topic, key });
    const chosen = order === 'newest-first' ? history.slice(0, from).toReversed() : history.slice((from ?? 1) - 1);
    const entries = chosen.map(({ receipt, fields }) => ({ version: receipt.version!, id: receipt.id, fields }));
    return {
      partition: 0,
      version: history.length,
      entries,
      next: undefined,
      trimmed: false,
      unindexed: 0,
      removed: 0,
    };
  }

  /** An event's fields, as a reader gets them. */
  opened(encoded: EncodedEvent): readonly string[] {
    return this.env.personal.openNow(toFields(encoded))!;
  }

  /** Gives each event as it is recorded. */
  observe({ topic, definitions, from, onInvalid }: Observation): Observable<Observed> {
    const { entries, added, env } = this;
    const decoder = new EntryDecoder({}, definitions);
    return defer(() => {
      const start = startsOf(from, { name: topic, partitions: 1 })[0]!;
      const after = start === 'now' || start === 'oldest' ? ZERO_ID : start;
      let next = start === 'now' ? entries.length : 0;
      // It reads on to the end, so it also gives what its own subscriber publishes meanwhile.
      function* unread(): Generator<Observed> {
        while (next < entries.length) {
          const { receipt, fields } = entries[next++]!;
          if (receipt.topic !== topic || compareIds(receipt.id, after) <= 0) continue;
          const decoded = decoder.decode(env.personal.openNow(fields)!);
          const observed = observedOf(decoded, { ...receipt, stream: topic }, { onInvalid }, env.logger);
          if (observed) yield observed;
        }
      }
      return added.pipe(startWith(undefined), concatMap(unread));
    });
  }

  /** Each topic takes its share or refuses it, as each stream does. */
  private async appendByTopic(
    events: readonly EncodedEvent[],
    { reportsStored }: AppendConditions,
  ): Promise<Receipt[]> {
    const receipts: Receipt[] = [];
    const shares = Array.from(new Set(events.map(({ topic }) => topic)), async (topic) => {
      const places = [...events.keys()].filter((place) => events[place]!.topic === topic);
      for (const [at, receipt] of (await this.append(places.map((place) => events[place]!))).entries())
        receipts[places[at]!] = receipt;
    });
    const error = (await Promise.allSettled(shares)).find((share) => share.status === 'rejected')?.reason as
      StreamBusError | undefined;
    if (!error) return receipts;
    throw reportsStored ? new PartlyRefused(error, new Set(receipts.flatMap((_, place) => place))) : error;
  }

  private refusalOf(events: readonly EncodedEvent[], { expected, command }: AppendConditions): Refusal | undefined {
    const { topic } = events[0]!;
    if (command && this.commands.get(`${topic} ${command.id}`)) return { reason: 'repeated' };
    const inCall = new Map<string, EncodedEvent>();
    for (const [place, event] of events.entries()) {
      const name = businessNameOf(event);
      if (name === undefined || this.firsts.get(uniqueNameOf(event))) continue;
      const earlier = this.firsts.get(name)?.encoded ?? inCall.get(name);
      if (earlier && earlier.key !== event.key) return { reason: 'other-key', event: place };
      if (earlier && differs(earlier.digest, event.digest) && !event.ignoreChanges)
        return { reason: 'changed', event: place };
      if (earlier && !this.firsts.get(name) && expected !== undefined) return { reason: 'partly-duplicate' };
      inCall.set(name, event);
    }
    const duplicates = events.filter((event) => this.firstOf(event)).length;
    if (expected === undefined || duplicates === events.length) return undefined;
    if (duplicates > 0) return { reason: 'partly-duplicate' };
    for (const [expectation, { key, version }] of expected.entries()) {
      const actual = this.historyOf({ topic, key }).length;
      if (actual !== version) return { reason: 'version', expectation, actual };
    }
    return undefined;
  }

  private firstOf(event: EncodedEvent): Recorded | undefined {
    return this.firsts.get(uniqueNameOf(event)) ?? this.firsts.get(businessNameOf(event));
  }

  private add(encoded: EncodedEvent): Recorded {
    const history = encoded.key === undefined ? undefined : this.historyOf(encoded);
    const version = history && history.length + 1;
    const place = { id: this.nextId(), topic: encoded.topic, partition: 0 };
    const receipt = { ...place, ...(version && { version }), duplicate: false };
    const recorded = { encoded, receipt, fields: toFields(encoded, version) };
    this.entries.push(recorded);
    history?.push(recorded);
    this.firsts.set(uniqueNameOf(encoded), recorded, encoded.once?.forMs ?? 0);
    this.firsts.set(businessNameOf(encoded), recorded, this.env.topicOf(encoded.topic).dedupMs);
    return recorded;
  }

  private nextId(): string {
    const lastMs = timeOfId(this.entries.at(-1)?.receipt.id ?? ZERO_ID);
    return `${Math.max(lastMs, this.env.clock.now())}-${this.entries.length}`;
  }

  private historyOf({ topic, key }: Pick<EncodedEvent, 'topic' | 'key'>): Recorded[] {
    const name = `${topic}/${key}`;
    if (!this.histories.has(name)) this.histories.set(name, []);
    return this.histories.get(name)!;
  }
}

/** The real event store on a recording. It keeps no snapshots, so every load folds the whole history. */
export function eventStoreOn(recording: Recording): EventStore {
  const { logger, personal } = recording.env;
  return new EventStore({
    publisher: recording.publisher,
    personal,
    sink: recording,
    reader: recording,
    foreign: { find: async () => undefined },
    async protect() {},
    logger,
    clock: systemClock,
  });
}

export function toFields(encoded: EncodedEvent, version?: number): string[] {
  const { type, key, meta } = encoded;
  return entryFields(type, plainData(encoded), key, version?.toString(), meta || undefined);
}

export function uniqueNameOf({ topic, once }: EncodedEvent): string | undefined {
  return once && `unique ${topic} ${once.token}`;
}

function businessNameOf({ topic, type, aliases = [], businessId }: EncodedEvent): string | undefined {
  return businessId === undefined
    ? undefined
    : `business ${topic} ${dedupField([type, ...aliases].toSorted()[0]!, businessId)}`;
}
