import type {
  HandledEvent,
  LedgerGuard,
  LedgerMark,
  LedgerPlace,
  LedgerState,
  TransactionalLedger,
} from '../../core/consuming/ledger.js';
import { parseOptions } from '../../core/options.js';
import type { StoreSource } from '../../core/store-source.js';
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
import { markText, SWAP_MARK, type StateRow, stateColumns, stateOf } from './ledger-marks.js';
import { ledgerTables } from './ledger-tables.js';

const SWEEP_ROWS = 1_000;

// $3 is the TTL in milliseconds, which may be Infinity.
const EXPIRED_BEFORE = 'to_timestamp(greatest(0, extract(epoch FROM now())::float8 - $3::text::float8 / 1000))';

// $6 is the stream.
const CLAIMED = `txid_current()::text AS txid, ${stateColumns('$6')}`;
type Claim = StateRow & { txid: string };

// $5 is the business IDs, separated by commas. They are inserted in sorted order, so two batches cannot deadlock.
// A row's lock makes a concurrent claim wait for this transaction's outcome.
const CLAIM = `
  INSERT INTO streambus_ledger AS ledger (namespace, group_name, type, business_id)
  SELECT $1::text, $2::text, $4::text, decode(id, 'hex') FROM unnest(string_to_array($5::text, ',')) AS id ORDER BY id
  ON CONFLICT (namespace, group_name, type, business_id)
  DO UPDATE SET handled_at = now() WHERE ledger.handled_at < ${EXPIRED_BEFORE}
  RETURNING encode(business_id, 'hex') AS id, ${CLAIMED}`;

/**
 * When a business ID was handled, or NULL. It takes the next row in the primary key's order and then compares that. For a
 * plain comparison, a Postgres without statistics for the group would read all its rows through the index on `handled_at`.
 */
const handledAt = (type: string, hex: string) => `(
  SELECT handled_at FROM (
    SELECT * FROM streambus_ledger
    WHERE (namespace, group_name, type, business_id) >= ($1::text, $2::text, ${type}, decode(${hex}, 'hex'))
    ORDER BY namespace, group_name, type, business_id LIMIT 1
  ) AS next
  WHERE (namespace, group_name, type, business_id) = ($1::text, $2::text, ${type}, decode(${hex}, 'hex'))
)`;

// Gives those of the business IDs in $5 that have a row with one of the types in $4, a JSON array.
export const HAS_ANY = `
  SELECT id FROM unnest(string_to_array($5::text, ',')) AS id, json_array_elements_text($4::text::json) AS name
  WHERE ${handledAt('name', 'id')} >= ${EXPIRED_BEFORE}`;

