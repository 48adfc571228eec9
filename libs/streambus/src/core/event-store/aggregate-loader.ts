import type { Logger } from 'pino';
import { StreamBusError } from '../errors.js';
import { EntryDecoder } from '../events/decode.js';
import { type EncodedEvent, entryFields } from '../events/entry.js';
import { byEveryName, definitionsOfTopic, type EventDefinition } from '../events/event-type.js';
import { isSealed } from '../events/personal-fields.js';
import type { KeyPage } from '../log/log.js';
import { type PersonalData, sealedEntry } from '../personal/personal-data.js';
import type { SubjectKey } from '../personal/ports.js';
import type { Receipt } from '../publishing/receipt.js';
import type { AggregateDefinition } from './aggregate.js';
import { Fold } from './fold.js';
import { assertNoForeign, foreignEntry, type HistoryEnd, unbrokenHistory, type WholeEntry } from './history.js';
import type { ForeignEntries, KeyReader, SnapshotStore } from './ports.js';
import { boundedEntries, type History, recentHistories } from './recent-histories.js';
import { memoryStore, type Snapshot, Snapshots } from './snapshots/snapshots.js';
import { entryMark, type Position } from './snapshots/stored-snapshot.js';
import { Twin } from './snapshots/twin.js';

/** An aggregate's state, and the version of its key: 0 if the key has no events. */
export interface Loaded<State> {
  /** A new instance, which no other caller shares. */
  state: State;
  /** How many of the key's events the state reflects. Pass it as `expectedVersion` to append on top of this state. */
  version: number;
}

/** A loaded state with the ID of its last entry, and the history it was built from if that can be cached. */
export type Folded = Loaded<object> & { id: string; history: History | undefined };

/** A starting point for a load. It is valid only if the key's entry at `version` is unchanged. */
export interface Base extends Position {
  snapshot: Snapshot | undefined;
  /** The fields of each entry after the snapshot. */
  entries: History['entries'];
}

export interface LoaderParts {
  reader: KeyReader;
  /** Without it, no snapshots are taken, not even in memory. */
  snapshots?: SnapshotStore;
  foreign: ForeignEntries;
  personal?: PersonalData;
  logger: Logger;
}

/** Loads the keys of one aggregate, starting from a snapshot when there is a valid one. */
export class AggregateLoader {
  readonly decoder: EntryDecoder;
  private readonly snapshots: Snapshots | undefined;
  private known = new Map<string, EventDefinition>();
  private readonly recent = recentHistories();

  constructor(
    private readonly aggregate: AggregateDefinition,
    private readonly parts: LoaderParts,
  ) {
    this.decoder = new EntryDecoder({}, aggregate.events);
    if (!aggregate.snapshotEvery || !parts.snapshots) return;
    // Without a `version` option, another process might apply events differently, so snapshots stay in memory.
    const store = aggregate.version === undefined ? memoryStore() : parts.snapshots;
    this.snapshots = new Snapshots(aggregate, { ...parts, store });
  }

  /** Whether any loaded class has this type. An unknown type is unsafe to skip: it may be a renamed, applied type. */
  hasClass(type: string): boolean {
    if (!this.known.has(type)) this.known = byEveryName(definitionsOfTopic(this.aggregate.topic).values());
    return this.known.has(type);
  }

  remembers(key: string): boolean {
    return this.recent.has(key);
  }

  /** The state as this process last left it, without reading Redis. It may be out of date. */
  recall(key: string): Folded | undefined {
    const history = this.recent.get(key);
    // A second caller gets nothing, since only one of the two could append on top of this state.
    this.recent.delete(key);
    if (!history) return undefined;
    const snapshot = history.snapshot === undefined ? undefined : this.snapshots?.open(key, history.snapshot);
    const fold = history.snapshot === undefined ? this.newFold(key) : this.foldFrom(key, snapshot);
    if (!fold) return undefined;
    for (const fields of history.entries) fold.apply(fields, false);
    return { state: fold.state, version: fold.version, id: history.id, history };
  }

  /** Caches `history` plus the events, if any, that were appended right after it. */
  remember(key: string, history: History, events: readonly EncodedEvent[], receipts: readonly Receipt[]): void {
    const added = events.map(({ type, data, meta }, place) =>
      entryFields(type, data, key, String(receipts[place]!.version), meta || undefined),
    );
    const entries = [...history.entries, ...added];
    // Drop the cached history, so that the next load takes the snapshot that is due or decrypts the personal data.
    if (
      entries.length >= (this.aggregate.snapshotEvery ?? Infinity) ||
      added.some((fields) => sealedEntry(fields, this.decoder))
    )
      return void this.recent.delete(key);
    this.recent.set(key, {
      ...history,
      entries,
      version: history.version + added.length,
      id: receipts.at(-1)?.id ?? history.id,
    });
  }

  async load(key: string, end: HistoryEnd = {}): Promise<Folded> {
    const stored = end.asOf === undefined ? await this.snapshotBase(key) : undefined;
    const base = stored && stored.version <= (end.toVersion ?? Infinity) ? stored : undefined;
    const first = await this.parts.reader.keyPage(this.aggregate.topic, key, { from: base?.version ?? 1 });
    return this.foldPages(key, base, first, end);
  }

