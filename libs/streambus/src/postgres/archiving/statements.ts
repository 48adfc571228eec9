import { STREAM } from './tables.js';

const TOPIC = 'namespace = $1::text AND topic = $2::text';
// Matches the expression in `streambus_events_key`. With the plain columns, a planner that has no statistics for a
// topic would scan the whole topic for each key.
const TOPIC_OF_KEY = `namespace || ' ' || topic = $1::text || ' ' || $2::text`;
const THROUGH = `(SELECT through FROM streambus_streams WHERE ${STREAM})`;
const SIZE = 'coalesce(octet_length(fields), octet_length(data) + coalesce(octet_length(meta), 0))';

/** A subquery hides the limit from the planner, which might otherwise sort all remaining rows if it expects few. */
const limit = (parameter: number) => `LIMIT (SELECT $${parameter}::text::integer)`;

/** The rows of `page` up to `bytes`, numbered by `place`, plus one row without `place` for the stream's last ID. */
function entries(page: string, order: string, bytes: string): string {
  return `
    SELECT id_ms || '-' || id_seq AS id, type, data, key, version::text, meta, fields, place::text
    FROM (
      SELECT *, row_number() OVER earlier AS place, sum(${SIZE}) OVER earlier - ${SIZE} AS bytes_before
      FROM (${page}) AS page WINDOW earlier AS (ORDER BY ${order} ROWS UNBOUNDED PRECEDING)
    ) AS sized
    WHERE bytes_before < ${bytes}
    UNION ALL SELECT ${THROUGH}, NULL, NULL, NULL, NULL, NULL, NULL, NULL`;
}

/** The values of one column, as rows.ts joins them. */
export const list = (parameter: number, type = 'text') =>
  `string_to_array($${parameter}::text, chr(31), '')::${type}[]`;

// The extra bounds on `id_ms` alone let Postgres prune table partitions.
const UP_TO = 'id_ms <= $4::text::bigint AND (id_ms, id_seq) <= ($4::text::bigint, $5::text::bigint)';
const AFTER = 'id_ms >= $6::text::bigint AND (id_ms, id_seq) > ($6::text::bigint, $7::text::bigint)';

/** $4 and $5 are the last ID, $6 and $7 the one to read after, $8 the most rows and $9 the bytes. */
export const PAGE = entries(
  `SELECT * FROM streambus_events WHERE ${STREAM} AND ${UP_TO} AND ${AFTER} ORDER BY id_ms, id_seq ${limit(8)}`,
  'id_ms, id_seq',
  '$9::text::bigint',
);

/** $4 and $5 are the parts of the IDs, and $6 the bytes. */
export const FIND = entries(
  `SELECT one.* FROM unnest(${list(4, 'bigint')}, ${list(5, 'bigint')}) AS asked (ms, seq),
  LATERAL (SELECT * FROM streambus_events WHERE ${STREAM} AND id_ms = ms AND id_seq = seq LIMIT 1) AS one`,
  'id_ms, id_seq',
  '$6::text::bigint',
);

export const COUNT_THROUGH = `
  SELECT position::text FROM streambus_events WHERE ${STREAM} AND ${UP_TO} ORDER BY id_ms DESC, id_seq DESC LIMIT 1`;

const lastVersion = (key: string) =>
  `SELECT version FROM streambus_events WHERE key = ${key} AND ${TOPIC_OF_KEY} AND version IS NOT NULL ORDER BY version DESC LIMIT 1`;

/** $4 is the keys. The extra row without a key carries the stream's last ID. */
export const VERSIONS = `
  SELECT asked AS key, version::text AS value
  FROM unnest(${list(4)}) AS asked, LATERAL (${lastVersion('asked COLLATE "C"')}) AS last
  UNION ALL SELECT NULL, ${THROUGH}`;

const SNAPSHOT = `${TOPIC} AND aggregate = $3::text AND key = $4::text`;

export const GET_SNAPSHOT = `SELECT snapshot FROM streambus_snapshots WHERE ${SNAPSHOT}`;

export const SAMPLE_SNAPSHOTS = `
  SELECT key, snapshot FROM streambus_snapshots WHERE ${TOPIC} AND aggregate = $3::text ORDER BY random() LIMIT $4::int`;

export const SET_SNAPSHOT = `
  WITH stored AS (INSERT INTO streambus_snapshots (namespace, topic, aggregate, key, snapshot)
  VALUES ($1::text, $2::text, $3::text, $4::text, $5::text)
  ON CONFLICT (namespace, topic, aggregate, key) DO UPDATE SET snapshot = excluded.snapshot) SELECT`;
