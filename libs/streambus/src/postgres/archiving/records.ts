import type { ArchivedRecordKind, ArchivedRecords } from '../../core/archiving/ports.js';
import { storedText, textOf } from './rows.js';
import { DURABLY, type Tables } from './tables.js';

const OF_KIND = 'namespace = $1::text AND kind = $2::text';
const NAMED = `${OF_KIND} AND name = $3::text`;
const DUE = `nullif($5::text, '')::bigint`;

const GET = `SELECT json FROM streambus_records WHERE ${NAMED}`;
const LIST = `SELECT name, json FROM streambus_records WHERE ${OF_KIND} ORDER BY name`;
const FIRST_DUE = `SELECT min(due_ms)::text AS due FROM streambus_records WHERE ${OF_KIND} AND due_ms IS NOT NULL`;
// Nothing depends on a claim, so it need not be durable.
const CLAIM = `
  WITH due AS MATERIALIZED (
    SELECT name AS due_name, due_ms AS was_due FROM streambus_records WHERE ${OF_KIND} AND due_ms <= $3::text::bigint
    ORDER BY due_ms LIMIT $5::text::integer FOR UPDATE SKIP LOCKED
  ), claimed AS (
    UPDATE streambus_records SET due_ms = $4::text::bigint FROM due WHERE ${OF_KIND} AND name = due_name
    RETURNING name, json, was_due
  )
  SELECT name, json FROM claimed ORDER BY was_due, name`;

const swapped = (change: string) => `WITH changed AS (${change} RETURNING 1) SELECT ${DURABLY} FROM changed`;
const ADD = swapped(
  `INSERT INTO streambus_records VALUES ($1::text, $2::text, $3::text, $4::text, ${DUE}) ON CONFLICT DO NOTHING`,
);
const REPLACE = swapped(
  `UPDATE streambus_records SET json = $4::text, due_ms = ${DUE} WHERE ${NAMED} AND json = $6::text`,
);
const REMOVE = swapped(`DELETE FROM streambus_records WHERE ${NAMED} AND json = $4::text`);

export class PostgresRecords implements ArchivedRecords {
  constructor(private readonly tables: Tables) {}

  async get(kind: ArchivedRecordKind, name: string): Promise<string | undefined> {
    return (await this.tables.select<{ json: string }>(GET, undefined, kind, storedText(name)))[0]?.json;
  }

  async list(kind: ArchivedRecordKind): Promise<Map<string, string>> {
    const rows = await this.tables.select<{ name: string; json: string }>(LIST, undefined, kind);
    return new Map(rows.map(({ name, json }) => [textOf(name), json]));
  }

  async swap(...[kind, name, expected, next]: Parameters<ArchivedRecords['swap']>): Promise<boolean> {
    if (!next && expected === undefined) return (await this.get(kind, name)) === undefined;
    const sql = next ? (expected === undefined ? ADD : REPLACE) : REMOVE;
    const values = [...(next ? [next.json, next.dueMs ?? ''] : []), ...(expected === undefined ? [] : [expected])];
    return (await this.tables.change(sql, undefined, kind, storedText(name), ...values)).length > 0;
  }

  async firstDueMs(kind: ArchivedRecordKind): Promise<number> {
    const [row] = await this.tables.select<{ due: string | null }>(FIRST_DUE, undefined, kind);
    return Number(row?.due ?? Infinity);
  }

  async claim(...[kind, { now, untilMs, limit }]: Parameters<ArchivedRecords['claim']>): Promise<[string, string][]> {
    const rows = await this.tables.change<{ name: string; json: string }>(CLAIM, undefined, kind, now, untilMs, limit);
    return rows.map(({ name, json }) => [textOf(name), json]);
  }
}
