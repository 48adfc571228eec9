import { randomUUID } from 'node:crypto';
import pg from 'pg';
import { findOrStartPostgres } from '../../scripts/lib/postgres.mjs';
import { onCleanup, onFileCleanup } from './cleanup.js';

export interface Database {
  url: string;
  pool: pg.Pool;
  /** Ends the pool and drops the database, whoever is still connected. Safe to call twice. */
  drop(): Promise<void>;
}

let server: ReturnType<typeof findOrStartPostgres> | undefined;

/**
 * An empty database, on the server that `npm test` shares, at DATABASE_URL, or else on one that the first call starts.
 * It is dropped after the test (or file) that made it. Outside jest, call `drop` and then `stopPostgres`.
 */
export async function freshDatabase(poolOptions: pg.PoolConfig = {}): Promise<Database> {
  if (!server) {
    const url = process.env.TEST_POSTGRES_URL;
    server = url ? Promise.resolve({ url, started: undefined }) : findOrStartPostgres();
    onFileCleanup(stopPostgres);
  }
  const serverUrl = (await server).url;
  const name = `streambus_test_${randomUUID().replaceAll('-', '')}`;
  await runOn(serverUrl, `CREATE DATABASE ${name}`);

  const url = Object.assign(new URL(serverUrl), { pathname: `/${name}` }).href;
  const pool = new pg.Pool({ connectionString: url, ...poolOptions });
  let dropped: Promise<void> | undefined;

  async function dropOnce() {
    // Dropping ends connections that are still open, and each reports that as an error.
    pool.on('error', () => {});
    const ended = pool.ending ? undefined : pool.end();
    await runOn(serverUrl, `DROP DATABASE ${name} WITH (FORCE)`);
    // A client that was never released would keep `end` waiting for good.
    if (pool.totalCount === 0) await ended;
  }

  const drop = () => (dropped ??= dropOnce());
  onCleanup(drop);
  return { url, pool, drop };
}

/** Stops the server that `freshDatabase` started, if it started one. */
export async function stopPostgres(): Promise<void> {
  const found = await server?.catch(() => undefined);
  server = undefined;
  await found?.started?.stop();
}

async function runOn(url: string, sql: string): Promise<void> {
  const client = new pg.Client(url);
  await client.connect();
  try {
    await client.query(sql);
  } finally {
    await client.end();
  }
}
