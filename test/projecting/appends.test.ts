import { setTimeout as sleep } from 'node:timers/promises';
import { expect, it } from '@jest/globals';
import { BusAdmin, EventStore } from 'nestjs-streambus';
import { postgresProjectionStore } from 'nestjs-streambus/postgres';
import { balances, deposit, Moved, transfer, Wallet } from '../event-store/fixtures/wallets.js';
import { startApp } from '../support/app.js';
import { freshDatabase } from '../support/postgres.js';
import { until } from '../support/until.js';
import { startProjecting } from './fixtures/projections.js';
import { repeat } from './fixtures/repeat.js';

const sumOf = (view: Record<string, any>) => Object.values(view).reduce((sum, pence) => sum + pence, 0);

/** A deposit of 100 to "a", and then transfers of 1, 2 and 3 to "b". */
async function startWithTransfers() {
  const { namespace, get } = await startApp();
  const store = get(EventStore);
  await deposit(store, 'a', 100);
  const receipts = [
    await transfer(store, 'a', 'b', 1),
    await transfer(store, 'a', 'b', 2),
    await transfer(store, 'a', 'b', 3),
  ];
  return { namespace, store, receipts, ids: receipts.map((pair) => pair.map(({ id }) => id)) };
}

it('commits no half of an append where a page, the time or the rate would end the commit', async () => {
  const { namespace, get } = await startApp();
  const keys = { a: [Wallet, 'a'], b: [Wallet, 'b'] } as const;
  const pairs = Array.from({ length: 333 }, () => [new Moved('a', -2), new Moved('b', 1), new Moved('b', 1)]).flat();
  for (const events of [pairs, pairs, [new Moved('a', -7), new Moved('b', 7)]])
    await get(EventStore).transact(keys, () => events);
  const slowAtSeven = balances({}, ({ pence }) => pence === -7 && sleep(250));
  const app = await startProjecting([slowAtSeven], { namespace });
  const reading = repeat(async () => sumOf(await app.read('balances')));
  await app.caughtUp();
  await app.projections.rebuild('balances', { rate: 5_000 });
  expect(new Set(await reading.finish())).toEqual(new Set([0]));
  expect(await app.read('balances')).toEqual({ a: -1_339, b: 1_339 });
});

it('keeps appends together that two partitions stored in the same millisecond', async () => {
  const topics = { wallets: { partitions: 8 } };
  const { namespace, get } = await startApp({ topics });
  const wallets = Array.from({ length: 200 }, (_, n) => `w${n}`);
  await Promise.all(wallets.map((w) => get(EventStore).append('wallets', w, [new Moved(w, 1), new Moved(w, -1)])));
  const order: string[] = [];
  await (await startProjecting([balances({}, ({ wallet }) => order.push(wallet))], { namespace, topics })).caughtUp();
  expect(order.filter((_, place) => place % 2 === 0)).toEqual(order.filter((_, place) => place % 2 === 1));
  expect(order).toHaveLength(400);
});

it('stalls before the append of an event that fails, and skips and replays it whole', async () => {
  const { namespace, receipts, ids } = await startWithTransfers();
  const state = { fails: true };
  const failing = balances(
    { commutative: true },
    ({ pence }) => state.fails && pence === 2 && Promise.reject(new Error('Bug')),
  );
  const app = await startProjecting([failing], { namespace });
  const { event } = await until('it stalls', async () => (await app.status('balances')).error);
  expect([event, await app.read('balances')]).toEqual([`wallets/${ids[1]![1]}`, { a: 99, b: 1 }]);

  await app.projections.skip('balances', event!);
  expect(await app.read('balances', { after: receipts[2] })).toEqual({ a: 96, b: 4 });
  await app.projections.rebuild('balances');
  expect(await app.read('balances')).toEqual({ a: 96, b: 4 });
  state.fails = false;
  expect(await app.projections.replay('balances', { from: ids[1]![1], to: ids[1]![1] })).toMatchObject({ applied: 2 });
  expect(await app.read('balances')).toEqual({ a: 94, b: 6 });
});

it('takes all of an append that the bound of a rebuild or a replay falls into', async () => {
  const { namespace, ids } = await startWithTransfers();
  const app = await startProjecting([balances({ commutative: true })], { namespace });
  await app.caughtUp();
  await app.projections.rebuild('balances', { from: ids[2]![1] });
  expect(await app.read('balances')).toEqual({ a: -3, b: 3 });
  await app.projections.replay('balances', { to: ids[0]![0] });
  expect(await app.read('balances')).toEqual({ a: 96, b: 4 });
});

it('passes over all of an append that has an invalid event, where it passes over those', async () => {
  const { namespace, get } = await startApp();
  const line = (key, version, pence, append?) =>
    JSON.stringify({ topic: 'wallets', type: 'moved', key, version, append, data: { wallet: key, pence } });
  await get(BusAdmin).importLines([
    line('a', 1, -5, { place: 1, size: 2 }),
    line('b', 1, 'five', { place: 2, size: 2 }),
    line('c', 1, 1),
  ]);
  const app = await startProjecting([balances({ onInvalid: 'skip' })], { namespace });
  await app.caughtUp();
  expect(await app.read('balances')).toEqual({ c: 1 });
});

it('stops before the append whose SQL has failed unnoticed', async () => {
  const { namespace, ids } = await startWithTransfers();
  const { pool } = await freshDatabase();
  const swallowing = balances({ store: postgresProjectionStore(pool) }, ({ pence }, { tx }) =>
    tx.query(`SELECT 1 / ${Math.abs(pence - 2)}`).catch(() => {}),
  );
  const app = await startProjecting([swallowing], { namespace });
  const { event } = await until('it stalls', async () => (await app.status('balances')).error);
  expect([event, await app.read('balances')]).toEqual([`wallets/${ids[1]![1]}`, { a: 99, b: 1 }]);
});

it('takes an append for a duplicate only if all its events are, in a repair too', async () => {
  const app = await startProjecting([balances({ perKey: true, onInvalid: 'skip' })]);
  const versions = { a: 0, b: 0 };
  const line = (key, pence, place, businessId?) =>
    JSON.stringify({
      topic: 'wallets',
      type: 'moved',
      key,
      version: ++versions[key],
      businessId,
      append: { place, size: 2 },
      data: { wallet: key, pence },
    });
  const lines = [
    [line('a', -1, 1, 'debit'), line('b', 1, 2, 'credit')],
    [line('a', -1, 1, 'debit'), line('b', 1, 2, 'credit')],
    [line('a', -1, 1, 'debit'), line('b', 10, 2)],
    [line('a', -100, 1), line('b', 'invalid', 2)],
  ];
  expect(await app.get(BusAdmin).importLines(lines.flat())).toMatchObject({ imported: 8, rejected: 0 });
  await app.caughtUp();
  expect(await app.read('balances')).toEqual({ a: -2, b: 11 });
  for (const key of ['a', 'b'])
    expect(await app.projections.repair('balances', key)).toMatchObject({ read: 4, applied: 2, changed: 0 });
});
