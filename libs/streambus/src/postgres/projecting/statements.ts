// In every statement $1 is the namespace and $2 the projection. In those about a generation, $3 is its number.
import { STALLED_AFTER_MS } from '../../core/background/activity.js';
import { MAX_PAGE_BYTES } from '../../core/projecting/store.js';

const DROP_ROWS = 5_000;

const PROJECTION = 'namespace = $1::text AND projection = $2::text';
const GENERATION = `${PROJECTION} AND generation = $3::text::integer`;
const GENERATION_VALUES = '$1::text, $2::text, $3::text::integer';

export type ValueTable = 'streambus_documents' | 'streambus_seen';
/** In `streambus_indexed`, an `id` is an index entry. */
type Table = ValueTable | 'streambus_indexed';

export const CATALOG = `SELECT catalog FROM streambus_projections WHERE ${PROJECTION}`;

export const INSERT_CATALOG = returning(`
  INSERT INTO streambus_projections (namespace, projection, catalog) VALUES ($1::text, $2::text, $3::text)
  ON CONFLICT DO NOTHING`);

export const SWAP_CATALOG = returning(`
  UPDATE streambus_projections SET catalog = $3::text WHERE ${PROJECTION} AND catalog = $4::text`);

export const CREATE = returning(`
  INSERT INTO streambus_generations (namespace, projection, generation, checkpoint)
  VALUES (${GENERATION_VALUES}, $4::text) ON CONFLICT DO NOTHING`);

export const SET_FENCE = `UPDATE streambus_generations SET fence = $4::text WHERE ${GENERATION}`;

export const STATE = `
  SELECT checkpoint, (SELECT 'yes' FROM streambus_documents WHERE ${GENERATION} ORDER BY id LIMIT 1) AS filled
  FROM streambus_generations WHERE ${GENERATION}`;

export const CHECKPOINT = `SELECT checkpoint FROM streambus_generations WHERE ${GENERATION}`;

// The timeout releases a frozen writer's row locks, so that the next writer can take over.
export const BEGIN_BATCH = `
  SELECT txid_current()::text AS txid, set_config('idle_in_transaction_session_timeout', '${STALLED_AFTER_MS}', true)`;

export const ADVANCE = returning(`
  UPDATE streambus_generations SET fence = $5::text, checkpoint = $6::text WHERE ${GENERATION} AND fence = $4::text`);

export const GET = `
  SELECT (${CATALOG}) AS catalog,
    (SELECT value FROM streambus_documents WHERE ${GENERATION} AND id = decode($4::text, 'hex')) AS value`;

const IN_RANGE = `${GENERATION} AND id >= decode($4::text, 'hex') AND id < decode($5::text, 'hex')`;

/** $4 is the first ID, $5 the exclusive end, and $6 the row limit. Rows beyond MAX_PAGE_BYTES have no value. */
function page(table: Table, value: string, order: 'ASC' | 'DESC'): string {
  return `
    SELECT (${CATALOG}) AS catalog, NULL AS id, NULL AS value
    UNION ALL
    SELECT NULL, encode(id, 'hex'),
      CASE WHEN sum(octet_length(value)) OVER (ORDER BY id ${order}) - octet_length(value) <= ${MAX_PAGE_BYTES} THEN value END
    FROM (
      SELECT id, ${value} AS value FROM ${table} AS listed WHERE ${IN_RANGE} ORDER BY id ${order} LIMIT $6::text::integer
    ) AS page`;
}

const DOCUMENT_OF_ENTRY = `(SELECT value FROM streambus_documents
  WHERE ${GENERATION} AND id = substring(listed.id FROM position(decode('00', 'hex') IN listed.id) + 1))`;

export const LIST = page('streambus_documents', 'value', 'ASC');
export const SCAN_UP = page('streambus_indexed', DOCUMENT_OF_ENTRY, 'ASC');
export const SCAN_DOWN = page('streambus_indexed', DOCUMENT_OF_ENTRY, 'DESC');

/** $4 and $5 are as for a page. */
export function count(table: Table): string {
  return `SELECT (${CATALOG}) AS catalog, count(*)::text AS value FROM ${table} WHERE ${IN_RANGE}`;
}

/** $4 is the ID to begin after, in hex, and $5 the time before which an entry is old. Gives the last ID looked at. */
export const FORGET_SEEN = `
  WITH part AS (
    SELECT ctid, id, value FROM streambus_seen
    WHERE ${GENERATION} AND id > decode($4::text, 'hex') ORDER BY id LIMIT ${DROP_ROWS}
  ), forgotten AS (
    DELETE FROM streambus_seen
    WHERE ctid = ANY (ARRAY(SELECT ctid FROM part WHERE split_part(value, '-', 1)::numeric < $5::text::numeric))
  )
  SELECT encode(id, 'hex') AS id FROM part ORDER BY part.id DESC LIMIT 1`;

export const DROP = returning(`DELETE FROM streambus_generations WHERE ${GENERATION}`);

/**
 * Selects `column` for each ID in $4 (a JSON array in hex), with one index probe per ID. With `id = ANY (…)`, the
 * planner would scan a whole generation for every batch if that generation is newer than the table's statistics.
 */
function ofEachListed(table: Table, column: 'value' | 'ctid'): string {
  return `(SELECT ${column} FROM ${table} WHERE ${GENERATION} AND id = decode(hex, 'hex')) AS ${column}
    FROM json_array_elements_text($4::text::json) AS hex`;
}

export function deleteListed(table: Table): string {
  return `DELETE FROM ${table} WHERE ctid = ANY (ARRAY(SELECT ${ofEachListed(table, 'ctid')}))`;
}

/** $4 is a JSON array of entries in hex. */
export const ADD_ENTRIES = `
  INSERT INTO streambus_indexed (namespace, projection, generation, id)
  SELECT ${GENERATION_VALUES}, decode(hex, 'hex') FROM json_array_elements_text($4::text::json) AS hex`;

/** Gives a row for each ID, with no value if it is absent. */
export function lookUp(table: ValueTable): string {
  return `SELECT hex AS id, ${ofEachListed(table, 'value')}`;
}

/** $4 is a JSON array of pairs: an ID in hex, and its value. */
export function upsert(table: ValueTable): string {
  return `
    INSERT INTO ${table} (namespace, projection, generation, id, value)
    SELECT ${GENERATION_VALUES}, decode(pair->>0, 'hex'), pair->>1 FROM json_array_elements($4::text::json) AS pair
    ON CONFLICT (namespace, projection, generation, id) DO UPDATE SET value = excluded.value`;
}

/** Gives a row if any was deleted. */
export function dropSome(table: Table): string {
  return returning(`
    DELETE FROM ${table}
    WHERE ctid = ANY (ARRAY(SELECT ctid FROM ${table} WHERE ${GENERATION} ORDER BY id LIMIT ${DROP_ROWS}))`);
}

/** Wraps a write in a SELECT that returns one row if the write changed any rows. */
function returning(change: string): string {
  return `WITH changed AS (${change} RETURNING 1) SELECT 'yes' AS changed FROM changed LIMIT 1`;
}
