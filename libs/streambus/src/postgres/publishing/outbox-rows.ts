import { randomUUID } from 'node:crypto';
import type { EncodedEvent } from '../../core/events/entry.js';
import { type Database, fromHex, toHex } from '../database.js';
import { migrate, migrateWithin } from '../migrations.js';
import { outboxTables } from './outbox-tables.js';

const INSERT_ROWS = 100;
const BATCH_ROWS = 500;
const BATCH_BYTES = 4 * 1024 * 1024;
/** Postgres ends a relay's transaction after this much idle time, so a frozen relay cannot keep the lock. */
const TURN_TIMEOUT = '30s';

const INSERT = `
  INSERT INTO streambus_outbox (namespace, id, topic, type, key, business_id, data, meta, digest, ignore_changes)
  SELECT $1::text, id, topic, type, decode(key, 'hex'), decode(business, 'hex'), data, meta, digest, lenient::boolean
  FROM json_to_recordset($2::text::json)
    AS given (id uuid, topic text, type text, key text, business text, data text, meta text, digest text, lenient text)`;

const WAITING = 'FROM streambus_outbox WHERE namespace = $1::text AND error IS NULL ORDER BY position';

// The table is usually empty when it is analysed, so the planner would read a whole backlog for every batch.
const TAKE_TURN = `
  SELECT set_config('idle_in_transaction_session_timeout', '${TURN_TIMEOUT}', true) AS timeout,
    set_config('enable_seqscan', 'off', true) AS seqscan, set_config('enable_bitmapscan', 'off', true) AS bitmapscan,
    set_config('enable_sort', 'off', true) AS sort
  WHERE pg_try_advisory_xact_lock('streambus_outbox'::regclass::oid::int, hashtext($1::text))`;

// No cursor is kept, so a transaction that commits late is never passed over.
const OLDEST = `
  SELECT id::text, topic, type, encode(key, 'hex') AS key, encode(business_id, 'hex') AS business,
    data, meta, digest, ignore_changes::text AS lenient
  FROM (
    SELECT *, sum(bytes) OVER (ORDER BY position) - bytes AS bytes_before
    FROM (
      SELECT *, octet_length(data) + octet_length(meta) AS bytes ${WAITING} LIMIT ${BATCH_ROWS}
    ) AS oldest
  ) AS sized
  WHERE bytes_before < ${BATCH_BYTES} ORDER BY position`;

/** A row as it travels to and from Postgres: all text, with the key and business ID in hex. */
interface Row {
  id: string;
  topic: string;
  type: string;
  key: string | null;
  business: string | null;
  data: string;
  meta: string;
  digest: string;
  lenient: string;
}

export interface WaitingEvent {
  id: string;
  event: EncodedEvent;
}

/** One namespace's rows in the outbox table. */
export class OutboxRows<Tx = unknown> {
  private prepared = false;

  constructor(
    private readonly database: Database<Tx>,
    private readonly namespace: string,
    private readonly createTables: boolean,
  ) {}

  async prepare(): Promise<void> {
    await migrate(this.database, outboxTables, this.createTables);
    this.prepared = true;
  }

  /** Resolves to the new rows' IDs, in input order. */
  async insert(tx: Tx, events: readonly EncodedEvent[]): Promise<string[]> {
    // This can run before boot has prepared the tables. The caller may hold the pool's last connection, so use `tx`.
    const database = this.prepared
      ? this.database
      : await migrateWithin(this.database, tx, outboxTables, this.createTables);
    const rows = events.map(toRow);
    for (let start = 0; start < rows.length; start += INSERT_ROWS) {
      await database.execute(tx, INSERT, [this.namespace, JSON.stringify(rows.slice(start, start + INSERT_ROWS))]);
    }
    return rows.map(({ id }) => id);
  }

  async hasWaiting(): Promise<boolean> {
    return (await this.database.select(`SELECT 1 AS found ${WAITING} LIMIT 1`, [this.namespace])).length > 0;
  }

  /** Runs `work` on the oldest rows, unless there are none or another relay holds the lock. True if it ran. */
  async withOldest(work: (tx: Tx, batch: WaitingEvent[]) => Promise<void>): Promise<boolean> {
    const { database } = this;
    const params = [this.namespace];
    if (!(await this.hasWaiting())) return false;
    return database.readCommitted(async (tx) => {
      if ((await database.rows(tx, TAKE_TURN, params)).length === 0) return false;
      const rows = await database.rows<Row>(tx, OLDEST, params);
      if (rows.length > 0) await work(tx, rows.map(fromRow));
      return rows.length > 0;
    });
  }

  remove(tx: Tx, ids: readonly string[]): Promise<void> {
    return this.database.execute(tx, 'DELETE FROM streambus_outbox WHERE id = ANY ($1::text::uuid[])', [
      `{${ids.join()}}`,
    ]);
  }

  /** Stores the error in the row, which the relay then skips. */
  setAside(tx: Tx, id: string, error: string): Promise<void> {
    const sql = 'UPDATE streambus_outbox SET error = $2::text WHERE id = $1::text::uuid';
    return this.database.execute(tx, sql, [id, error.replaceAll('\0', '\\u0000')]);
  }

  async countSetAside(): Promise<number> {
    const sql = 'SELECT count(*)::text AS count FROM streambus_outbox WHERE namespace = $1::text AND error IS NOT NULL';
    const [row] = await this.database.select<{ count: string }>(sql, [this.namespace]);
    return Number(row?.count);
  }
}

function toRow({ topic, type, key, businessId, data, meta, digest, ignoreChanges }: EncodedEvent): Row {
  const hex = (text: string | undefined) => (text === undefined ? null : toHex(text));
  const lenient = String(ignoreChanges === true);
  return { id: randomUUID(), topic, type, key: hex(key), business: hex(businessId), data, meta, digest, lenient };
}

function fromRow({ id, topic, type, key, business, data, meta, digest, lenient }: Row): WaitingEvent {
  const text = (hex: string | null) => (hex === null ? undefined : fromHex(hex));
  const ignoreChanges = lenient === 'true';
  return { id, event: { topic, type, key: text(key), businessId: text(business), data, meta, digest, ignoreChanges } };
}
