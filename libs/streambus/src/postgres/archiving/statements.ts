// In every statement $1 is the namespace. In those about a stream, $2 is its topic and $3 its partition.

const TOPIC = 'namespace = $1::text AND topic = $2::text';
// As the keys' index has it. Given the plain columns, a planner that does not know a topic yet scans all of it for each key.
const TOPIC_OF_KEY = `namespace || ' ' || topic = $1::text || ' ' || $2::text`;
const STREAM = `${TOPIC} AND partition = $3::text::integer`;
const THROUGH = `(SELECT through FROM streambus_streams WHERE ${STREAM})`;
const EXTENT = 'events::text, first, through, trimmed::text, trimmed_through';
const SIZE = 'coalesce(octet_length(fields), octet_length(data) + coalesce(octet_length(meta), 0))';

/** Hidden from the planner, which would otherwise sort all that is left wherever it expects few rows. */
const limit = (parameter: number) => `LIMIT (SELECT $${parameter}::text::integer)`;

/** The rows of `page` until their size has passed `bytes`, each with its place, and one row without a place that has `through` and `more`. */
function entries(page: string, order: string, bytes: string, more = 'NULL'): string {
  return `
    SELECT id_ms || '-' || id_seq AS id, type, data, key, version::text, meta, fields, place::text
    FROM (
      SELECT *, row_number() OVER earlier AS place, sum(${SIZE}) OVER earlier - ${SIZE} AS bytes_before
      FROM (${page}) AS page WINDOW earlier AS (ORDER BY ${order} ROWS UNBOUNDED PRECEDING)
    ) AS sized
    WHERE bytes_before < ${bytes}
    UNION ALL SELECT ${THROUGH}, NULL, NULL, NULL, ${more}, NULL, NULL, NULL`;
}

export const STREAMS = `
  SELECT topic, partition::text, notes, ${EXTENT} FROM streambus_streams WHERE namespace = $1::text
  ORDER BY topic, streambus_streams.partition`;

/** $4 is the server, and $5 and $6 what was trimmed. It waits for an append that is under way. */
export const BIND = `
  INSERT INTO streambus_streams AS stream (namespace, topic, partition, server, trimmed, trimmed_through, through)
  VALUES ($1::text, $2::text, $3::text::integer, $4::text, $5::text::bigint, $6::text, $6::text)
  ON CONFLICT (namespace, topic, partition) DO UPDATE SET server = excluded.server WHERE stream.server <> excluded.server`;

export const EXTENT_OF = `SELECT ${EXTENT} FROM streambus_streams WHERE ${STREAM}`;

export const NOTE = `UPDATE streambus_streams SET notes = $4::text WHERE ${STREAM}`;

/** The values of one column, as rows.ts joins them. */
const list = (parameter: number, type = 'text') => `string_to_array($${parameter}::text, chr(31), '')::${type}[]`;

/** $4 is the server, $5 the expected end, $6 and $7 the first and last ID, and $8 how many. Gives a row if it has appended. */
export const APPEND = `
  WITH moved AS (
    UPDATE streambus_streams SET first = coalesce(first, $6::text), through = $7::text, events = events + $8::text::bigint
    WHERE ${STREAM} AND server = $4::text AND through = $5::text
    RETURNING events - $8::text::bigint AS before
  ), added AS (
    INSERT INTO streambus_events
      (namespace, topic, partition, position, recorded_at, occurred_at, id_ms, id_seq, version, key, type, data, meta, fields)
    SELECT $1::text, $2::text, $3::text::integer, before + place, to_timestamp(id_ms / 1000::float8),
      to_timestamp(coalesce(occurred_ms, id_ms) / 1000::float8), id_ms, id_seq, version, key, type, data, meta, fields
    FROM moved, unnest(
      ${list(9, 'bigint')}, ${list(10, 'bigint')}, ${list(11, 'bigint')}, ${list(12, 'bigint')},
      ${list(13)}, ${list(14)}, ${list(15)}, ${list(16)}, ${list(17)}
    ) WITH ORDINALITY AS given (id_ms, id_seq, occurred_ms, version, key, type, data, meta, fields, place)
  )
  SELECT 'yes' AS appended FROM moved`;

// The plain bounds let Postgres leave out partitions.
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

/**
 * $4 is the key, $5 the version to begin at, and $6 the most rows. The last row's `version` is the key's, followed by the
 * ID of an entry that has the key and no version.
 */
export function keyPage(order: 'oldest-first' | 'newest-first'): string {
  const [from, by] = order === 'oldest-first' ? ['>=', 'version'] : ['<=', 'version DESC'];
  const ofKey = `FROM streambus_events WHERE key = $4::text AND ${TOPIC_OF_KEY}`;
  const foreign = `SELECT id_ms || '-' || id_seq ${ofKey} AND version IS NULL ORDER BY version LIMIT 1`;
  const page = `SELECT * ${ofKey} AND version ${from} $5::text::bigint ORDER BY ${by} ${limit(6)}`;
  return entries(
    page,
    by,
    String(1024 * 1024),
    `concat_ws(' ', coalesce((${lastVersion('$4::text')}), 0), (${foreign}))`,
  );
}

/** $4 is the keys. A row without a key has `through`. */
export const VERSIONS = `
  SELECT asked AS key, version::text AS value
  FROM unnest(${list(4)}) AS asked, LATERAL (${lastVersion('asked COLLATE "C"')}) AS last
  UNION ALL SELECT NULL, ${THROUGH}`;

const SNAPSHOT = `${TOPIC} AND aggregate = $3::text AND key = $4::text`;

export const GET_SNAPSHOT = `SELECT snapshot FROM streambus_snapshots WHERE ${SNAPSHOT}`;

export const SAMPLE_SNAPSHOTS = `
  SELECT key, snapshot FROM streambus_snapshots WHERE ${TOPIC} AND aggregate = $3::text ORDER BY random() LIMIT $4::int`;

export const SET_SNAPSHOT = `
  INSERT INTO streambus_snapshots (namespace, topic, aggregate, key, snapshot)
  VALUES ($1::text, $2::text, $3::text, $4::text, $5::text)
  ON CONFLICT (namespace, topic, aggregate, key) DO UPDATE SET snapshot = excluded.snapshot`;
