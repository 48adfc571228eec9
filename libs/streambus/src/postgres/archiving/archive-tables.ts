import type { Component } from '../migrations.js';
import { ARCHIVE_FUNCTIONS } from './functions.js';

/**
 * `streambus_events` can be partitioned by `id_ms`, which is part of its only unique index. An index on `stream + 0` is
 * used only by statements that spell it that way, so a look-up by ID or name is never planned as a stream scan.
 */
export const archiveTables: Component = {
  name: 'archive',
  steps: [
    [
      `CREATE TABLE streambus_events (
  id_ms bigint NOT NULL,
  id_seq bigint NOT NULL,
  position bigint NOT NULL,
  version bigint,
  recorded_at timestamptz NOT NULL,
  occurred_at timestamptz NOT NULL,
  partition integer NOT NULL,
  namespace text COLLATE "C" NOT NULL,
  topic text COLLATE "C" NOT NULL,
  key text COLLATE "C",
  type text,
  data text,
  meta text,
  fields text,
  PRIMARY KEY (namespace, topic, partition, id_ms, id_seq)
)`,
      `CREATE INDEX streambus_events_key ON streambus_events (key, (namespace || ' ' || topic), version) WHERE key IS NOT NULL`,
      `CREATE TABLE streambus_streams (
  namespace text NOT NULL,
  topic text NOT NULL,
  partition integer NOT NULL,
  events bigint NOT NULL DEFAULT 0,
  first text,
  through text NOT NULL,
  trimmed bigint NOT NULL,
  trimmed_through text NOT NULL,
  server text NOT NULL,
  notes text,
  PRIMARY KEY (namespace, topic, partition)
)`,
      `CREATE TABLE streambus_snapshots (
  namespace text NOT NULL,
  topic text NOT NULL,
  aggregate text NOT NULL,
  key text NOT NULL,
  snapshot text NOT NULL,
  PRIMARY KEY (namespace, topic, aggregate, key)
)`,
    ],
    [
      `CREATE TABLE streambus_records (
  namespace text NOT NULL,
  kind text NOT NULL,
  name text COLLATE "C" NOT NULL,
  json text NOT NULL,
  due_ms bigint,
  PRIMARY KEY (namespace, kind, name)
)`,
      'CREATE INDEX streambus_records_due ON streambus_records (namespace, kind, due_ms) WHERE due_ms IS NOT NULL',
      // Format 2 kept the topic's record and its groups' positions in `notes`. `adoptNotes` moves them into rows.
      `UPDATE streambus_streams SET notes = '{}' WHERE notes IS NULL`,
      `ALTER TABLE streambus_streams
  DROP COLUMN server,
  ADD COLUMN id integer GENERATED ALWAYS AS IDENTITY,
  ADD COLUMN identity uuid NOT NULL DEFAULT gen_random_uuid(),
  ADD COLUMN copied_after text DEFAULT '0-0',
  ADD COLUMN passed_ms bigint NOT NULL DEFAULT 0,
  ADD COLUMN unversioned bigint NOT NULL DEFAULT 0,
  ADD COLUMN scheduled bigint NOT NULL DEFAULT 0,
  ADD COLUMN refused bigint NOT NULL DEFAULT 0,
  ADD COLUMN last_schedule text NOT NULL DEFAULT '0-0',
  ADD COLUMN open_instances bigint NOT NULL DEFAULT 0`,
      // Snapshots written in format 2 would never be used again.
      'DELETE FROM streambus_snapshots',
      `CREATE TABLE streambus_tokens (
  stream integer NOT NULL,
  name text COLLATE "C" NOT NULL,
  record text NOT NULL,
  PRIMARY KEY (stream, name)
)`,
      `CREATE TABLE streambus_schedules (
  stream integer NOT NULL,
  id text COLLATE "C" NOT NULL,
  id_ms bigint GENERATED ALWAYS AS (split_part(id, '-', 1)::bigint) STORED,
  id_seq bigint GENERATED ALWAYS AS (split_part(id, '-', 2)::bigint) STORED,
  due_ms bigint NOT NULL,
  refused boolean NOT NULL,
  name text COLLATE "C",
  token text COLLATE "C",
  record text NOT NULL,
  PRIMARY KEY (id, stream)
)`,
      'CREATE INDEX streambus_schedules_due ON streambus_schedules ((stream + 0), refused, due_ms, id_ms, id_seq)',
      'CREATE INDEX streambus_schedules_name ON streambus_schedules (name) WHERE name IS NOT NULL',
      `CREATE TABLE streambus_instances (
  stream integer NOT NULL,
  id text COLLATE "C" NOT NULL,
  open_ms bigint,
  due_ms bigint,
  waiting_ms bigint,
  PRIMARY KEY (id, stream)
)`,
      ...['open', 'due', 'waiting'].map(
        (list) =>
          `CREATE INDEX streambus_instances_${list} ON streambus_instances ((stream + 0), ${list}_ms, id) WHERE ${list}_ms IS NOT NULL`,
      ),
      `CREATE TABLE streambus_groups (
  stream integer NOT NULL,
  name text NOT NULL,
  revision text NOT NULL,
  place text NOT NULL,
  record text,
  PRIMARY KEY (stream, name)
)`,
      `CREATE TABLE streambus_group_rows (
  stream integer NOT NULL,
  group_name text NOT NULL,
  name text COLLATE "C" NOT NULL,
  value text NOT NULL,
  PRIMARY KEY (stream, group_name, name)
)`,
      ...ARCHIVE_FUNCTIONS,
    ],
  ],
};
