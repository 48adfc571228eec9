import DataLoader from 'dataloader';
import { commandToken } from '../../core/archiving/commit-plan.js';
import type { ArchivedKeyPage } from '../../core/archiving/ports.js';
import type { KeyPagesQuery, StreamRef } from '../../core/log/log.js';
import { ZERO_ID } from '../../core/log/stream-id.js';
import { type EntryRow, fieldsOfRow, storedText } from './rows.js';
import type { Tables } from './tables.js';

const QUERY_BYTES = 1024 * 1024;
const QUERIES_AT_ONCE = 32;

const KEY_PAGES = 'SELECT * FROM streambus_key_pages($1::text::jsonb)';

type Query = KeyPagesQuery & { stream: StreamRef };
type Row = Omit<EntryRow, 'key' | 'place'> & { ask: string };

/** Reads pages of keys' histories. Queries that are made together share a statement, and none is split over two. */
export class KeyPages {
  private readonly queries = new DataLoader((queries: readonly Query[]) => this.readAll(queries), {
    cache: false,
    maxBatchSize: QUERIES_AT_ONCE,
  });

  constructor(private readonly tables: Tables) {}

  read(stream: StreamRef, query: KeyPagesQuery): Promise<ArchivedKeyPage[]> {
    return this.queries.load({ ...query, stream });
  }

  private async readAll(queries: readonly Query[]): Promise<ArchivedKeyPage[][]> {
    const { database, namespace } = this.tables;
    let count = 0;
    const asks = queries.flatMap(({ stream: { topic, partition }, keys, order, limit, commandId }) =>
      keys.map(({ key, from }, place) => ({
        ask: count++,
        namespace,
        topic: topic.name,
        partition,
        key: storedText(key),
        first: from === 0 && order === 'newest-first' ? Number.MAX_SAFE_INTEGER : from,
        back: order === 'newest-first',
        most: limit,
        bytes: Math.ceil(QUERY_BYTES / keys.length),
        token: commandId === undefined || place > 0 ? undefined : storedText(commandToken(commandId)),
      })),
    );
    const pages = asks.map((): ArchivedKeyPage => ({
      version: 0,
      entries: [],
      trimmed: false,
      unindexed: 0,
      through: ZERO_ID,
      reached: undefined,
    }));
    for (const row of await database.select<Row>(KEY_PAGES, [JSON.stringify(asks)])) {
      const [page, version] = [pages[Number(row.ask)]!, Number(row.version)];
      if (row.id === null) Object.assign(page, withoutNulls(row.meta!), { version });
      else page.entries.push({ version, id: row.id, fields: fieldsOfRow({ ...row, key: asks[Number(row.ask)]!.key }) });
    }
    return queries.map(({ keys }) => pages.splice(0, keys.length));
  }
}

function withoutNulls(json: string): unknown {
  return JSON.parse(json, (_, value: unknown) => value ?? undefined);
}
