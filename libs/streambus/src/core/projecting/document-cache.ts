const MAX_SIZE = 16 * 1024 * 1024;
/** A Map's rough overhead per entry, in characters. Counting it also bounds the number of entries. */
const ENTRY_SIZE = 64;

/** A writer's cache of committed documents. It stays valid for as long as the writer's commits pass the fence. */
export class DocumentCache {
  private readonly documents = new Map<string, string | undefined>();
  private size = 0;

  /** `complete` says that the store has no document that this cache lacks. */
  constructor(private complete: boolean) {}

  knows(id: string): boolean {
    return this.complete || this.documents.has(id);
  }

  get(id: string): string | undefined {
    return this.documents.get(id);
  }

  put(id: string, json: string | undefined): void {
    if (!this.documents.has(id)) this.size += ENTRY_SIZE + id.length;
    this.size += (json?.length ?? 0) - (this.documents.get(id)?.length ?? 0);
    this.documents.set(id, json);
  }

  get full(): boolean {
    return this.size > MAX_SIZE;
  }

  /** Called between commits, so that nothing vanishes between `knows` and `get`. */
  shrink(): void {
    if (!this.full) return;
    this.documents.clear();
    this.size = 0;
    this.complete = false;
  }
}
