import { timeOfId } from '../log/stream-id.js';
import {
  type Commit,
  type DocumentQuery,
  MAX_PAGE_BYTES,
  type ProjectionStore,
  type Read,
  type StoredPage,
  type StoreReader,
} from './store.js';

interface Stored {
  fence: string | undefined;
  checkpoint: string;
  documents: Map<string, string>;
  seen: Map<string, string>;
  /** The documents' IDs in order, until one is added or removed. */
  sorted?: Buffer[];
}

/** Keeps a projection in this process, for as long as it runs. */
export class MemoryProjectionStore implements ProjectionStore {
  readonly kind = 'memory';
  private catalogJson: string | undefined;
  private readonly generations = new Map<number, Stored>();

  /** A test may give it a `tx` to pass on. */
  constructor(private readonly tx?: unknown) {}

  async prepare(): Promise<void> {}

  async catalog(): Promise<string | undefined> {
    return this.catalogJson;
  }

  async swapCatalog(expected: string | undefined, next: string): Promise<boolean> {
    if (this.catalogJson !== expected) return false;
    this.catalogJson = next;
    return true;
  }

  async create(generation: number, checkpoint: string): Promise<void> {
    if (this.generations.has(generation)) return;
    this.generations.set(generation, { fence: undefined, checkpoint, documents: new Map(), seen: new Map() });
  }

  async setFence(generation: number, fence: string): Promise<{ checkpoint: string; empty: boolean } | undefined> {
    const stored = this.generations.get(generation);
    if (!stored) return undefined;
    stored.fence = fence;
    return { checkpoint: stored.checkpoint, empty: stored.documents.size === 0 };
  }

  async checkpoint(generation: number): Promise<string | undefined> {
    return this.generations.get(generation)?.checkpoint;
  }

  async commit(generation: number, build: (reader: StoreReader) => Promise<Commit>): Promise<'committed' | 'fenced'> {
    const commit = await build({
      tx: this.tx,
      documents: async (ids) => ids.map((id) => this.generations.get(generation)?.documents.get(id)),
      seen: async (ids) => ids.map((id) => this.generations.get(generation)?.seen.get(id)),
    });
    const stored = this.generations.get(generation);
    if (stored?.fence !== commit.fence) return 'fenced';
    stored.fence = commit.nextFence;
    stored.checkpoint = commit.checkpoint;
    for (const [businessId, entry] of commit.seen) stored.seen.set(businessId, entry);
    for (const [id, json] of commit.documents) {
      if (json === undefined || !stored.documents.has(id)) stored.sorted = undefined;
      if (json === undefined) stored.documents.delete(id);
      else stored.documents.set(id, json);
    }
    return 'committed';
  }

  async get(generation: number, id: string): Promise<Read<string | undefined>> {
    return { catalog: this.catalogJson, found: this.generations.get(generation)?.documents.get(id) };
  }

  async list(generation: number, { prefix, after, limit }: DocumentQuery): Promise<Read<StoredPage>> {
    const stored = this.generations.get(generation);
    if (!stored) return { catalog: this.catalogJson, found: { documents: [], more: false } };
    stored.sorted ??= Array.from(stored.documents.keys(), (id) => Buffer.from(id)).sort((a, b) => a.compare(b));
    const first = Math.max(
      countBefore(stored.sorted, Buffer.from(prefix)),
      after === undefined ? 0 : countBefore(stored.sorted, Buffer.from(`${after}\0`)),
    );
    const ids = stored.sorted
      .slice(first, first + limit + 1)
      .map(String)
      .filter((id) => id.startsWith(prefix));
    const documents: StoredPage['documents'] = [];
    let bytes = 0;
    for (const id of ids.slice(0, limit)) {
      const json = stored.documents.get(id)!;
      documents.push([id, json]);
      bytes += Buffer.byteLength(json);
      if (bytes > MAX_PAGE_BYTES) break;
    }
    return { catalog: this.catalogJson, found: { documents, more: ids.length > documents.length } };
  }

  async forgetSeen(generation: number, beforeMs: number): Promise<undefined> {
    const seen = this.generations.get(generation)?.seen;
    for (const [businessId, entry] of seen ?? []) if (timeOfId(entry) < beforeMs) seen!.delete(businessId);
  }

  async drop(generation: number): Promise<boolean> {
    this.generations.delete(generation);
    return false;
  }
}

function countBefore(sorted: readonly Buffer[], bound: Buffer): number {
  let [low, high] = [0, sorted.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (sorted[middle]!.compare(bound) < 0) low = middle + 1;
    else high = middle;
  }
  return low;
}