// $3 is a JSON array of pairs: a type, and a business ID in hex.
const ANY_MISSING = `
  SELECT 1 AS missing FROM json_array_elements($3::text::json) AS pair
  WHERE ${handledAt('pair->>0', 'pair->>1')} IS NULL LIMIT 1`;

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
  readonly positions: PostgresPositions;

  constructor(
    private readonly database: Database<Tx>,
    namespace: string,
    private readonly createTables: boolean,
  ) {
    this.positions = new PostgresPositions(database, namespace, createTables);
  }

  async prepare(): Promise<void> {
    await migrate(this.database, ledgerTables, this.createTables);
    await this.positions.prepare();
  }

  async runOnce(
    record: HandledEvent,
    ttlMs: number,
    work: (tx: Tx) => Promise<void>,
    guard?: LedgerGuard,
  ): Promise<'ran' | 'duplicate'> {
    const { database } = this;
    const check = guard?.expect();
    const outcome = await database.runner.run(async (tx) => {
      const [claim] = (await this.claim(tx, [record], ttlMs, guard?.stream ?? '')).values();
      if (!claim) return 'duplicate';
      check?.(stateOf(claim));
      await work(tx);
      await database.assertStillOpen(tx, claim.txid);
      return 'ran';
    });
    if (outcome === 'ran') guard?.committed(record);
    return outcome;
  }

  async runAllOnce(
    records: readonly HandledEvent[],
    ttlMs: number,
    work: (tx: Tx, claimed: boolean[]) => Promise<void>,
    guard?: LedgerGuard,
  ): Promise<boolean[]> {
    const { database } = this;
    const check = guard?.expect();
    const ran = await database.runner.run(async (tx) => {
      const claims = await this.claim(tx, records, ttlMs, guard?.stream ?? '');
      const [claim] = claims.values();
      // If several records share a business ID, only the first counts as claimed.
      const claimed = records.map(({ businessId }) => claims.delete(toHex(businessId)));
      if (!claim) return claimed;
      check?.(stateOf(claim));
      await work(tx, claimed);
      await database.assertStillOpen(tx, claim.txid);
      return claimed;
    });
    if (ran.includes(true)) guard?.committed(records[ran.indexOf(true)]!);
    return ran;
  }

  /**
   * Claims events of one type and topic, and returns the successful claims by business ID in hex. A row does not name its
   * topic, so a type that the group handles on several topics gets a second row, with the type `<type> <topic>`. A plain
   * row that has no such second row counts for every topic.
   */
  private async claim(
    tx: Tx,
    records: readonly HandledEvent[],
    ttlMs: number,
    stream: string,
  ): Promise<Map<string, Claim>> {
    const { namespace, group, topic, type, aliases, topicsOfType } = records[0]!;
    const ask = async <Row>(sql: string, types: string, ids: string[], ...more: string[]) => {
      const params = [namespace, group, String(ttlMs), types, ids.join(), ...more];
      const rows = ids.length > 0 ? await this.database.rows<Row & { id: string }>(tx, sql, params) : [];
      return new Map(rows.map((row) => [row.id, row]));
    };
    const withRowOf = (types: string[], ids: string[]) => ask(HAS_ANY, JSON.stringify(types), ids);

    let ids = [...new Set(records.map(({ businessId }) => toHex(businessId)))];
    if (aliases) {
      const done = await withRowOf(
        aliases.map((alias) => (topicsOfType ? `${alias} ${topic}` : alias)),
        ids,
      );
      ids = ids.filter((id) => !done.has(id));
    }
    const claims = await ask<Claim>(CLAIM, type, ids, stream);
    if (!topicsOfType) return claims;
    const ofOtherTopics = await withRowOf(
      topicsOfType.map((other) => `${type} ${other}`),
      ids.filter((id) => !claims.has(id)),
    );
    return ask<Claim>(CLAIM, `${type} ${topic}`, [...claims.keys(), ...ofOtherTopics.keys()], stream);
  }

  async state({ namespace, group, stream }: LedgerPlace): Promise<LedgerState> {
    const [row] = await this.database.select<StateRow>(`SELECT ${stateColumns('$3')}`, [namespace, group, stream]);
    return stateOf(row!);
  }

  async swapMark({ namespace, group, stream }: LedgerPlace, expected: LedgerState, mark: LedgerMark): Promise<boolean> {
    const { database } = this;
    const params = [namespace, group, stream, expected.server, markText(expected.mark), markText(mark)];
    return (await database.readCommitted((tx) => database.rows(tx, SWAP_MARK, params))).length > 0;
  }

  async hasAll(records: readonly HandledEvent[]): Promise<boolean> {
    const [first] = records;
    if (!first) return true;
    const pairs = JSON.stringify(records.map(({ type, businessId }) => [type, toHex(businessId)]));
    return (await this.database.select(ANY_MISSING, [first.namespace, first.group, pairs])).length === 0;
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
 * Creates a ledger for `@ConsumerGroup(name, { ledger: { store } })`. The ledger records each handled event in the
 * transaction that the handler gets as `ctx.tx`, so writes through `ctx.tx` take effect exactly once. Boot fails with
 * `INVALID_CONFIG` if `source` is neither a pool nor a `TransactionRunner`, or if the tables are of another version and
 * cannot be upgraded.
 */
export function postgresLedger<Tx = unknown>(
  source: PostgresSource<Tx>,
  options: PostgresOptions = {},
): StoreSource<TransactionalLedger<Tx>> {
  const { createTables } = parseOptions(postgresOptionsSchema, options, 'postgresLedger');
  return {
    open: (resolve, namespace) =>
      new PostgresLedger(openDatabase(source, resolve, 'postgresLedger', 'handlers'), namespace, createTables),
  };
}
