import { describe, expect, it } from '@jest/globals';
import { BusAdmin, BusHealth, EventType, Projections } from 'nestjs-streambus';
import { postgresArchive, postgresLedger, postgresOutbox, postgresProjectionStore } from 'nestjs-streambus/postgres';
import type pg from 'pg';
import { totals } from '../projecting/fixtures/projections.js';
import { type AppOptions, BRISK, connect, newNamespace, startApp } from '../support/app.js';
import { paid } from '../support/events.js';
import { expectNothingLeft, group } from '../support/groups.js';
import { freshDatabase } from '../support/postgres.js';
import { until } from '../support/until.js';
import { drivers } from './fixtures/drivers.js';

/** Without a business ID, so that only the outbox can recognise it. */
@EventType('pinged', { topic: 'pings' })
class Pinged {}

/** Copies every table, and gives the function that puts the copies back in one transaction. */
async function backUp(pool: pg.Pool): Promise<(more?: string) => Promise<void>> {
  const { rows } = await pool.query(`
    SELECT table_name AS name, string_agg(quote_ident(column_name), ', ') AS columns FROM information_schema.columns
    WHERE table_schema = 'public' AND is_generated = 'NEVER' GROUP BY 1`);
  const each = (sql: (table: any) => string) => rows.map(sql).join(';');
  await pool.query(`BEGIN ISOLATION LEVEL REPEATABLE READ; CREATE SCHEMA backup;
    ${each(({ name }) => `CREATE TABLE backup.${name} AS TABLE ${name}`)}; COMMIT`);
  const putBack = each(
    ({ name, columns }) =>
      `DELETE FROM ${name}; INSERT INTO ${name} (${columns}) OVERRIDING SYSTEM VALUE SELECT ${columns} FROM backup.${name}`,
  );
  const lock = `LOCK ${rows.map(({ name }) => name).join()} NOWAIT`;
  return async (more = '') => {
    await until('the backup is put back', () => pool.query(`${lock}; ${putBack}; ${more}`));
  };
}

async function billing(optionsOf: (pool: pg.Pool) => AppOptions = () => ({}), ttl: '7d' | 300 = '7d') {
  const { pool } = await freshDatabase();
  await pool.query('CREATE TABLE effects (place serial, id text)');
  const namespace = newNamespace();
  const boot = () =>
    startApp({
      namespace,
      timing: BRISK,
      providers: [
        group('billing', { ledger: { store: postgresLedger(pool), ttl } }, ({ paymentId }, { tx }) =>
          tx.query('INSERT INTO effects (id) VALUES ($1)', [paymentId]),
        ),
      ],
      ...optionsOf(pool),
    });
  const effects = async () => (await pool.query('SELECT id FROM effects ORDER BY place')).rows.map(({ id }) => id);
  const pod = await boot();
  return {
    ...pod,
    pool,
    boot,
    effects,
    has: (count: number) => until(`there are ${count} effects`, async () => (await effects()).length >= count),
    /** Publishes, and waits until both stores know that the group has finished it. */
    async pay(n: number) {
      const { id } = await pod.bus.publish(paid('A', n));
      await until('it is marked', async () => {
        const { rows } = await pool.query("SELECT id FROM streambus_positions WHERE reader = 'ledger billing'");
        const [through, count] = rows[0].id.split(' ');
        const [state] = await connect().keys(`${namespace}:*state*billing`);
        return through === id && (await connect().hget(state!, 'ledgerMarks')) === count;
      });
    },
  };
}

