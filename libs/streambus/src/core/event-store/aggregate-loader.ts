import type { Logger } from 'pino';
import { StreamBusError } from '../errors.js';
import { EntryDecoder } from '../events/decode.js';
import { type EncodedEvent, entryFields } from '../events/entry.js';
import { byEveryName, definitionsOfTopic } from '../events/event-type.js';
import type { KeyPage } from '../log/log.js';
import type { PersonalData } from '../personal/personal-data.js';
import type { Receipt } from '../publishing/receipt.js';
import type { AggregateDefinition } from './aggregate.js';
import { Fold } from './fold.js';
import { assertNoForeign, foreignEntry, type HistoryEnd, unbrokenHistory } from './history.js';
import type { ForeignEntries, KeyReader, SnapshotStore } from './ports.js';
import { boundedEntries, type History, RecentHistories } from './recent-histories.js';
import { type Snapshot, Snapshots } from './snapshots.js';

/** An aggregate's state, and the version of its key: 0 if the key has no events. */
export interface Loaded<State> {
  /** A new instance, which no other caller shares. */
  state: State;
  /** Pass it as `expectedVersion` to append on top of this state. */
  version: number;
}

/** With what it was built from, unless that is long. */
export type Folded = Loaded<object> & { history: History | undefined };

const MAX_PASSED_TYPES = 1_000;

/** Loads the keys of one aggregate, from a snapshot where there is a sound one. */
export class AggregateLoader {
  readonly decoder: EntryDecoder;
  private readonly snapshots: Snapshots | undefined;
  private readonly passed = new Set<string>();
  private readonly recent = new RecentHistories();

  constructor(
    private readonly aggregate: AggregateDefinition,
    private readonly parts: {
      reader: KeyReader;
      snapshots: SnapshotStore;
      foreign: ForeignEntries;
      personal?: PersonalData;
      logger: Logger;
    },
  ) {
    this.decoder = new EntryDecoder({}, aggregate.events);
    if (!aggregate.snapshotEvery) return;
    const obstacle = this.decoder.readsPersonal
      ? 'they would keep personal data past an erasure'
      : [...aggregate.events.values()].some(({ validate }) => validate) &&
        'a change to a "validate" schema could not be seen';
    if (obstacle)
      parts.logger.warn({ aggregate: aggregate.target.name }, `Snapshots are off for this aggregate: ${obstacle}`);
    else this.snapshots = new Snapshots(aggregate, parts.snapshots, parts.logger);
  }

  /** Warns once of a stored type of which this process has no class at all, as after a rename. */
  onPassed(type: string): void {
    const { topic, target } = this.aggregate;
    if (this.passed.has(type) || this.passed.size >= MAX_PASSED_TYPES) return;
    this.passed.add(type);
    if (byEveryName(definitionsOfTopic(topic).values()).has(type)) return;
    this.parts.logger.warn(
      { aggregate: target.name, topic, type },
      'An aggregate has passed over a stored type for which no class is loaded. If it was renamed, list it in "formerly"',
    );
  }

  /** The state as this process last left it, without asking. */
  recall(key: string): Folded | undefined {
    const history = this.recent.take(key);
    const snapshot = history && this.snapshots?.open(key, history.snapshot);
    if (!history || (history.snapshot !== undefined && !snapshot)) return undefined;
    const fold = new Fold(this.aggregate, this, key, snapshot?.state, snapshot?.version);
    for (const fields of history.entries) fold.apply(fields);
    return { state: fold.state, version: fold.version, history };
  }

  /** Notes that these events were appended right after a history. */
  remember(key: string, history: History, events: readonly EncodedEvent[], receipts: readonly Receipt[]): void {
    if (receipts.some(({ duplicate }) => duplicate)) return;
    const added = events.map(({ type, data, meta }, place) =>
      entryFields(type, data, key, String(receipts[place]!.version), meta || undefined),
    );
    const entries = [...history.entries, ...added];
    // The next load takes the snapshot that is due.
    if (entries.length >= (this.aggregate.snapshotEvery ?? Infinity)) return;
    this.recent.keep(key, {
      ...history,
      entries,
      version: history.version + added.length,
      id: receipts.at(-1)?.id ?? history.id,
    });
  }

  async load(key: string, end: HistoryEnd = {}): Promise<Folded> {
    const { topic, target, snapshotEvery = Infinity } = this.aggregate;
    const { reader, personal } = this.parts;
    const { snapshot, page } = await this.begin(key, end);
    if (page.trimmed) {
      throw new StreamBusError(
        'HISTORY_TRIMMED',
        `Retention once removed events from topic "${topic}", so ${target.name} cannot know any key's whole history. Keep its events in another topic.`,
      );
    }
    if (page.foreign) throw foreignEntry(topic, key, page.foreign);
    if (page.unindexed > 0) await assertNoForeign(this.parts.foreign, topic, key, this.aggregate.events.keys());
    const fold = new Fold(this.aggregate, this, key, snapshot?.state, snapshot?.version);
    const read = boundedEntries();
    let id = snapshot?.id ?? '';
    for await (const entries of unbrokenHistory(reader, { topic, key, from: fold.version + 1, ...end }, page)) {
      const opened = this.decoder.readsPersonal
        ? await personal?.open(
            entries.map(({ fields }) => fields),
            this.decoder,
          )
        : undefined;
      for (const [place, entry] of entries.entries()) {
        fold.apply(opened?.[place] ?? entry.fields);
        read.add(entry.fields);
        id = entry.id;
      }
    }
    const { state, version } = fold;
    const due = version === page.version && version - (snapshot?.version ?? 0) >= snapshotEvery;
    const saved = due ? await this.snapshots?.save(key, { state, version, id, removed: page.removed }) : undefined;
    // What is remembered is folded again without the key store.
    const entries = this.decoder.readsPersonal ? undefined : saved ? [] : read.all();
    return { state, version, history: entries && { snapshot: saved ?? snapshot?.stored, entries, version, id } };
  }

  private async begin(
    key: string,
    { toVersion = Infinity, asOf }: HistoryEnd,
  ): Promise<{ snapshot?: Snapshot & { stored: string }; page: KeyPage }> {
    const { topic } = this.aggregate;
    const snapshot = asOf === undefined ? await this.snapshots?.find(key) : undefined;
    if (snapshot && snapshot.version <= toVersion) {
      // After a failover, a restore or a removal from outside, the snapshot may be of events that Redis no longer has.
      const page = await this.parts.reader.keyPage(topic, key, { from: snapshot.version });
      const [first] = page.entries;
      const intact = first?.fields && first.version === snapshot.version && first.id === snapshot.id;
      if (intact && page.removed === snapshot.removed) return { snapshot, page };
    }
    return { page: await this.parts.reader.keyPage(topic, key, { from: 1 }) };
  }
}
