import type { ArchivedInstances } from '../../core/archiving/ports.js';
import type { StreamRef } from '../../core/log/log.js';
import { storedText, textOf } from './rows.js';
import { LOCKED, STREAM_ID, type Tables } from './tables.js';

const HAS = `SELECT 'yes' AS found FROM streambus_instances WHERE stream = ${STREAM_ID} AND id = $4::text`;

const OLDEST = `
  SELECT id, started_ms::text AS started FROM streambus_instances WHERE stream + 0 = ${STREAM_ID}
  ORDER BY started_ms, id LIMIT (SELECT $4::text::integer)`;

const CLEAR = `
  WITH locked AS (SELECT id FROM ${LOCKED}),
  removed AS (DELETE FROM streambus_instances WHERE stream + 0 = (SELECT id FROM locked)),
  counted AS (UPDATE streambus_streams SET open_instances = 0 WHERE id = (SELECT id FROM locked))
  SELECT FROM locked`;

/** The open instances of sagas. A step changes them in its own commit. */
export class PostgresInstances implements ArchivedInstances {
  constructor(private readonly tables: Tables) {}

  async has(stream: StreamRef, id: string): Promise<boolean> {
    return (await this.tables.select(HAS, stream, storedText(id))).length > 0;
  }

  async oldest(stream: StreamRef, limit: number): Promise<{ id: string; startedMs: number }[]> {
    const rows = await this.tables.select<{ id: string; started: string }>(OLDEST, stream, limit);
    return rows.map(({ id, started }) => ({ id: textOf(id), startedMs: Number(started) }));
  }

  async clear(stream: StreamRef): Promise<void> {
    await this.tables.change(CLEAR, stream);
  }
}
