import type { Logger } from 'pino';
import { StreamBusError } from '../errors.js';
import { type EncodedEvent, entryFields } from '../events/entry.js';
import type { KeyPage } from '../log/log.js';
import type { Receipt } from '../publishing/receipt.js';
import type { AggregateDefinition } from './aggregate.js';
import { Fold } from './fold.js';
import { assertNoForeign, foreignEntry, unbrokenHistory } from './history.js';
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

/** Loads the keys of one aggregate, from a snapshot where there is a sound one. */
export class AggregateLoader {
  private readonly snapshots: Snapshots | undefined;
  private readonly recent = new RecentHistories();

  constructor(
    private readonly aggregate: AggregateDefinition,
    private readonly parts: { reader: KeyReader; snapshots: SnapshotStore; foreign: ForeignEntries; logger: Logger },
  ) {
    if (aggregate.snapshotEvery) this.snapshots = new Snapshots(aggregate, parts.snapshots, parts.logger);
  }

  /** The state as this process last left it, without asking. */
  recall(key: string): Folded | undefined {
    const history = this.recent.take(key);
    const snapshot = history && this.snapshots?.open(key, history.snapshot);
    if (!history || (history.snapshot !== undefined && !snapshot)) return undefined;
    const fold = new Fold(this.aggregate, key, snapshot?.state, snapshot?.version);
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

  async load(key: string): Promise<Folded> {
    const { topic, target, snapshotEvery = Infinity } = this.aggregate;
    const { snapshot, page } = await this.begin(key);
    if (page.trimmed) {
      throw new StreamBusError(
        'HISTORY_TRIMMED',
        `Retention once removed events from topic "${topic}", so ${target.name} cannot know any key's whole history. Keep its events in another topic.`,
      );
    }
    if (page.foreign) throw foreignEntry(topic, key, page.foreign);
    if (page.unindexed > 0) await assertNoForeign(this.parts.foreign, topic, key, this.aggregate.events.keys());
    const fold = new Fold(this.aggregate, key, snapshot?.state, snapshot?.version);
    const read = boundedEntries();
    let id = snapshot?.id ?? '';
    for await (const entries of unbrokenHistory(this.parts.reader, { topic, key, from: fold.version + 1 }, page)) {
      for (const entry of entries) {
        fold.apply(entry.fields);
        read.add(entry.fields);
        id = entry.id;
      }
    }
    const { state, version } = fold;
    const due = version - (snapshot?.version ?? 0) >= snapshotEvery;
    const saved = due ? await this.snapshots?.save(key, { state, version, id, removed: page.removed }) : undefined;
    const entries = saved ? [] : read.all();
    return { state, version, history: entries && { snapshot: saved ?? snapshot?.stored, entries, version, id } };
  }

  private async begin(key: string): Promise<{ snapshot?: Snapshot & { stored: string }; page: KeyPage }> {
    const { topic } = this.aggregate;
    const snapshot = await this.snapshots?.find(key);
    if (snapshot) {
      // After a failover, a restore or a removal from outside, the snapshot may be of events that Redis no longer has.
      const page = await this.parts.reader.keyPage(topic, key, { from: snapshot.version });
      const [first] = page.entries;
      const intact = first?.fields && first.version === snapshot.version && first.id === snapshot.id;
      if (intact && page.removed === snapshot.removed) return { snapshot, page };
    }
    return { page: await this.parts.reader.keyPage(topic, key, { from: 1 }) };
  }
}
