import type { EncodedEvent } from '../events/entry.js';
import type { Listing } from '../sagas/listing.js';

/** An event on its way into the archive. */
export interface NewEntry {
  event: EncodedEvent;
  /** Its key's place in `Commit.keys`, from 1, or 0 for none. */
  keyPlace: number;
  /** Its place among this commit's events of that key, from 1. */
  rank: number;
}

/** A business ID's or a token's record: `head`, the entry's ID and version, and `tail`. */
export interface NewToken {
  /** The entry's place in `Commit.entries`, from 1. */
  place: number;
  head: string;
  tail: string;
}

/** A token's record, and the key of its entry if the archive has that. */
export type KnownToken = [record: string, key: string | null];

/** Names a batch, so that the archive gives a resend the first answer and ignores one that comes after its successor. */
export interface BatchName {
  writer: string;
  sequence: number;
  /** By Redis's clock. */
  now: number;
}

/** What to store in one stream, if all that it assumes is so. */
export interface Commit extends BatchName {
  /** How many events the writer knows the archive to have had. */
  reached: number;
  entries: NewEntry[];
  keys: string[];
  /** By key: the version, and the last entry's ID or '' for none, that it must have. */
  versions: (number | undefined)[];
  lastIds: (string | undefined)[];
  /** Every token that the batch depends on, and by each what to write for it. */
  tokens: string[];
  records: (NewToken | undefined)[];
  /** Those of `tokens` that it takes to be stored. */
  known: Record<string, KnownToken>;
  /** It takes every entry of the stream to have a version. */
  allVersioned: boolean;
  /** The IDs of schedules that must still wait, and that are removed or marked as refused. */
  fired: string[];
  refused: string[];
  /** By ID: how a saga's instances are listed from now on. Those that have waited since before `expiredMs` no longer are. */
  instances: Map<string, Listing>;
  expiredMs: number;
}

/** What the archive has, where a commit assumed otherwise. */
export interface Facts {
  versions: number[];
  lastIds: string[];
  known: Record<string, KnownToken>;
  allVersioned: boolean;
}

export interface Committed {
  outcome: 'committed';
  /** The stream's last ID and number of events before. */
  after: string;
  before: number;
  /** The first entry's ID. The others count on from it. */
  ms: number;
  sequence: number;
  /** By key: its version before. */
  versions: number[];
}

/**
 * `'unready'`: the archive does not decide the stream yet, or has less than the writer has seen. `'stale'`: a later batch of
 * the writer has come first.
 */
export interface NotTaken {
  outcome: 'unready' | 'stale';
}

/** `'gone'`: one of the schedules no longer waits. */
export type CommitReply = Committed | ({ outcome: 'differs' } & Facts) | { outcome: 'gone' } | NotTaken;