describe.each([
  ['without an archive', () => ({})],
  ['with an archive', (pool: pg.Pool) => ({ archive: postgresArchive(pool) })],
])('%s', (_, optionsOf) => {
  it('runs lost events again on two pods, once and before newer ones of their key', async () => {
    const { pool, bus, boot, pay, has, effects, namespace } = await billing(optionsOf);
    await boot();
    await pay(1);
    const putBack = await backUp(pool);
    await pay(2);
    await pay(3);
    await putBack();
    await bus.publish(paid('A', 4));
    await has(4);
    await expectNothingLeft(namespace, 'billing');
    expect(await effects()).toEqual(['A-1', 'A-2', 'A-3', 'A-4']);
  });

  it('does not publish an outbox row again that a backup brings back', async () => {
    const { pool } = await freshDatabase();
    const { bus, namespace } = await startApp({ timing: BRISK, outbox: postgresOutbox(pool), ...optionsOf(pool) });
    const relayed = () =>
      until('the row is relayed', async () => (await pool.query('TABLE streambus_outbox')).rowCount === 0);
    await bus.publish(new Pinged());
    const putBack = await backUp(pool);
    await drivers[0].transaction(pool, async (tx) => {
      await bus.publish(new Pinged(), { tx });
      await tx.query('INSERT INTO backup.streambus_outbox TABLE streambus_outbox');
    });
    await relayed();
    await putBack();
    await relayed();
    expect(await connect().xlen(`${namespace}:pings`)).toBe(2);
  });

  it('brings an idle projection up to date', async () => {
    const { pool } = await freshDatabase();
    const providers = [totals({ store: postgresProjectionStore(pool) })];
    const { bus, get } = await startApp({ timing: BRISK, providers, ...optionsOf(pool) });
    const has = (key: string) => until(`it has ${key}`, () => get(Projections).view('totals').get(key));
    await bus.publish(paid('A'));
    await has('A');
    const putBack = await backUp(pool);
    await bus.publish(paid('B'));
    await has('B');
    await putBack();
    await has('B');
  });
});

it('notices at boot, and leaves a cancelled event out', async () => {
  const { pool, bus, get, boot, close, pay, has, effects, namespace } = await billing();
  await pay(1);
  const putBack = await backUp(pool);
  await get(BusAdmin).pause('billing');
  const { id } = await bus.publish(paid('A', 2));
  await get(BusAdmin).cancel('billing', id);
  await get(BusAdmin).resume('billing');
  await pay(3);
  await close();
  await putBack();
  const { logs } = await boot();
  await has(2);
  await expectNothingLeft(namespace, 'billing');
  expect(await effects()).toEqual(['A-1', 'A-3']);
  expect(logs.filter(({ msg }) => msg.startsWith('Postgres has gone backwards'))).toHaveLength(1);
});

it('notices a server that lacks only commits since the last mark', async () => {
  const { pool, bus, has, effects } = await billing(() => ({ timing: { ...BRISK, registryPollMs: 60_000 } }));
  await bus.publish(paid('A', 1));
  await has(1);
  const putBack = await backUp(pool);
  await bus.publish(paid('A', 2));
  await has(2);
  // To the bus, a table that is made anew is as another server.
  await putBack(`ALTER TABLE streambus_ledger RENAME TO former;
    CREATE TABLE streambus_ledger (LIKE former INCLUDING ALL); INSERT INTO streambus_ledger TABLE former`);
  await bus.publish(paid('A', 3));
  await has(3);
  expect(await effects()).toEqual(['A-1', 'A-2', 'A-3']);
});

it('runs history again on an empty database only once an operator says so', async () => {
  const { pool, get, pay, has, effects } = await billing();
  await pay(1);
  await pool.query('TRUNCATE effects, streambus_ledger, streambus_positions');
  await until('doctor says so', async () => JSON.stringify(await get(BusAdmin).doctor()).includes('another database'));
  expect(await effects()).toEqual([]);
  expect(await get(BusAdmin).acceptLoss()).toEqual(['group billing']);
  await has(1);
});

it.each([
  ['trimmed', { topics: { payments: { retention: { maxLength: 1 } } } }, '7d'],
  ['older than the ttl', {}, 300],
] as const)('waits for an operator if lost events are %s', async (why, options, ttl) => {
  const { pool, bus, get, pay, has, effects, namespace } = await billing(() => options, ttl);
  await pay(1);
  const putBack = await backUp(pool);
  await pay(2);
  if (why === 'trimmed') await pay(3);
  await until('the second is out of reach', async () =>
    why === 'trimmed'
      ? (await connect().xlen(`${namespace}:payments`)) === 1
      : (await pool.query('TABLE streambus_ledger')).rowCount === 0,
  );
  await putBack();
  const said = 'Postgres has gone backwards: it may lack what group billing did';
  await until('doctor says so', async () => JSON.stringify(await get(BusAdmin).doctor()).includes(said));
  expect(JSON.stringify(get(BusHealth).readiness())).toContain(said);
  expect(await effects()).toEqual(['A-1']);

  await get(BusAdmin).acceptLoss();
  await until('it is ready', () => get(BusHealth).readiness().status === 'up');
  await bus.publish(paid('A', 4));
  const expected = why === 'trimmed' ? ['A-1', 'A-3', 'A-4'] : ['A-1', 'A-4'];
  await has(expected.length);
  expect(await effects()).toEqual(expected);
});
