import type { Logger } from 'pino';
import { StreamBusError } from '../errors.js';
import type { KeyPage } from '../log/log.js';
import type { AggregateDefinition } from './aggregate.js';
import { Fold } from './fold.js';
import { assertNoForeign, foreignEntry, unbrokenHistory } from './history.js';
import type { ForeignEntries, KeyReader, SnapshotStore } from './ports.js';
import { type Snapshot, Snapshots } from './snapshots.js';

/** An aggregate's state, and the version of its key: 0 if the key has no events. */
export interface Loaded<State> {
  /** A new instance, which no other caller shares. */
  state: State;
  /** Pass it as `expectedVersion` to append on top of this state. */
  version: number;
}

/** Loads the keys of one aggregate, from a snapshot where there is a sound one. */
export class AggregateLoader {
  private readonly snapshots: Snapshots | undefined;

  constructor(
    private readonly aggregate: AggregateDefinition,
    private readonly parts: { reader: KeyReader; snapshots: SnapshotStore; foreign: ForeignEntries; logger: Logger },
  ) {
    if (aggregate.snapshotEvery) this.snapshots = new Snapshots(aggregate, parts.snapshots, parts.logger);
  }

  async load(key: string): Promise<Loaded<object>> {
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
    let id = '';
    for await (const entries of unbrokenHistory(this.parts.reader, { topic, key, from: fold.version + 1 }, page)) {
      for (const entry of entries) {
        fold.apply(entry.fields);
        id = entry.id;
      }
    }
    const { state, version } = fold;
    if (version - (snapshot?.version ?? 0) >= snapshotEvery)
      await this.snapshots?.save(key, { state, version, id, removed: page.removed });
    return { state, version };
  }

  private async begin(key: string): Promise<{ snapshot?: Snapshot; page: KeyPage }> {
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
