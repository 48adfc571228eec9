import { SortedTexts } from '../collections/sorted-texts.js';
import { timeOfId } from '../log/stream-id.js';
import {
  type Commit,
  type DocumentQuery,
  type IndexRange,
  type IndexScan,
  MAX_PAGE_BYTES,
  type ProjectionStore,
  type Read,
  type StoredPage,
  type StoreReader,
} from './store.js';
import { compareBytes, idOfEntry } from './views/indexes.js';

interface Stored {
  fence: string | undefined;
  checkpoint: string;
  documents: Map<string, string>;
  seen: Map<string, string>;
  ids: SortedTexts;
  indexed: SortedTexts;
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
    const [ids, indexed] = [new SortedTexts(), new SortedTexts()];
    this.generations.set(generation, {
      fence: undefined,
      checkpoint,
      documents: new Map(),
      seen: new Map(),
      ids,
      indexed,
    });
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
      if (json === undefined) stored.ids.delete(id);
      else if (!stored.documents.has(id)) stored.ids.add(id);
      if (json === undefined) stored.documents.delete(id);
      else stored.documents.set(id, json);
    }
    for (const entry of commit.indexed?.removed ?? []) stored.indexed.delete(entry);
    for (const entry of commit.indexed?.added ?? []) stored.indexed.add(entry);
    return 'committed';
  }

  async get(generation: number, id: string): Promise<Read<string | undefined>> {
    return { catalog: this.catalogJson, found: this.generations.get(generation)?.documents.get(id) };
  }

  async list(generation: number, { prefix, after, limit }: DocumentQuery): Promise<Read<StoredPage>> {
    const from = after !== undefined && compareBytes(after, prefix) >= 0 ? `${after}\0` : prefix;
    return this.page(generation, limit, function* ({ ids }) {
      for (const id of ids.ascending(from)) {
        if (!id.startsWith(prefix)) return;
        yield [id, id];
      }
    });
  }

  async scan(generation: number, { from, to, descending, limit }: IndexScan): Promise<Read<StoredPage>> {
    return this.page(generation, limit, function* ({ indexed }) {
      for (const entry of descending ? indexed.descending(from, to) : indexed.ascending(from, to))
        yield [entry, idOfEntry(entry)];
    });
  }

  async count(generation: number, range: IndexRange | undefined): Promise<Read<number>> {
    const stored = this.generations.get(generation);
    const found = range ? stored?.indexed.count(range.from, range.to) : stored?.documents.size;
    return { catalog: this.catalogJson, found: found ?? 0 };
  }

  async forgetSeen(generation: number, beforeMs: number): Promise<undefined> {
    const seen = this.generations.get(generation)?.seen;
    for (const [businessId, entry] of seen ?? []) if (timeOfId(entry) < beforeMs) seen!.delete(businessId);
  }

  async drop(generation: number): Promise<boolean> {
    this.generations.delete(generation);
    return false;
  }

  private page(
    generation: number,
    limit: number,
    choose: (stored: Stored) => Iterable<[name: string, id: string]>,
  ): Read<StoredPage> {
    const stored = this.generations.get(generation);
    const found: StoredPage = { documents: [], more: false };
    let bytes = 0;
    for (const [name, id] of stored ? choose(stored) : []) {
      found.more = found.documents.length === limit || bytes > MAX_PAGE_BYTES;
      if (found.more) break;
      const json = stored!.documents.get(id)!;
      found.documents.push([name, json]);
      bytes += Buffer.byteLength(json);
    }
    return { catalog: this.catalogJson, found };
  }
}
