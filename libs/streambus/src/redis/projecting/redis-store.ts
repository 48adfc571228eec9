import {
  type Commit,
  MAX_PAGE_BYTES,
  type DocumentQuery,
  type IndexRange,
  type IndexScan,
  type ProjectionStore,
  type Read,
  type StoredPage,
  type StoreReader,
} from '../../core/projecting/store.js';
import { compareBytes } from '../../core/projecting/views/indexes.js';
import type { Argument, Connection } from '../connection/connection.js';
import type { ProjectionKeys } from './keys.js';

/** Keeps a projection in the bus's own Redis. */
export class RedisProjectionStore implements ProjectionStore {
  readonly kind = 'redis';

  constructor(
    private readonly redis: Connection,
    private readonly keys: ProjectionKeys,
  ) {}

  async prepare(): Promise<void> {}

  async catalog(): Promise<string | undefined> {
    return (await this.redis.call<string | null>('GET', this.keys.catalog)) ?? undefined;
  }

  async swapCatalog(expected: string | undefined, next: string): Promise<boolean> {
    return (
      (await this.redis.script('projecting/swap-catalog', [this.keys.catalog], [expected ?? '', next])) === 'swapped'
    );
  }

  async create(generation: number, checkpoint: string): Promise<void> {
    await this.redis.call('HSETNX', this.keys.generation(generation)[0], 'checkpoint', checkpoint);
  }

  async setFence(generation: number, fence: string): Promise<{ checkpoint: string; empty: boolean } | undefined> {
    const keys = this.keys.generation(generation).slice(0, 2);
    const reply = await this.redis.script<[string, number] | null>('projecting/set-fence', keys, [fence]);
    return reply ? { checkpoint: reply[0], empty: reply[1] === 0 } : undefined;
  }

  async checkpoint(generation: number): Promise<string | undefined> {
    const [state] = this.keys.generation(generation);
    return (await this.redis.call<string | null>('HGET', state, 'checkpoint')) ?? undefined;
  }

  async commit(generation: number, build: (reader: StoreReader) => Promise<Commit>): Promise<'committed' | 'fenced'> {
    const keys = this.keys.generation(generation);
    const commit = await build({
      tx: undefined,
      documents: (ids) => this.lookUp(keys[1], ids),
      seen: (ids) => this.lookUp(keys[3], ids),
    });
    const { added, removed } = commit.indexed ?? {};
    const batch = { set: [] as string[], deleted: [] as string[], seen: [] as string[], added, removed };
    for (const [id, json] of commit.documents) {
      if (json === undefined) batch.deleted.push(id);
      else batch.set.push(id, json);
    }
    for (const [businessId, entry] of commit.seen) batch.seen.push(businessId, entry);
    const { fence, nextFence, checkpoint } = commit;
    return this.redis.script('projecting/commit', keys, [fence, nextFence, checkpoint, JSON.stringify(batch)]);
  }

  async get(generation: number, id: string): Promise<Read<string | undefined>> {
    const keys = [this.keys.catalog, this.keys.generation(generation)[1]];
    const [catalog, json] = await this.redis.script<(string | null)[]>('projecting/get', keys, [id]);
    return { catalog: catalog ?? undefined, found: json ?? undefined };
  }

  list(generation: number, { prefix, after, limit }: DocumentQuery): Promise<Read<StoredPage>> {
    const [, documents, order] = this.keys.generation(generation);
    const from = after !== undefined && compareBytes(after, prefix) >= 0 ? `${after}\0` : prefix;
    return this.page([documents, order], ['ids', from, prefix, limit]);
  }

  scan(generation: number, { from, to, descending, limit }: IndexScan): Promise<Read<StoredPage>> {
    const [, documents, , , indexed] = this.keys.generation(generation);
    return this.page([documents, indexed], [descending ? 'descending' : 'ascending', from, to, limit]);
  }

  async count(generation: number, range: IndexRange | undefined): Promise<Read<number>> {
    const [, , order, , indexed] = this.keys.generation(generation);
    const [catalog, found] = await this.redis.script<[string | null, number]>(
      'projecting/count',
      [this.keys.catalog, range ? indexed : order],
      range ? [`[${range.from}`, `(${range.to}`] : ['-', '+'],
    );
    return { catalog: catalog ?? undefined, found };
  }

  async forgetSeen(generation: number, beforeMs: number, cursor = '0'): Promise<string | undefined> {
    const next = await this.redis.script<string>(
      'projecting/forget-seen',
      [this.keys.generation(generation)[3]],
      [cursor, beforeMs],
    );
    return next === '0' ? undefined : next;
  }

  async drop(generation: number): Promise<boolean> {
    await this.redis.call('UNLINK', ...this.keys.generation(generation));
    return false;
  }

  private async page(keys: string[], args: Argument[]): Promise<Read<StoredPage>> {
    const [catalog, more, documents] = await this.redis.script<[string | null, number, [string, string][]]>(
      'projecting/list',
      [this.keys.catalog, ...keys],
      [...args, MAX_PAGE_BYTES],
    );
    return { catalog: catalog ?? undefined, found: { documents, more: more === 1 } };
  }

  private async lookUp(key: string, fields: readonly string[]): Promise<(string | undefined)[]> {
    if (fields.length === 0) return [];
    const reply = await this.redis.script<string>('projecting/look-up', [key], [JSON.stringify(fields)]);
    return (JSON.parse(reply) as (string | false)[]).map((value) => (value === false ? undefined : value));
  }
}
