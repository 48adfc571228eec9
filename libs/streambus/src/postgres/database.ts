import { z } from 'zod';
import { configError } from '../core/errors.js';
import { describeFailure } from '../core/reporting/failure.js';
import type { Resolve, Token } from '../core/store-source.js';
import { isPool, type PgPool, PoolRunner, transactionAborted } from './pool-runner.js';
import type { TransactionRunner } from './transaction-runner.js';
import { isWholePool, OwnPool } from './own-pool.js';

/** How a store reaches Postgres: a `pg` pool, a `TransactionRunner`, or the Nest injection token of either. */
export type PostgresSource<Tx = unknown> = PgPool | TransactionRunner<Tx> | Token;

/** Options that every Postgres store accepts. */
export interface PostgresOptions {
  /**
   * Whether the store creates and upgrades its tables at boot. Default `true`. With `false` it only checks them, and
   * you apply the SQL of `postgresSchema()` yourself.
   */
  createTables?: boolean;
}

export const postgresOptionsSchema = z.strictObject({ createTables: z.boolean().default(true) });

/**
 * The user's database, through whichever driver they use. Drivers differ in how they convert values and results, so
 * statements take text parameters (`$1::text::bigint`), return text columns, and are a SELECT if their rows are read.
 */
export class Database<Tx = unknown> {
  private schema: string | undefined;
  private readonly qualified = new Map<string, string>();

  /** Whether a statement outside a transaction block runs under READ COMMITTED. */
  private plainIsolation = false;

  constructor(
    readonly runner: TransactionRunner<Tx>,
    private readonly ownPool?: OwnPool,
  ) {}

  /** Ends the connections that it has opened for itself, if any. */
  disconnect(): void {
    this.ownPool?.disconnect();
  }

  /** Lets `change` do without a transaction block, where the database's default isolation allows that. */
  async learnIsolation(): Promise<void> {
    const [row] = await this.select<{ level: string }>(`SELECT current_setting('transaction_isolation') AS level`);
    this.plainIsolation = row?.level === 'read committed';
  }

  /**
   * Runs one SELECT that writes, and commits it. On a pool that takes one round trip, so a frozen process holds no
   * lock. `params` is called only once a connection has been acquired.
   */
  change<Row>(sql: string, params: () => string[]): Promise<Row[]> {
    const { runner } = this;
    const run = (tx: Tx) => this.rows<Row>(tx, sql, params());
    return runner instanceof PoolRunner && this.plainIsolation
      ? runner.alone((client) => run(client as Tx))
      : this.readCommitted(run);
  }

  /** From now on statements name the bus's tables with this schema, quoted, whatever `search_path` a transaction has. */
  settleIn(schema: string): void {
    this.schema = schema;
    this.qualified.clear();
  }

  /** Runs a transaction of the library's own, in which each statement sees all that has committed before it. */
  readCommitted<T>(work: (tx: Tx) => Promise<T>): Promise<T> {
    return this.runner.run(async (tx) => {
      await this.execute(tx, 'SET TRANSACTION ISOLATION LEVEL READ COMMITTED');
      return work(tx);
    });
  }

  /** Fails unless `tx` is still the transaction with this `txid_current()`, and can commit. */
  async assertStillOpen(tx: Tx, id: string): Promise<void> {
    const current = await this.transactionId(tx).catch((error: unknown) => {
      // Each ORM wraps the SQLSTATE in its own way.
      const aborted = (error as { code?: unknown } | null)?.code === '25P02';
      throw aborted || /transaction is aborted/.test(describeFailure(error).message)
        ? transactionAborted(error)
        : error;
    });
    if (current !== id) throw transactionAborted();
  }

  async execute(tx: Tx, sql: string, params: string[] = []): Promise<void> {
    await this.runner.query(tx, this.qualify(sql), params);
  }

