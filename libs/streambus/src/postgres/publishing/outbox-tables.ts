import type { Component } from '../migrations.js';

/**
 * A row takes its position again as its transaction commits. A transaction that waited for another, or saw its writes,
 * then comes after it, whichever of them published first, and writers need no lock that could deadlock with their own.
 * The trigger finds the row by ctid, since reading an index or the table makes SERIALIZABLE writers conflict.
 */
export const outboxTables: Component = {
  name: 'outbox',
  steps: [
    [
      `CREATE TABLE streambus_outbox (
  id uuid PRIMARY KEY,
  position bigint GENERATED ALWAYS AS IDENTITY,
  namespace text NOT NULL,
  topic text NOT NULL,
  type text NOT NULL,
  key bytea,
  business_id bytea,
  data text NOT NULL,
  meta text NOT NULL,
  digest text NOT NULL,
  ignore_changes boolean NOT NULL,
  created_at timestamptz NOT NULL DEFAULT now(),
  error text
)`,
      'CREATE INDEX streambus_outbox_waiting ON streambus_outbox (namespace, position) WHERE error IS NULL',
      `CREATE OR REPLACE FUNCTION streambus_outbox_place() RETURNS trigger LANGUAGE plpgsql
SET enable_seqscan = off SET search_path FROM CURRENT AS $$
BEGIN
  UPDATE streambus_outbox SET position = DEFAULT WHERE ctid = NEW.ctid;
  RETURN NULL;
END
$$`,
      `CREATE CONSTRAINT TRIGGER streambus_outbox_place AFTER INSERT ON streambus_outbox
  DEFERRABLE INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION streambus_outbox_place()`,
    ],
    // Tables of format 1 have a trigger that finds them by the search path of the committing transaction.
    ['ALTER FUNCTION streambus_outbox_place() SET search_path FROM CURRENT'],
  ],
};
