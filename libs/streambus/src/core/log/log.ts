import { MAX_ID, previousId, ZERO_ID } from './stream-id.js';
import type { Topic } from '../topic.js';
import type { Extent } from './extent.js';
import type { Interval } from './intervals.js';

/** The history of a namespace's topics. Every reader goes through it, except a group's fetch. */
export interface Log {
  /** A topic's streams, by partition. It records a topic that is new. */
  streams(topic: string): Promise<StreamRef[]>;
  extent(stream: StreamRef): Promise<Extent>;
  /** Entries in order, with the extent at the same moment, which shows whether earlier entries are missing. */
  page(stream: StreamRef, query: LogQuery): Promise<Page>;
  /** An entry's fields. Undefined if there is no such entry, or no longer. */
  entry(stream: StreamRef, id: string): Promise<string[] | undefined>;
  /**
   * One key's entries, at a cost that does not depend on the topic's size. Fails with `NOT_FOUND` for a topic that is
   * neither recorded nor named by an event class of this process.
   */
  keyPage(topic: string, key: string, options?: KeyPageOptions): Promise<KeyPage>;
  /**
   * Resolves once these streams have all that their archive has. A Redis that has gone back to an old file looks just
   * like one that is up to date, so call this before a stream's end is taken for the present.
   */
  align(streams: readonly StreamRef[]): Promise<void>;
  /** Streams of one shard can be watched over one connection, and become unreachable together. */
  shardOf(stream: StreamRef): Promise<string>;
  watch(): Watch;
}

/** One partition of a topic. */
export interface StreamRef {
  /** `orders`, or `orders:3` with several partitions. */
  readonly name: string;
  readonly topic: Topic;
  readonly partition: number;
}

export interface PageSize {
  count: number;
  /** A page ends with the entry that takes it past this size. */
  bytes: number;
}

/** The entries after the ID `after`, up to and including `to`. */
export interface LogQuery extends PageSize {
  after: string;
  to: string;
  /** An ID that the caller knows the stream to have had. If Redis has gone back to before it, an archived stream is restored first. */
  reaches?: string | undefined;
}

export interface LogEntry {
  id: string;
  fields: string[];
}

export interface Page {
  entries: LogEntry[];
  /** No entry followed within the range. */
  ended: boolean;
  extent: Extent;
}

/** Waits for entries, for one caller at a time. */
export interface Watch {
  /**
   * Resolves to the streams that may have entries after their position. After a few idle seconds it resolves to all the
   * streams, and once `signal` aborts, to none.
   */
  wait<Watched extends { stream: StreamRef; position: string }>(
    watched: readonly Watched[],
    signal: AbortSignal,
  ): Promise<readonly Watched[]>;
  close(): void;
}

/** One of a key's events, as stored. */
export interface KeyEntry {
  version: number;
  id: string;
  /** Undefined if the entry was removed from outside the bus. */
  fields: string[] | undefined;
}

export const KEY_PAGE_ENTRIES = 250;

export interface KeyPageOptions {
  /** The version to begin at. Default: the oldest that retention has left, or the newest. */
  from?: number;
  /** Default `'oldest-first'`. */
  order?: 'oldest-first' | 'newest-first';
  /** At most this many, up to 250 (the default). Large entries make a page shorter. */
  limit?: number;
}

/** Asks for pages of several keys of one stream, and the record of a command, all as of one moment. */
export interface KeyPagesQuery extends Required<Omit<KeyPageOptions, 'from'>> {
  /** `from` is 0 for the default. */
  keys: readonly { key: string; from: number }[];
  commandId?: string;
}

export function queryOfKey(key: string, options: KeyPageOptions): KeyPagesQuery {
  const { from = 0, order = 'oldest-first', limit = KEY_PAGE_ENTRIES } = options;
  return { keys: [{ key, from }], order, limit: Math.min(Math.max(limit, 1), KEY_PAGE_ENTRIES) };
}

export interface KeyPage {
  partition: number;
  /** The key's version: 0 if it is new. */
  version: number;
  entries: KeyEntry[];
  /** The `from` of the next page, if there is one. */
  next: number | undefined;
  /** Retention has removed entries from the key's stream, so a key that looks new may not be. */
  trimmed: boolean;
  /** How many entries of the stream belong to no key's versions: those without a key, and other programs'. */
  unindexed: number;
  /** How many entries of the stream something other than the bus has removed. */
  removed: number;
  /** The stream's entries up to this ID are in the archive alone. */
  archivedThrough?: string;
  /** `'lost'`: Redis has lost this archived stream. `'decides'`: the archive accepts or refuses each append. */
  archive?: 'lost' | 'decides';
  /** The ID of an archived entry that another program wrote for the key. */
  foreign?: string;
}

export async function hasEntries(log: Log, stream: StreamRef, [from, to]: Interval): Promise<boolean> {
  return (await log.page(stream, { after: previousId(from), to, count: 1, bytes: 1 })).entries.length > 0;
}

/** All that a stream has, in pages that are not empty. */
export async function* pagesOf(log: Log, stream: StreamRef, size: PageSize): AsyncGenerator<LogEntry[]> {
  for (let after = ZERO_ID, ended = false; !ended;) {
    const page = await log.page(stream, { after, to: MAX_ID, ...size });
    if (page.entries.length > 0) yield page.entries;
    [after, ended] = [page.entries.at(-1)?.id ?? after, page.ended];
  }
}
