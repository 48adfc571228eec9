import { z } from 'zod';
import type { SnapshotStore } from '../event-store/ports.js';
import type { ArchiveExtent } from '../log/extent.js';
import type { KeyPage, KeyPageOptions, LogEntry, LogQuery, Page, StreamRef } from '../log/log.js';
import { isStoreSource, type StoreSource } from '../store-source.js';

/** Holds the whole history of the topics that have `archive: true`. */
export interface Archive {
  /** Never set. It keeps one kind of store from compiling in another's place. */
  readonly storeFor?: 'archive';
  /** @internal */
  readonly store: ArchiveStore;
}

/** A read, with the last ID that the archive had of the stream at that moment. */
export type AsOf<Found> = Found & { through: string };

/** An entry as the archive takes it. Only one that the bus has written with a key has a `version`. */
export interface ArchiveEntry extends LogEntry {
  type: string | undefined;
  key: string | undefined;
  version: number | undefined;
  occurredAt: Date;
}

export interface ArchivedStream extends ArchiveExtent {
  topic: string;
  partition: number;
  /** What `note` was last given. */
  notes: string | undefined;
}

export interface ArchiveStore extends SnapshotStore {
  /** Called by several pods at once, and again until it succeeds. */
  prepare(): Promise<void>;
  streams(): Promise<ArchivedStream[]>;
  /**
   * Lets only entries read from this Redis `server` be appended from now on, and gives what the archive has by then. A
   * stream that is new begins after what was `trimmed`.
   */
  bind(
    stream: StreamRef,
    server: string,
    start: Pick<ArchiveExtent, 'trimmed' | 'trimmedThrough'>,
  ): Promise<ArchiveExtent>;
  /** All or none. False unless the stream is still bound to `server`, and ends at `after`. */
  append(
    stream: StreamRef,
    expected: { server: string; after: string },
    entries: readonly ArchiveEntry[],
  ): Promise<boolean>;
  /** Keeps what a restore needs beside the entries. */
  note(stream: StreamRef, notes: string): Promise<void>;
  page(stream: StreamRef, query: LogQuery): Promise<AsOf<Omit<Page, 'extent'>>>;
  /** Those of these IDs that it has, as far as they fit in `bytes`. */
  find(stream: StreamRef, ids: readonly string[], bytes: number): Promise<LogEntry[]>;
  /** How many entries it has up to and with an ID. */
  countThrough(stream: StreamRef, id: string): Promise<number>;
  keyPage(
    stream: StreamRef,
    key: string,
    options: Required<KeyPageOptions>,
  ): Promise<AsOf<Pick<KeyPage, 'version' | 'entries' | 'foreign'>>>;
  /** The last versions of those keys that have any. */
  versions(stream: StreamRef, keys: readonly string[]): Promise<AsOf<{ versions: Map<string, number> }>>;
}

export const archiveSchema = z
  .custom<StoreSource<Archive>>(isStoreSource, { error: 'expected postgresArchive(...)' })
  .optional();
