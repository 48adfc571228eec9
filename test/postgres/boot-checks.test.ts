import { expect, it } from '@jest/globals';
import { CamelCasePlugin, CompiledQuery, Kysely, ParseJSONResultsPlugin, PostgresDialect } from 'kysely';
import {
  postgresArchive,
  postgresKeyStore,
  postgresLedger,
  postgresOutbox,
  postgresProjectionStore,
  postgresSchema,
  type PostgresSource,
  type TransactionRunner,
} from 'nestjs-streambus/postgres';
import pg from 'pg';
import { totals } from '../projecting/fixtures/projections.js';
import { type AppOptions, startApp } from '../support/app.js';
import { onCleanup } from '../support/cleanup.js';
import { paid } from '../support/events.js';
import { group } from '../support/groups.js';
import { freshDatabase } from '../support/postgres.js';
import { until } from '../support/until.js';
import { kyselyRunner } from './fixtures/drivers.js';

const billing = (source: PostgresSource, options = {}, handle = () => {}) =>
  group('billing', { ledger: { store: postgresLedger(source, options) } }, handle);

const stores: Record<string, (source: PostgresSource, options?: object) => AppOptions> = {
  ledger: (source, options) => ({ providers: [billing(source, options)] }),
  projections: (source, options) => ({ providers: [totals({ store: postgresProjectionStore(source, options) })] }),
  outbox: (source) => ({ outbox: postgresOutbox(source) }),
  archive: (source) => ({ archive: postgresArchive(source) }),
  keys: (source) => ({ personalData: { keys: postgresKeyStore(source) } }),
};

const refusal = (reason: string, words: string) => ({
  code: 'INVALID_CONFIG',
  reason,
  message: expect.stringContaining(words),
});

function withPlugins(pool: pg.Pool, { bypassed }: { bypassed: boolean }): TransactionRunner<any> {
  const plugins = [new ParseJSONResultsPlugin(), new CamelCasePlugin()];
  const db = new Kysely<any>({ dialect: new PostgresDialect({ pool }), plugins });
  return {
    run: (work) => db.transaction().execute(work),
    query: (tx, sql, params) => (bypassed ? tx.withoutPlugins() : tx).executeQuery(CompiledQuery.raw(sql, params)),
  };
}

it.each(Object.keys(stores))('refuses a runner that changes results, for the %s', async (store) => {
  const runner = withPlugins((await freshDatabase()).pool, { bypassed: false });
  await expect(startApp(stores[store]!(runner))).rejects.toMatchObject(refusal('bad-wiring', 'withoutPlugins'));
});

it('works beside plugins that the runner bypasses', async () => {
  const { pool } = await freshDatabase();
  const runner = withPlugins(pool, { bypassed: true });
  let handled = false;
  const providers = [billing(runner, {}, () => void (handled = true))];
  const { bus } = await startApp({ providers, outbox: postgresOutbox(runner), archive: postgresArchive(pool) });
  await runner.run((tx) => bus.publish(paid('A'), { tx }));
  await until('it is handled', () => handled);
});

it('refuses a database that is not UTF-8', async () => {
  const { pool, url } = await freshDatabase();
  const name = `${new URL(url).pathname.slice(1)}_latin`;
  await pool.query(`CREATE DATABASE ${name} ENCODING 'LATIN1' LOCALE 'C' TEMPLATE template0`);
  const latin = new pg.Pool({ connectionString: Object.assign(new URL(url), { pathname: `/${name}` }).href });
  onCleanup(async () => {
    await latin.end();
    await pool.query(`DROP DATABASE ${name} WITH (FORCE)`);
  });
  await expect(startApp(stores.outbox!(latin))).rejects.toMatchObject(refusal('unsupported-server', 'LATIN1'));
});

it.each(['ledger', 'projections'] as const)('refuses the %s without the positions table', async (store) => {
  const { pool } = await freshDatabase();
  await pool.query(postgresSchema(store));
  await expect(startApp(stores[store]!(pool, { createTables: false }))).rejects.toMatchObject(
    refusal('tables-outdated', "postgresSchema('positions'"),
  );
});

it('refuses one runner for a ledger and the archive', async () => {
  const runner = kyselyRunner((await freshDatabase()).pool);
  await expect(startApp({ providers: [billing(runner)], archive: postgresArchive(runner) })).rejects.toMatchObject(
    refusal('bad-wiring', 'postgresKeyStore a pg Pool'),
  );
});