  /** What this process remembers of the key, or else its snapshot. */
  async baseOf(key: string): Promise<Base | undefined> {
    const history = this.recent.get(key);
    if (!history?.version) return this.snapshotBase(key);
    const snapshot = history.snapshot === undefined ? undefined : this.snapshots?.open(key, history.snapshot);
    if (history.snapshot !== undefined && !snapshot) return undefined;
    const fields = history.entries.at(-1);
    return { ...history, snapshot, entry: fields ? entryMark({ id: history.id, fields }) : snapshot!.entry };
  }

  /** The state at `first.version`. The page `first` begins at the base's last event, or at version 1 without a base. */
  async foldPages(key: string, offered: Base | undefined, first: KeyPage, given: HistoryEnd = {}): Promise<Folded> {
    const { topic, snapshotEvery = Infinity } = this.aggregate;
    const end = { ...given, toVersion: Math.min(given.toVersion ?? Infinity, first.version) };
    const found = offered && isIntact(offered, first) ? offered : undefined;
    const resumed = found && (found.snapshot ? this.foldFrom(key, found.snapshot) : this.newFold(key));
    const { snapshot, entries: known = [] } = resumed ? found : {};
    const page = offered && !resumed ? await this.parts.reader.keyPage(topic, key, { from: 1 }) : first;
    const fold = resumed ?? this.newFold(key);
    const endsAtLast = end.asOf === undefined && end.toVersion >= page.version;
    const due = this.snapshots?.areOn && endsAtLast && page.version - fold.version >= snapshotEvery;
    const twin = due ? new Twin(this.foldFrom(key, snapshot) ?? this.newFold(key)) : undefined;
    const read = boundedEntries();
    let isPersonal = (snapshot?.keys.length ?? 0) > 0;
    const take = (stored: readonly string[], opened?: readonly string[]) => {
      isPersonal ||= opened !== undefined && opened !== stored;
      // Cached entries come without `opened`; they have been validated already.
      fold.apply(opened ?? stored, opened !== undefined);
      twin?.apply(opened ?? stored);
      read.add(stored);
    };
    for (const fields of known) take(fields);

    const keys = new Map(snapshot?.keys.map((used) => [used.id, used]));
    let last = resumed && page.entries[0];
    for await (const [entries, opened] of this.pages(key, { ...end, from: fold.version + 1 }, page, keys)) {
      for (const [place, entry] of entries.entries()) {
        take(entry.fields, opened[place]);
        last = entry;
        // The snapshot was unusable because its classes were unknown. Comparing it with the state identifies them.
        if (entry.version === found?.snapshot?.version) this.snapshots?.compare(found.snapshot, fold.state);
      }
    }
    const { state, version } = fold;
    // A state built with its personal fields omitted differs from other processes' states, so it is not saved.
    const isWhole = !isPersonal || keys.size > 0;
    const at = twin && isWhole && { version, entry: entryMark(last!), removed: page.removed };
    const saved = at ? await this.snapshots?.save(key, at, [...keys.values()], state, twin) : undefined;
    // A subject may have been erased during a long load; if so, load again.
    if (keys.size > 0 && !(await this.parts.personal!.areCurrent([...keys.values()]))) return this.load(key, end);
    // Cached entries are applied again without the key store, so entries with personal data are not cached.
    const entries = isPersonal ? undefined : saved ? [] : read.all();
    const id = last?.id ?? '';
    const history = entries && { snapshot: saved ?? snapshot?.stored, entries, version, id, removed: page.removed };
    return { state, version, id, history };
  }

  /** The key's entries in pages. Each page comes with a copy of its fields in which personal data is decrypted. */
  private async *pages(
    key: string,
    range: HistoryEnd & { from: number },
    first: KeyPage,
    usedKeys: Map<string, SubjectKey>,
  ): AsyncGenerator<[entries: WholeEntry[], opened: string[][]]> {
    const { topic, target, events } = this.aggregate;
    const { reader, foreign, personal } = this.parts;
    if (first.trimmed) {
      throw new StreamBusError(
        'HISTORY_TRIMMED',
        `Retention once removed events from topic "${topic}", so ${target.name} cannot know any key's whole history. Keep its events in another topic.`,
      );
    }
    if (first.foreign) throw foreignEntry(topic, key, first.foreign);
    if (first.unindexed > 0) await assertNoForeign(foreign, topic, key, events.keys());
    for await (const entries of unbrokenHistory(reader, { topic, key, ...range }, first)) {
      const stored = entries.map(({ fields }) => fields);
      yield [entries, personal && stored.some(isSealed) ? await personal.open(stored, this.decoder, usedKeys) : stored];
    }
  }

  private async snapshotBase(key: string): Promise<Base | undefined> {
    const snapshot = await this.snapshots?.find(key);
    return snapshot && { ...snapshot, snapshot, entries: [] };
  }

  private newFold(key: string): Fold {
    return new Fold(this.aggregate, this, key);
  }

  private foldFrom(key: string, snapshot: Snapshot | undefined): Fold | undefined {
    const state = snapshot && this.snapshots?.stateOf(snapshot);
    return state && new Fold(this.aggregate, this, key, state, snapshot.version);
  }
}

/** After a failover, a restore or an outside deletion, a base may rest on events that Redis no longer has. */
function isIntact(base: Base, { entries: [first], removed }: KeyPage): boolean {
  return first?.version === base.version && entryMark(first) === base.entry && removed === base.removed;
}
