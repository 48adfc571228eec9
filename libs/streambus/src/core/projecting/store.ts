import type { Positions } from '../log/loss-detector.js';

/** A page ends with the document that takes it past this size. */
export const MAX_PAGE_BYTES = 4 * 1024 * 1024;

export type StoreKind = 'redis' | 'postgres' | 'memory';

/** What a writer reads while it builds a commit. Results are in the order of the IDs, and undefined where missing. */
export interface StoreReader {
  readonly tx: unknown;
  /** Fails if what has been done in `tx` cannot commit. */
  verify?(): Promise<void>;
  documents(ids: readonly string[]): Promise<(string | undefined)[]>;
  /** The entry that each business ID was applied from. */
  seen(businessIds: readonly string[]): Promise<(string | undefined)[]>;
}

/** Stored whole or not at all, and only if the generation's fence is still `fence`. */
export interface Commit {
  fence: string;
  nextFence: string;
  checkpoint: string;
  /** JSON by ID; undefined deletes. */
  documents: ReadonlyMap<string, string | undefined>;
  /** Entry ID by business ID. */
  seen: ReadonlyMap<string, string>;
  /** Index entries. None is in both lists. */
  indexed?: { added: readonly string[]; removed: readonly string[] };
}

export interface DocumentQuery {
  prefix: string;
  after: string | undefined;
  limit: number;
}

/** The index entries from `from` (inclusive) to `to` (exclusive), by their UTF-8 bytes. */
export interface IndexRange {
  from: string;
  to: string;
}

export interface IndexScan extends IndexRange {
  descending: boolean;
  limit: number;
}

/** A read, with the catalog of the same moment, which tells whether it came from the right generation. */
export interface Read<Found> {
  catalog: string | undefined;
  found: Found;
}

export interface StoredPage {
  /** A scan gives each document's index entry in place of its ID. */
  documents: [id: string, json: string][];
  more: boolean;
}

/** A hook that runs in the store's transaction. Its result is awaited. */
export type TableHook = (tx: unknown) => unknown;

/** Where one projection keeps its generations. Catalog and checkpoints are text that the store does not look into. */
export interface ProjectionStore {
  readonly kind: StoreKind;
  /** Set for a store that survives when Redis loses data. */
  readonly positions?: Positions;
  /** Called at boot, by several pods at once, and again until it succeeds. */
  prepare(): Promise<void>;
  catalog(): Promise<string | undefined>;
  /** Replaces the catalog if it is still `expected`. A store with transactions runs `alongside` in the same one. */
  swapCatalog(expected: string | undefined, next: string, alongside?: TableHook): Promise<boolean>;
  /** Changes nothing if the generation exists. */
  create(generation: number, checkpoint: string, setup: TableHook): Promise<void>;
  /** Sets the fence, which shuts out every earlier writer. Undefined if there is no such generation. */
  setFence(generation: number, fence: string): Promise<{ checkpoint: string; empty: boolean } | undefined>;
  checkpoint(generation: number): Promise<string | undefined>;
  /** Stores what `build` returns. If it throws, or the result is `'fenced'`, nothing stays, not even in `tx`. */
  commit(generation: number, build: (reader: StoreReader) => Promise<Commit>): Promise<'committed' | 'fenced'>;
  get(generation: number, id: string): Promise<Read<string | undefined>>;
  /** In the order of the IDs' UTF-8 bytes. */
  list(generation: number, query: DocumentQuery): Promise<Read<StoredPage>>;
  /** The documents of index entries. In an entry, all that follows the first NUL is the ID. */
  scan(generation: number, scan: IndexScan): Promise<Read<StoredPage>>;
  /** Counts the index entries in a range, or all documents if there is no range. */
  count(generation: number, range: IndexRange | undefined): Promise<Read<number>>;
  /**
   * Scans one batch of the seen business IDs from `cursor`, and forgets those whose entry is older than `beforeMs`.
   * Returns the next cursor, or undefined at the end.
   */
  forgetSeen(generation: number, beforeMs: number, cursor?: string): Promise<string | undefined>;
  /** Removes a bounded part of the generation, its fence first, and says whether more is left. */
  drop(generation: number, dropTables: TableHook): Promise<boolean>;
}

/** A database that holds projections. */
export interface ProjectionDatabase {
  /** Never set. It exists so that passing the wrong kind of store is a compile error. */
  readonly storeFor?: 'projections';
  /** @internal */
  storeOf(projection: string): ProjectionStore;
}