  async rows<Row>(tx: Tx, sql: string, params: string[] = []): Promise<Row[]> {
    const result = await this.runner.query(tx, this.qualify(sql), params);
    const rows: unknown = Array.isArray(result) ? result : (result as { rows?: unknown } | null | undefined)?.rows;
    if (Array.isArray(rows)) return rows as Row[];
    throw configError('bad-wiring', 'TransactionRunner.query must resolve to an array of rows, or to { rows }.');
  }

  /** Runs one SELECT in a transaction of its own. */
  select<Row>(sql: string, params: string[] = []): Promise<Row[]> {
    const { runner } = this;
    const read = (tx: Tx) => this.rows<Row>(tx, sql, params);
    return runner instanceof PoolRunner ? runner.alone((client) => read(client as Tx)) : runner.run(read);
  }

  private qualify(sql: string): string {
    const { schema, qualified } = this;
    if (schema === undefined) return sql;
    if (!qualified.has(sql)) {
      const named = sql.replaceAll(/('?)\b(streambus_\w+)/g, (_, inText: string, table: string) =>
        inText ? `'${schema.replaceAll("'", "''")}.${table}` : `${schema}.${table}`,
      );
      qualified.set(sql, named);
    }
    return qualified.get(sql)!;
  }

  private async transactionId(tx: Tx): Promise<string> {
    const [row] = await this.rows<{ id: string }>(tx, 'SELECT txid_current()::text AS id');
    return row!.id;
  }
}

/** Handlers hold connections while they publish, and publishing waits for the archive and the key store. */
type Use = 'handlers' | 'publishing';
const usesOfRunners = new WeakMap<object, { use: Use; subject: string }>();

function refuseSharing(runner: object, use: Use, subject: string): void {
  const other = usesOfRunners.get(runner);
  if (!other || other.use === use) return void usesOfRunners.set(runner, { use, subject });
  throw configError(
    'bad-wiring',
    `${subject} and ${other.subject} have the same TransactionRunner. Handlers that publish would hold all its connections ` +
      'while publishing waits for one. Give postgresArchive and postgresKeyStore a pg Pool, or a runner with a pool of its own.',
  );
}

/**
 * Fails with `INVALID_CONFIG`, naming `subject`, if the source is neither a pool nor a runner, or if one runner would
 * serve both handlers and publishing. For `'publishing'` it opens its own pool, so call `disconnect()` at the end.
 */
export function openDatabase<Tx>(
  source: PostgresSource<Tx>,
  resolve: Resolve,
  subject: string,
  use?: Use,
): Database<Tx> {
  const isToken = typeof source === 'string' || typeof source === 'symbol' || typeof source === 'function';
  const found: unknown = isToken ? resolve(source) : source;
  if (isPool(found)) {
    const own = use === 'publishing' && isWholePool(found) ? new OwnPool(found) : undefined;
    return new Database(new PoolRunner(own ?? found) as TransactionRunner<unknown> as TransactionRunner<Tx>, own);
  }
  const runner = found as Partial<TransactionRunner<Tx>> | null | undefined;
  if (typeof runner?.run === 'function' && typeof runner.query === 'function') {
    if (use) refuseSharing(runner, use, subject);
    return new Database(runner as TransactionRunner<Tx>);
  }
  const expected = 'a pg Pool, a TransactionRunner (with run and query), or the injection token of either';
  throw configError('bad-option', `${subject}: expected ${expected}.`);
}

/** Users' text for a bytea column, through `decode($1::text, 'hex')`. A text column cannot hold NUL. */
export function toHex(text: string): string {
  return Buffer.from(text).toString('hex');
}

export function fromHex(hex: string): string {
  return Buffer.from(hex, 'hex').toString();
}

/**
 * Makes the transaction's commit durable, since Redis may then trim entries or store ciphertext that depends on it. The
 * timeout releases the row locks of a frozen process.
 */
export const BEGIN_CHANGE = `
  SELECT set_config('idle_in_transaction_session_timeout', '5s', true),
    CASE WHEN current_setting('synchronous_commit') = 'off' THEN set_config('synchronous_commit', 'on', true) END`;
