import { EventEmitter } from 'node:events';
import { configError, StreamBusError } from '../core/errors.js';
import type { TransactionRunner } from './transaction-runner.js';

/** What the stores use of `pg`'s `PoolClient`. */
export interface PgClient {
  query(sql: string, params?: unknown[]): Promise<{ command: string }>;
  release(destroy?: boolean): void;
  on(event: 'error', listener: () => void): unknown;
  off(event: 'error', listener: () => void): unknown;
}

/** What the stores use of `pg`'s `Pool`. */
export interface PgPool {
  readonly totalCount: number;
  connect(): Promise<PgClient>;
  on(event: 'error', listener: () => void): unknown;
  listenerCount(event: 'error'): number;
}

export function isPool(value: unknown): value is PgPool {
  const pool = value as Partial<PgPool> | null | undefined;
  return typeof pool?.connect === 'function' && typeof pool.totalCount === 'number';
}

export function transactionAborted(cause?: unknown): StreamBusError {
  const message =
    'The Postgres transaction cannot commit: a statement in it failed and the error was swallowed, or it was ended ' +
    'early. Let SQL errors propagate or recover with a savepoint, and leave COMMIT and ROLLBACK to the bus.';
  return new StreamBusError('TRANSACTION_ABORTED', message, { cause });
}

// An 'error' event that nobody hears ends the process. A lost connection also fails the next statement, which reports it.
const ignore = (): void => {};

/** The pool takes its own listener off a client before `connect()` resolves, and an error can fall between the two. */
function watchClient(client: EventEmitter): void {
  if (!client.listeners('error').includes(ignore)) client.on('error', ignore);
}

/** Transactions on a `pg` pool. */
export class PoolRunner implements TransactionRunner<PgClient> {
  constructor(private readonly pool: PgPool) {
    if (pool.listenerCount('error') === 0) pool.on('error', ignore);
    if (pool instanceof EventEmitter && !pool.listeners('acquire').includes(watchClient))
      pool.on('acquire', watchClient);
  }

  async run<T>(work: (tx: PgClient) => Promise<T>): Promise<T> {
    const client = await this.pool.connect();
    client.on('error', ignore);
    let broken = false;
    try {
      await client.query('BEGIN');
      const result = await work(client);
      // Postgres answers the COMMIT of an aborted transaction with ROLLBACK, not with an error.
      if ((await client.query('COMMIT')).command !== 'COMMIT') throw transactionAborted();
      return result;
    } catch (error) {
      await client.query('ROLLBACK').catch(() => (broken = true));
      throw error;
    } finally {
      client.release(broken);
      client.off('error', ignore);
    }
  }

  /** For one statement, which needs no round trips for BEGIN and COMMIT. */
  async alone<T>(work: (client: PgClient) => Promise<T>): Promise<T> {
    const client = await this.pool.connect();
    client.on('error', ignore);
    let failed = true;
    try {
      const result = await work(client);
      failed = false;
      return result;
    } finally {
      client.release(failed);
      client.off('error', ignore);
    }
  }

  async query(tx: PgClient, sql: string, params: unknown[]): Promise<unknown> {
    if (isPool(tx) || typeof (tx as Partial<PgClient> | null)?.query !== 'function') {
      const message = 'The option "tx" is not a pg client. Pass the client on which you ran BEGIN, not its pool.';
      throw configError('bad-option', message);
    }
    return tx.query(sql, params);
  }
}
