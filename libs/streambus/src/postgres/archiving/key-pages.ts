import DataLoader from 'dataloader';
import type { ArchivedKeyPage } from '../../core/archiving/ports.js';
import type { KeyPageOptions, StreamRef } from '../../core/log/log.js';
import { ZERO_ID } from '../../core/log/stream-id.js';
import { type EntryRow, fieldsOfRow, storedText } from './rows.js';
import type { Tables } from './tables.js';

/** Each may give a megabyte. */
const PAGES_AT_ONCE = 32;

const KEY_PAGES = 'SELECT * FROM streambus_key_pages($1::text::jsonb)';

type Ask = Required<KeyPageOptions> & { stream: StreamRef; key: string };
type Row = Omit<EntryRow, 'key' | 'place'> & { ask: string };

/** Reads pages of keys' histories. Those that are asked for together share a statement. */
export class KeyPages {
  private readonly pages = new DataLoader((asks: readonly Ask[]) => this.readAll(asks), {
    cache: false,
    maxBatchSize: PAGES_AT_ONCE,
  });

  constructor(private readonly tables: Tables) {}

  read(ask: Ask): Promise<ArchivedKeyPage> {
    return this.pages.load(ask);
  }

  private async readAll(asks: readonly Ask[]): Promise<ArchivedKeyPage[]> {
    const { database, namespace } = this.tables;
    const keys = asks.map(({ key }) => storedText(key));
    const json = JSON.stringify(
      asks.map(({ stream: { topic, partition }, from, order, limit }, ask) => {
        const back = order === 'newest-first';
        const first = from === 0 && back ? Number.MAX_SAFE_INTEGER : from;
        return { ask, namespace, topic: topic.name, partition, key: keys[ask], first, most: limit, back };
      }),
    );
    const pages = asks.map((): ArchivedKeyPage => ({
      version: 0,
      entries: [],
      trimmed: false,
      unindexed: 0,
      through: ZERO_ID,
      reached: undefined,
    }));
    for (const row of await database.select<Row>(KEY_PAGES, [json])) {
      const [page, version] = [pages[Number(row.ask)]!, Number(row.version)];
      if (row.id === null) Object.assign(page, withoutNulls(row.meta!), { version });
      else page.entries.push({ version, id: row.id, fields: fieldsOfRow({ ...row, key: keys[Number(row.ask)]! }) });
    }
    return pages;
  }
}

function withoutNulls(json: string): unknown {
  return JSON.parse(json, (_, value: unknown) => value ?? undefined);
}
