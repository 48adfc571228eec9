import type { HandledEvent, TransactionalLedger } from '../../core/consuming/ledger.js';
import { parseOptions } from '../../core/options.js';
import type { StoreSource } from '../../core/store-source.js';
import type { Positions } from '../../core/log/loss-detector.js';
import {
  type Database,
  openDatabase,
  type PostgresOptions,
  postgresOptionsSchema,
  type PostgresSource,
  toHex,
} from '../database.js';
import { migrate } from '../migrations.js';
import { PostgresPositions } from '../positions.js';
import { ledgerTables } from './ledger-tables.js';

const SWEEP_ROWS = 1_000;

// $3 is the TTL in milliseconds, which may be Infinity.
const EXPIRED_BEFORE = 'to_timestamp(greatest(0, extract(epoch FROM now())::float8 - $3::text::float8 / 1000))';

// The row's lock makes a concurrent claim wait for this transaction's outcome.
const CLAIM = `
  WITH claimed AS (
    INSERT INTO streambus_ledger AS ledger (namespace, group_name, type, business_id)
    VALUES ($1::text, $2::text, $4::text, decode($5::text, 'hex'))
    ON CONFLICT (namespace, group_name, type, business_id)
    DO UPDATE SET handled_at = now() WHERE ledger.handled_at < ${EXPIRED_BEFORE}
    RETURNING 1
  )
  SELECT txid_current()::text AS txid FROM claimed`;

// $5 is the business IDs with commas between them. In one order, so that two batches cannot wait for each other.
const CLAIM_ALL = `
  INSERT INTO streambus_ledger AS ledger (namespace, group_name, type, business_id)
  SELECT $1::text, $2::text, $4::text, decode(id, 'hex') FROM unnest(string_to_array($5::text, ',')) AS id ORDER BY id
  ON CONFLICT (namespace, group_name, type, business_id)
  DO UPDATE SET handled_at = now() WHERE ledger.handled_at < ${EXPIRED_BEFORE}
  RETURNING encode(business_id, 'hex') AS id, txid_current()::text AS txid`;

// $4 is a JSON array of types.
const HAS_ANY = `
  SELECT txid_current()::text AS txid FROM streambus_ledger
  WHERE namespace = $1::text AND group_name = $2::text AND business_id = decode($5::text, 'hex')
    AND type = ANY (ARRAY(SELECT json_array_elements_text($4::text::json))) AND handled_at >= ${EXPIRED_BEFORE}`;

const SWEEP = `
  WITH swept AS (
    DELETE FROM streambus_ledger WHERE ctid = ANY (ARRAY(
      SELECT ctid FROM streambus_ledger
      WHERE namespace = $1::text AND group_name = $2::text AND handled_at < ${EXPIRED_BEFORE}
      ORDER BY handled_at LIMIT ${SWEEP_ROWS} FOR UPDATE SKIP LOCKED
    ))
    RETURNING 1
  )
  SELECT count(*)::text AS count FROM swept`;

class PostgresLedger<Tx> implements TransactionalLedger<Tx> {
  readonly positions: Positions;

  constructor(
    private readonly database: Database<Tx>,
    namespace: string,
    private readonly createTables: boolean,
  ) {
    this.positions = new PostgresPositions(database, namespace, createTables);
  }

  prepare(): Promise<void> {
    return migrate(this.database, ledgerTables, this.createTables);
  }

  runOnce(record: HandledEvent, ttlMs: number, work: (tx: Tx) => Promise<void>): Promise<'ran' | 'duplicate'> {
    const { database } = this;
    return database.runner.run(async (tx) => {
      const claim = await this.claim(tx, record, ttlMs);
      if (!claim) return 'duplicate';
      await work(tx);
      await database.assertStillOpen(tx, claim.txid);
      return 'ran';
    });
  }

  runAllOnce(
    records: readonly HandledEvent[],
    ttlMs: number,
    work: (tx: Tx, claimed: boolean[]) => Promise<void>,
  ): Promise<boolean[]> {
    const { database } = this;
    return database.runner.run(async (tx) => {
      const txids = await this.claimAll(tx, records, ttlMs);
      const [txid] = txids.values();
      // Of several with one business ID, the first.
      const claimed = records.map(({ businessId }) => txids.delete(toHex(businessId)));
      if (txid === undefined) return claimed;
      await work(tx, claimed);
      await database.assertStillOpen(tx, txid);
      return claimed;
    });
  }

  /** Gives the transaction's ID by each business ID that it has claimed, in hex. */
  private async claimAll(tx: Tx, records: readonly HandledEvent[], ttlMs: number): Promise<Map<string, string>> {
    const byId = new Map(records.map((record) => [toHex(record.businessId), record]));
    const { namespace, group, type, aliases, topicsOfType } = records[0]!;
    if (!topicsOfType && !aliases) {
      const params = [namespace, group, String(ttlMs), type, [...byId.keys()].join()];
      return new Map(
        (await this.database.rows<{ id: string; txid: string }>(tx, CLAIM_ALL, params)).map(({ id, txid }) => [
          id,
          txid,
        ]),
      );
    }
    const txids = new Map<string, string>();
    for (const id of [...byId.keys()].toSorted()) {
      const claim = await this.claim(tx, byId.get(id)!, ttlMs);
      if (claim) txids.set(id, claim.txid);
    }
    return txids;
  }

  /**
   * A row does not name its topic. So a type that the group handles on several gets a second row, of `<type> <topic>`, and
   * a first row with no second beside it counts for them all.
   */
  private async claim(tx: Tx, record: HandledEvent, ttlMs: number): Promise<{ txid: string } | undefined> {
    const { namespace, group, topic, type, businessId, topicsOfType } = record;
    const ask = async (sql: string, types: string) =>
      (
        await this.database.rows<{ txid: string }>(tx, sql, [namespace, group, String(ttlMs), types, toHex(businessId)])
      )[0];
    if (
      record.aliases &&
      (await ask(HAS_ANY, JSON.stringify(record.aliases.map((alias) => (topicsOfType ? `${alias} ${topic}` : alias)))))
    )
      return undefined;
    const first = await ask(CLAIM, type);
    if (!topicsOfType) return first;
    const placed = first ?? (await ask(HAS_ANY, JSON.stringify(topicsOfType.map((other) => `${type} ${other}`))));
    return placed && ask(CLAIM, `${type} ${topic}`);
  }

  async sweep({ namespace, group }: Pick<HandledEvent, 'namespace' | 'group'>, ttlMs: number): Promise<boolean> {
    const { database } = this;
    const [swept] = await database.readCommitted((tx) =>
      database.rows<{ count: string }>(tx, SWEEP, [namespace, group, String(ttlMs)]),
    );
    return Number(swept?.count) === SWEEP_ROWS;
  }
}

/**
 * A ledger for `@ConsumerGroup(name, { ledger: { store } })`. It records each event in the transaction that the handler
 * gets as `ctx.tx`, so what the handler writes there happens exactly once. Boot fails with `INVALID_CONFIG` if the
 * source is neither a pool nor a runner, or if the tables are of another version and cannot be upgraded.
 */
export function postgresLedger<Tx = unknown>(
  source: PostgresSource<Tx>,
  options: PostgresOptions = {},
): StoreSource<TransactionalLedger<Tx>> {
  const { createTables } = parseOptions(postgresOptionsSchema, options, 'postgresLedger');
  return {
    open: (resolve, namespace) =>
      new PostgresLedger(openDatabase(source, resolve, 'postgresLedger'), namespace, createTables),
  };
}
