import type { Component } from '../migrations.js';

/** A destroyed key keeps its row, without the secret, so an erased key can be told apart from an unknown one. */
export const keyTables: Component = {
  name: 'keys',
  steps: [
    [
      `CREATE TABLE streambus_keys (
  id text COLLATE "C" PRIMARY KEY,
  namespace text COLLATE "C" NOT NULL,
  subject bytea NOT NULL,
  secret bytea,
  erased_at timestamptz
)`,
      'CREATE UNIQUE INDEX streambus_keys_live ON streambus_keys (subject, namespace) WHERE secret IS NOT NULL',
      'CREATE TABLE streambus_key_store (id text PRIMARY KEY, erasures bigint NOT NULL DEFAULT 0)',
      `INSERT INTO streambus_key_store (id) VALUES ('postgres ' || gen_random_uuid())`,
    ],
  ],
};
