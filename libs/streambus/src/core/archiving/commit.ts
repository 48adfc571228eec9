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

/** Identifies a batch, so that the archive answers a resend as before, and ignores one that arrives after the next. */
export interface BatchName {
  writer: string;
  sequence: number;
  /** By Redis's clock. */
  now: number;
}

/** What to store in one stream, provided that all the assumptions in it hold. */
export interface Commit extends BatchName {
  /** How many events the archive has had, as far as the writer knows. */
  reached: number;
  entries: NewEntry[];
  keys: string[];
  /** By key: the version that the key must be at, and (`lastIds`) its required last entry ID, or '' for none. */
  versions: (number | undefined)[];
  lastIds: (string | undefined)[];
  /** Every token that the batch depends on, and (`records`) what to write for each. */
  tokens: string[];
  records: (NewToken | undefined)[];
  /** The `tokens` that the commit assumes are already stored. */
  known: Record<string, KnownToken>;
  /** The commit assumes that every entry of the stream has a version. */
  allVersioned: boolean;
  /** The IDs of schedules that must still wait, and that are removed or marked as refused. */
  fired: string[];
  refused: string[];
  /** By instance ID: the new listing of a saga's instances. IDs waiting since before `expiredMs` are unlisted. */
  instances: Map<string, Listing>;
  expiredMs: number;
}

/** The archive's actual state, returned when a commit's assumptions were wrong. */
export interface Facts {
  versions: number[];
  lastIds: string[];
  known: Record<string, KnownToken>;
  allVersioned: boolean;
}

export interface Committed {
  outcome: 'committed';
  /** The stream's last ID and (`before`) its number of events, before this commit. */
  after: string;
  before: number;
  /** The first entry's ID is `<ms>-<sequence>`. Each further entry adds 1 to the sequence. */
  ms: number;
  sequence: number;
  /** By key: its version before this commit. */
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
