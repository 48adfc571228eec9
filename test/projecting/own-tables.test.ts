import { expect, it } from '@jest/globals';
import { Apply, Projection } from 'nestjs-streambus';
import { postgresProjectionStore, postgresSchema } from 'nestjs-streambus/postgres';
import { startApp } from '../support/app.js';
import { Paid, paid } from '../support/events.js';
import { freshDatabase } from '../support/postgres.js';
import { until } from '../support/until.js';
import { balances, readBalances } from './fixtures/balances.js';
import { payments, startProjecting, sumTo, totals } from './fixtures/projections.js';

async function tables(pool) {
  const { rows } = await pool.query(`SELECT tablename FROM pg_tables WHERE tablename LIKE 'balances%' ORDER BY 1`);
  return rows.map(({ tablename }) => tablename).join(' ');
}

it('sets up tables for each generation, and drops those that nobody can return to', async () => {
  const { pool } = await freshDatabase();
  const { bus, projections } = await startProjecting([balances(pool)]);
  const after = await bus.publishAll(payments('A', 1, 4));
  expect(await readBalances(pool, projections, { after })).toEqual({ A: 10 });
  await pool.query('UPDATE balances_1 SET pence = 0');
  await projections.rebuild('balances');
  await projections.rebuild('balances');
  expect(await readBalances(pool, projections)).toEqual({ A: 10 });
  await until('the first table is dropped', async () => (await tables(pool)) === 'balances_2 balances_3');

  await bus.publish(paid('A', 5));
  expect(await projections.rollback('balances')).toMatchObject({ generation: 2 });
  expect(await readBalances(pool, projections)).toEqual({ A: 15 });
});

it.each([
  ['throws', () => Promise.reject(new Error('broken')), 'broken'],
  ['swallows an SQL error', ({ tx }) => tx.query('SELECT 1 / 0').catch(() => {}), 'cannot commit'],
  ['breaks a deferred constraint', ({ tx }) => tx.query('INSERT INTO once VALUES (1), (1)'), 'once_n_key'],
])('stalls on exactly the event that %s, with none of its rows', async (_, fault, message) => {
  const { pool } = await freshDatabase();
  await pool.query('CREATE TABLE once (n integer UNIQUE DEFERRABLE INITIALLY DEFERRED)');
  const provider = balances(pool, {}, (event, ctx) => event.pence === 14 && fault(ctx));
  const { bus, projections, status } = await startProjecting([provider]);
  const receipts = await bus.publishAll(payments('A', 1, 20));
  const error = await until('it stalls', async () => (await status('balances')).error);
  expect(error).toMatchObject({ event: `payments/${receipts[13].id}`, message: expect.stringContaining(message) });
  expect(await readBalances(pool, projections)).toEqual({ A: sumTo(13) });
  await projections.skip('balances', error.event!);
  expect(await readBalances(pool, projections, { after: receipts[19] })).toEqual({ A: sumTo(20) - 14 });
});

it('stays exact when its connection is cut in the middle of a batch', async () => {
  const { pool } = await freshDatabase();
  const cuts = new Set([3, 10]);
  const cut = (event, { tx }) =>
    cuts.delete(event.pence) && tx.query('SELECT pg_terminate_backend(pg_backend_pid())').catch(() => {});
  const { bus, projections } = await startProjecting([balances(pool, {}, cut)]);
  const after = await bus.publishAll(payments('A', 1, 10));
  expect(await readBalances(pool, projections, { after, timeout: '30s' })).toEqual({ A: 55 });
  expect(cuts.size).toBe(0);
});

it('refuses a rebuild and a new version that would write the same tables twice', async () => {
  const { pool } = await freshDatabase();
  await pool.query('CREATE TABLE rows (pence integer)');
  const unnamed = (version: number) => {
    @Projection('rows', { version, store: postgresProjectionStore(pool) })
    class Rows {
      @Apply(Paid)
      paid(event: Paid, { tx }) {
        return tx.query('INSERT INTO rows VALUES ($1)', [event.pence]);
      }
    }
    return Rows;
  };
  const { bus, projections, caughtUp, namespace } = await startProjecting([unnamed(1)]);
  await bus.publish(paid('A'));
  await caughtUp();
  await expect(projections.rebuild('rows')).rejects.toMatchObject({ code: 'INVALID_CONFIG' });
  const next = await startProjecting([unnamed(2)], { namespace });
  await until('it says why it is not ready', () => next.notReady()?.includes('setup(generation, tx)'));
  expect((await pool.query('SELECT * FROM rows')).rowCount).toBe(1);
});

it('takes its pool by token, and tables made from the offered SQL', async () => {
  const { pool } = await freshDatabase();
  const store = postgresProjectionStore('POOL', { createTables: false });
  const providers = [totals({ store }), { provide: 'POOL', useValue: pool }];
  await expect(startApp({ providers })).rejects.toThrow("postgresSchema('projections'");
  await pool.query(postgresSchema('projections') + postgresSchema('positions'));
  const { bus, read } = await startProjecting(providers);
  expect(await read('totals', { after: await bus.publish(paid('A', 7)) })).toEqual({ A: 7 });
});

it('starts afresh when it is deployed again after its removal', async () => {
  const { pool } = await freshDatabase();
  const first = await startProjecting([balances(pool)]);
  const { namespace } = first;
  await first.bus.publishAll(payments('A', 1, 3));
  await first.caughtUp();
  await first.close();
  await pool.query('UPDATE balances_1 SET pence = 0');
  expect(await (await startProjecting([], { namespace })).admin.remove('balances')).toEqual({ store: 'postgres' });

  const { projections, caughtUp } = await startProjecting([balances(pool)], { namespace });
  await caughtUp();
  expect([await tables(pool), await readBalances(pool, projections)]).toEqual(['balances_2', { A: 6 }]);
});

it("fails a read with a code of the bus while the view's database is gone", async () => {
  const { pool, drop } = await freshDatabase();
  const { projections, bus } = await startProjecting([balances(pool)]);
  await projections.view('balances').list({ after: await bus.publish(paid('A')) });
  await drop();
  await expect(projections.view('balances').list({ timeout: 50 })).rejects.toMatchObject({
    code: 'TIMEOUT',
    message: expect.stringContaining('cannot be read from its store'),
    cause: expect.any(Error),
  });
});

it.each(['setup', 'drop', 'activate'])('does not take an @Apply method named %s for a hook', async (name) => {
  const { pool } = await freshDatabase();
  const seen: unknown[] = [];
  @Projection('accounts', { store: postgresProjectionStore(pool) })
  class Accounts {
    @Apply(Paid)
    [name](event: Paid) {
      seen.push(event.pence);
    }
  }
  if (name === 'activate') Object.assign(Accounts.prototype, { setup() {}, drop() {} });
  const { bus, caughtUp } = await startProjecting([Accounts]);
  await bus.publish(paid('A', 7));
  await caughtUp();
  expect(seen).toEqual([7]);
});
