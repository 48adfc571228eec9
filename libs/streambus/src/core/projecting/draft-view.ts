import { StreamBusError } from '../errors.js';
import type { WritableView } from './context.js';
import type { DocumentCache } from './document-cache.js';
import { documentId, documentJson, parseDocument } from './document.js';
import type { StoreReader } from './store.js';

// A commit is one script, during which Redis serves nobody else.
const MAX_WRITES = 2_000;
const MAX_WRITTEN_SIZE = 2 * 1024 * 1024;

/** The writes of one draft, merged by document and layered over the committed documents. */
export class DraftView {
  readonly writes = new Map<string, string | undefined>();
  /** Why a read from the store failed. The draft must not commit then, even if the `@Apply` caught the error. */
  broken: { error: unknown } | undefined;
  private size = 0;
  private closed = false;

  /** Given a document that the current event reads, `guess` names documents to prefetch for the next events. */
  constructor(
    private readonly cache: DocumentCache,
    private readonly reader: StoreReader,
    private readonly guess: (id: string) => string[],
    private readonly assertWritable?: (id: string) => void,
  ) {}

  readonly writable: WritableView = {
    get: async <Value>(given: string | number) => {
      const id = this.idOf(given);
      if (!this.writes.has(id) && !this.cache.knows(id)) await this.load(id);
      return parseDocument<Value>(this.writes.has(id) ? this.writes.get(id) : this.cache.get(id));
    },
    set: (given, value) => {
      const id = this.idOf(given);
      this.write(id, documentJson(id, value));
    },
    delete: (given) => this.write(this.idOf(given), undefined),
  };

  get full(): boolean {
    return this.writes.size >= MAX_WRITES || this.size >= MAX_WRITTEN_SIZE || this.cache.full;
  }

  close(): void {
    this.closed = true;
  }

  private write(id: string, json: string | undefined): void {
    this.assertWritable?.(id);
    this.size += (json?.length ?? 0) - (this.writes.get(id)?.length ?? 0);
    this.writes.set(id, json);
  }

  private async load(id: string): Promise<void> {
    const ids = [...new Set([id, ...this.guess(id)])].filter((other) => !this.cache.knows(other));
    try {
      const found = await this.reader.documents(ids);
      // A read that nobody awaited may come back after the commit, when it is out of date.
      if (!this.closed) ids.forEach((other, index) => this.cache.put(other, found[index]));
    } catch (error) {
      this.broken = { error };
      throw error;
    }
  }

  private idOf(id: unknown): string {
    if (!this.closed) return documentId(id);
    throw new StreamBusError(
      'CLOSED',
      'The view was used after its @Apply had returned. Await all work in the method.',
    );
  }
}
