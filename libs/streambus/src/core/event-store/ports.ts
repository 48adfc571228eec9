import type { Log } from '../log/log.js';
import type { Topic } from '../topic.js';

export type KeyReader = Pick<Log, 'keyPage'>;

/** Finds the entries that other programs wrote for a key. They have no version, so a key's history lacks them. */
export interface ForeignEntries {
  /** The ID of one, of any of these types, or without them of any type that this process knows. */
  find(topic: string, key: string, types?: Iterable<string>): Promise<string | undefined>;
}

/** Keeps the latest snapshot of each key, by aggregate. */
export interface SnapshotStore {
  get(topic: string, aggregate: string, key: string): Promise<string | undefined>;
  set(topic: string, aggregate: string, key: string, snapshot: string): Promise<void>;
  /** Up to `count` of them by key, chosen at random. */
  sample(topic: Topic, aggregate: string, count: number): Promise<Map<string, string>>;
}
