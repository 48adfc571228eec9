import { hasCode } from '../../core/errors.js';
import type { AggregateDefinition } from '../../core/event-store/aggregate.js';
import { Fold } from '../../core/event-store/fold.js';
import { type Snapshot, Snapshots } from '../../core/event-store/snapshots/snapshots.js';
import { entryMark } from '../../core/event-store/snapshots/stored-snapshot.js';
import { EntryDecoder } from '../../core/events/decode.js';
import { readEnvelope } from '../../core/events/envelope.js';
import type { LogEntry } from '../../core/log/log.js';
import type { Topic } from '../../core/topic.js';
import type { BusEnv } from '../../redis/bus-env.js';
import { snapshotStoreOf } from '../../redis/event-store/snapshot-store.js';

const SAMPLE_SIZE = 100;

/** Compares a sample of an aggregate's stored snapshots with full folds, as the topic's history is read. */
export class SnapshotCheck {
  readonly wrongKeys: string[] = [];
  private readonly byKey = new Map<string, { snapshot: Snapshot; fold: Fold }>();

  private constructor(
    readonly aggregate: AggregateDefinition,
    private readonly snapshots: Snapshots,
  ) {}

  /** The sample leaves out snapshots that this build would not use. */
  static async begin(env: BusEnv, topic: Topic, aggregate: AggregateDefinition): Promise<SnapshotCheck> {
    const store = snapshotStoreOf(env);
    const snapshots = new Snapshots(aggregate, { store, personal: env.personal, logger: env.logger });
    const check = new SnapshotCheck(aggregate, snapshots);
    if (!snapshots.areOn) return check;
    const reading = { decoder: new EntryDecoder({}, aggregate.events), hasClass: () => true };
    for (const [key, stored] of await store.sample(topic, aggregate.target.name, SAMPLE_SIZE)) {
      const snapshot = await snapshots.openWithKeys(key, stored);
      if (snapshot) check.byKey.set(key, { snapshot, fold: new Fold(aggregate, reading, key) });
    }
    return check;
  }

  /** Takes a stream's next entry, and its fields with personal data opened. */
  take(entry: LogEntry, opened: readonly string[]): void {
    if (this.byKey.size === 0) return;
    const { key = '', version } = readEnvelope(entry.fields, {});
    const { snapshot, fold } = this.byKey.get(key) ?? {};
    if (!snapshot || !fold || version !== fold.version + 1) return;
    try {
      fold.apply(opened);
      if (version < snapshot.version) return;
      const isUsed = entryMark(entry) === snapshot.entry;
      if (isUsed && !this.snapshots.compare(snapshot, fold.state)) this.wrongKeys.push(key);
    } catch (error) {
      // An unreadable event is reported elsewhere. Any other error means that an @Apply method now throws.
      if (!hasCode(error, 'INVALID_EVENT', 'UNKNOWN_EVENT')) this.wrongKeys.push(key);
    }
    this.byKey.delete(key);
  }
}
