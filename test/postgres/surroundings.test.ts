import { expect, it } from '@jest/globals';
import { BusAdmin, BusHealth, EventType } from 'nestjs-streambus';
import { postgresLedger, postgresOutbox, postgresProjectionStore, postgresSchema } from 'nestjs-streambus/postgres';
import pg from 'pg';
import { totals } from '../projecting/fixtures/projections.js';
import { BRISK, connect, startApp, type TestApp } from '../support/app.js';
import { onCleanup } from '../support/cleanup.js';
import { Paid, paid } from '../support/events.js';
import { expectNothingLeft, figuresOf, group } from '../support/groups.js';
import { freshDatabase } from '../support/postgres.js';
import { startProxy } from '../support/proxy.js';
import { until } from '../support/until.js';

@EventType('paid', { topic: 'legacy-payments', key: 'account', businessId: 'paymentId' })
class PaidElsewhere {
  constructor(init: Paid) {
    Object.assign(this, init);
  }
}

const problems = ({ get }: TestApp) => get(BusHealth).readiness().problems;

function poolAt(connectionString: string, options: pg.PoolConfig = {}): pg.Pool {
  const pool = new pg.Pool({ connectionString, ...options }).on('error', () => {});
  onCleanup(() => pool.end());
  return pool;
}

it.each(['Redis', 'Postgres'])('counts a business ID once on each topic, with the ledger in %s', async (where) => {
  const ledger = where === 'Redis' ? {} : { store: postgresLedger((await freshDatabase()).pool) };
  const runs: string[] = [];
  const billing = group('billing', { ledger }, (_, { topic }) => void runs.push(topic), [Paid, PaidElsewhere]);
  const { namespace } = await startApp({ providers: [billing] });
  for (const topic of ['payments', 'legacy-payments', 'payments', 'legacy-payments']) {
    await connect().xadd(`${namespace}:${topic}`, '*', 'type', 'paid', 'data', JSON.stringify(paid('A')));
    await expectNothingLeft(namespace, 'billing', { topic });
  }
  expect(runs).toEqual(['payments', 'legacy-payments']);
});

it('lets a row that names no topic count for all of them', async () => {
  const { pool } = await freshDatabase();
  const runs: string[] = [];
  const billing = group(
    'billing',
    { ledger: { store: postgresLedger(pool) } },
    ({ account }) => void runs.push(account),
    [Paid, PaidElsewhere],
  );
  const { bus, namespace } = await startApp({ providers: [billing] });
  await pool.query("INSERT INTO streambus_ledger VALUES ($1, 'billing', 'paid', 'A-1')", [namespace]);
  await bus.publishAll([paid('A'), new PaidElsewhere(paid('A')), paid('B')]);
  for (const topic of ['payments', 'legacy-payments']) await expectNothingLeft(namespace, 'billing', { topic });
  expect(runs).toEqual(['B']);
});

it('counts neither a slow commit nor the wait for the pool against the timeout', async () => {
  const { pool } = await freshDatabase({ max: 1 });
  await pool.query(`CREATE TABLE effects (account text);
    CREATE FUNCTION linger() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(0.8); RETURN NULL; END';
    CREATE CONSTRAINT TRIGGER linger AFTER INSERT ON effects INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION linger()`);
  const options = {
    timeout: 500,
    retry: { attempts: 1 },
    onDead: 'continue',
    ledger: { store: postgresLedger(pool) },
  } as const;
  const billing = group('billing', options, ({ account }, { tx }) =>
    tx.query('INSERT INTO effects VALUES ($1)', [account]),
  );
  const { bus, get, namespace } = await startApp({ providers: [billing] });
  await bus.publishAll([paid('A'), paid('B')]);
  await expectNothingLeft(namespace, 'billing');
  expect(await figuresOf(get(BusAdmin), 'billing')).toMatchObject({ succeeded: 2, dead: 0 });
});

it.each(['this release', 'the first'])(
  'keeps to the schema that has the tables of %s, whatever the search path',
  async (maker) => {
    const { pool, url } = await freshDatabase();
    await pool.query('CREATE SCHEMA billing; CREATE SCHEMA tenant');
    const runs: string[] = [];
    const billing = (through: pg.Pool) =>
      group('billing', { ledger: { store: postgresLedger(through) } }, ({ paymentId }) => void runs.push(paymentId));
    const first = await startApp({ providers: [billing(pool)] });
    const { namespace } = first;
    if (maker === 'the first')
      await pool.query(`${postgresSchema('outbox')}
      ALTER FUNCTION streambus_outbox_place() RESET search_path;
      UPDATE streambus_migrations SET version = 1 WHERE component = 'outbox'`);
    await first.bus.publish(paid('A'));
    await expectNothingLeft(namespace, 'billing');
    await first.close();

    const later = poolAt(url, { options: '-c search_path=billing,public' });
    const boot = () => startApp({ namespace, outbox: postgresOutbox(later), providers: [billing(later)] });
    await (await boot()).close();
    const { bus } = await boot();
    await connect().xadd(`${namespace}:payments`, '*', 'type', 'paid', 'data', JSON.stringify(paid('A')));
    const tx = await later.connect();
    try {
      await tx.query('BEGIN; SET LOCAL search_path = tenant');
      await bus.publish(paid('A', 2), { tx });
      await tx.query('COMMIT');
    } finally {
      tx.release();
    }
    await until('it is relayed', () => runs.includes('A-2'));
    expect(runs).toEqual(['A-1', 'A-2']);
    expect((await pool.query("SELECT DISTINCT schemaname FROM pg_tables WHERE tablename ~ '^streambus'")).rows).toEqual(
      [{ schemaname: 'public' }],
    );
  },
);

it('starts all that needs no Postgres while that is down, names it, and says so whenever it is down again', async () => {
  const proxy = await startProxy((await freshDatabase()).url);
  const pool = poolAt(proxy.url);
  proxy.cut();
  const runs: string[] = [];
  const app = await startApp({
    timing: BRISK,
    outbox: postgresOutbox(pool, { pollInterval: 50 }),
    providers: [
      group('billing', { ledger: { store: postgresLedger(pool) } }, () => void runs.push('billing')),
      group('mail', {}, () => void runs.push('mail')),
      totals({ store: postgresProjectionStore(pool) }),
    ],
  });
  await app.bus.schedule(paid('A'), { delay: 1 });
  await until('mail has run', () => runs.includes('mail'), { timeoutMs: 10_000 });
  const postgres = expect.stringContaining('Postgres');
  expect(problems(app)).toEqual({
    'group billing': postgres,
    'outbox relay': postgres,
    'outbox relay of schedules': postgres,
    'projection totals': postgres,
  });
  expect(JSON.stringify(app.logs.filter(({ level }) => level >= 50))).not.toContain('Redis');

  proxy.restore();
  await until('all are ready', () => runs.includes('billing') && Object.keys(problems(app)).length === 0);
  proxy.cut();
  await until('it is not ready', () => problems(app)['projection totals'] && problems(app)['outbox relay']);
  proxy.restore();
  await until('it is ready again', () => Object.keys(problems(app)).length === 0);
});
