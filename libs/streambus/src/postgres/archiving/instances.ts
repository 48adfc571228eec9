import type { ArchivedInstances } from '../../core/archiving/ports.js';
import type { StreamRef } from '../../core/log/log.js';
import type { InstanceList } from '../../core/sagas/listing.js';
import { storedText, textOf } from './rows.js';
import { LOCKED, STREAM_ID, type Tables } from './tables.js';

/** $4 and $5 are the position, $6 the latest time, and $7 the most rows. */
const pageOf = (list: InstanceList) => `
  SELECT id, ${list}_ms::text AS ms FROM streambus_instances
  WHERE stream + 0 = ${STREAM_ID} AND (${list}_ms, id) > ($4::text::bigint, $5::text) AND ${list}_ms <= $6::text::bigint
  ORDER BY ${list}_ms, id LIMIT (SELECT $7::text::integer)`;

const CLEAR = `
  WITH locked AS (SELECT id FROM ${LOCKED}),
  removed AS (DELETE FROM streambus_instances WHERE stream + 0 = (SELECT id FROM locked)),
  counted AS (UPDATE streambus_streams SET open_instances = 0 WHERE id = (SELECT id FROM locked))
  SELECT FROM locked`;

/** The lists of sagas' instances. A step changes them in its own commit. */
export class PostgresInstances implements ArchivedInstances {
  constructor(private readonly tables: Tables) {}

  async page(
    stream: StreamRef,
    list: InstanceList,
    { after, untilMs, limit }: Parameters<ArchivedInstances['page']>[2],
  ) {
    const position = [after.ms, after.id && storedText(after.id)];
    const rows = await this.tables.select<{ id: string; ms: string }>(
      pageOf(list),
      stream,
      ...position,
      untilMs,
      limit,
    );
    return rows.map(({ id, ms }) => ({ id: textOf(id), ms: Number(ms) }));
  }

  async clear(stream: StreamRef): Promise<void> {
    await this.tables.change(CLEAR, stream);
  }
}
