import { expect, it } from '@jest/globals';
import { Account, history } from '../event-store/fixtures/account.js';
import { payments, sumTo } from '../projecting/fixtures/projections.js';
import { connect } from '../support/app.js';
import { paid } from '../support/events.js';
import { until } from '../support/until.js';
import { ARCHIVED, startArchived } from './fixtures/archived.js';

it.each(['A', "o'\0\x1f\\", '\x01"A"', '__proto__'])(
  'goes on with the versions of cold key %j, however it is written to',
  async (key) => {
    const { bus, store, cool } = await startArchived();
    await bus.publishAll(payments(key, 1, 2));
    await cool();
    expect(await bus.publishAll([paid('new'), paid(key, 3)])).toMatchObject([{ version: 1 }, { version: 3 }]);
    await cool();
    for (const expectedVersion of [0, 2, 4])
      await expect(store.append('payments', key, [paid(key, 4)], { expectedVersion })).rejects.toMatchObject({
        code: 'VERSION_CONFLICT',
        actual: 3,
      });
    await store.append('payments', key, [paid(key, 4)], { expectedVersion: 3 });
    await cool();
    await store.execute(Account, key, ({ pence }) => [paid(key, pence / 2)]);
    await cool();
    await bus.schedule(paid(key, 6), { delay: 1 });
    await until('it has fired', async () => (await store.load(Account, key)).version === 6);
    expect((await history(store, 'payments', key)).map(({ version, event }) => [version, event.pence])).toEqual(
      [1, 2, 3, 4, 5, 6].map((n) => [n, n]),
    );
  },
);

it('loads a cold aggregate from its snapshot, which is not in Redis', async () => {
  const { bus, store, pool, cool, namespace } = await startArchived({
    topics: { payments: { ...ARCHIVED, dedup: 1 } },
  });
  await bus.publishAll(payments('A', 1, 30));
  await store.load(Account, 'A');
  await until('there is a snapshot', async () => (await pool.query('SELECT FROM streambus_snapshots')).rowCount);
  await bus.publishAll(payments('A', 31, 32));
  await cool();
  await pool.query("UPDATE streambus_events SET data = 'unreadable' WHERE version < 30");
  expect(await store.load(Account, 'A')).toMatchObject({ version: 32, state: { pence: sumTo(32) } });
  expect(await connect().keys(`${namespace}:*snapshot*`)).toEqual([]);
});

it('loads every version while the boundary moves', async () => {
  const { bus, store, trim } = await startArchived();
  for (let last = 10; last <= 300; last += 10) {
    await bus.publishAll(payments('A', last - 9, last));
    const [events] = await Promise.all([history(store, 'payments', 'A'), trim()]);
    expect(events.map(({ event }) => event.pence)).toEqual(Array.from({ length: last }, (_, n) => n + 1));
  }
});
