import type { KeyPage, KeyPagesQuery, Log } from '../log/log.js';
import type { StoredCommand } from '../publishing/command.js';
import type { Topic } from '../topic.js';

export type KeyReader = Pick<Log, 'keyPage'>;

/** The first pages of several keys, read atomically, with the command's record if the topic had one. */
export interface Moment {
  pages: KeyPage[];
  command: StoredCommand | undefined;
}

export interface MomentReader extends KeyReader {
  /** Fails with `INVALID_CONFIG` for several keys of a topic with partitions. */
  moment(topic: string, query: KeyPagesQuery): Promise<Moment>;
}

/** Asks other commands to leave some keys alone, for a command that keeps losing to them. */
export interface Claim {
  name: string;
  keys: readonly string[];
}

/** The claims of all processes. They only make commands fair, so losing them changes no result. */
export interface ClaimStore {
  /** Makes or renews a claim for `forMs`; 0 ends the claim. Returns the topic's claims, oldest first. */
  exchange(topic: string, own?: Claim & { forMs: number }): Promise<Claim[]>;
}

/** Finds the entries that other programs wrote for a key. They have no version, so a key's history lacks them. */
export interface ForeignEntries {
  /** The ID of one such entry with a type in `types`. Default: any type that this process knows. */
  find(topic: string, key: string, types?: Iterable<string>): Promise<string | undefined>;
}

/** Keeps the latest snapshot of each key, by aggregate. */
export interface SnapshotStore {
  get(topic: string, aggregate: string, key: string): Promise<string | undefined>;
  set(topic: string, aggregate: string, key: string, snapshot: string): Promise<void>;
  /** Up to `count` randomly chosen snapshots, by key. */
  sample(topic: Topic, aggregate: string, count: number): Promise<Map<string, string>>;
}
