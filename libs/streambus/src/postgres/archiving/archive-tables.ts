import type { Component } from '../migrations.js';

/** `id_ms` is in the primary key, and no other index is unique, so the events can be partitioned by it. */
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
  ],
};
