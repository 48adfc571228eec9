import type { Log } from '../log/log.js';

export type KeyReader = Pick<Log, 'keyPage'>;

/** Keeps the latest snapshot of each key, by aggregate. */
export interface SnapshotStore {
  get(topic: string, aggregate: string, key: string): Promise<string | undefined>;
  set(topic: string, aggregate: string, key: string, snapshot: string): Promise<void>;
}
