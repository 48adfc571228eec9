import { expect, it } from '@jest/globals';
import { Account } from '../event-store/fixtures/account.js';
import { payments, sumTo } from '../projecting/fixtures/projections.js';
import { connect } from '../support/app.js';
import { Clicked, paid } from '../support/events.js';
import { group, latch } from '../support/groups.js';
import { freshDatabase } from '../support/postgres.js';
import { startProxy } from '../support/proxy.js';
import { until } from '../support/until.js';
import { findings, linesOf, startArchived } from './fixtures/archived.js';
import { backUpTables, startBackedUp } from './fixtures/backups.js';

it.each(['cut', 'swallow'] as const)(
  'takes no events while Postgres is away (%s), says why, and handles those that are committed',
  async (outage) => {
    const proxy = await startProxy(await freshDatabase());
    const [seen, gate] = [[] as number[], latch()];
    const { bus, store, admin, notReady, namespace } = await startArchived({
      database: proxy.url,
      topics: { clicks: { archive: false } },
      publishTimeout: '2s',
      providers: [group('billing', {}, ({ pence }) => gate.opened.then(() => seen.push(pence)))],
    });
    await bus.publishAll(payments('A', 1, 3));
    proxy[outage]();
    gate.open();
    await expect(bus.publish(paid('A', 4))).rejects.toMatchObject({ code: 'ARCHIVE_UNAVAILABLE' });
    await expect(store.load(Account, 'A')).rejects.toMatchObject({ code: 'ARCHIVE_UNAVAILABLE' });
    await bus.publish(new Clicked('/'));
    await until('the committed are handled', () => seen.length === 3);
    expect(await connect().xlen(`${namespace}:payments`)).toBe(3);
    expect(await until('it is not ready', notReady)).toContain('archive');
    expect(await findings(admin, 'archive')).toContainEqual(expect.objectContaining({ level: 'danger' }));

    proxy.cut();
    proxy.restore();
    await until('it is ready', () => !notReady());
    expect(await bus.publish(paid('A', 4))).toMatchObject({ version: 4 });
    await until('it is handled', () => seen.length === 4);
  },
);

it('stores an event without a business ID once when the reply to its commit is lost', async () => {
  const proxy = await startProxy(await freshDatabase());
  const { bus, admin } = await startArchived({ database: proxy.url, topics: {} });
  await bus.publish(new Clicked('first'));
  const [, receipt] = await Promise.all([proxy.dropNextReply('second'), bus.publish(new Clicked('second'))]);
  expect((await linesOf(admin, 'clicks')).map((line) => JSON.parse(line))).toMatchObject([{}, { id: receipt.id }]);
});

it('fills a Postgres that has gone back to a backup from Redis, with its business IDs', async () => {
  const { bus, store, pool, logs } = await startArchived({ topics: {} });
  await bus.publishAll(payments('A', 1, 2));
  const goBack = await backUpTables(pool);
  await bus.publishAll(payments('A', 3, 4));
  await goBack();
  expect(await store.load(Account, 'A')).toMatchObject({ version: 4 });
  expect(await bus.publishAll(payments('A', 4, 5))).toMatchObject([{ duplicate: true }, { version: 5 }]);
  expect(await store.load(Account, 'A')).toMatchObject({ state: { pence: sumTo(5) } });
  expect(logs).toContainEqual(expect.objectContaining({ msg: expect.stringContaining('Postgres has gone backwards') }));
});

it('says what is missing where Redis has trimmed it, and goes on once the loss is accepted', async () => {
  const retention = { maxLength: 1 };
  const { bus, store, admin, pool, cool, notReady } = await startArchived({ topics: { payments: { retention } } });
  const kept = await bus.publish(paid('A'));
  const goBack = await backUpTables(pool);
  const [lost] = await bus.publishAll([paid('B'), paid('A', 2)]);
  await cool(1);
  await goBack();
  await expect(bus.publish(paid('A', 3))).rejects.toMatchObject({ code: 'HISTORY_TRIMMED' });
  const reason = await until('it is not ready', notReady);
  for (const text of [kept.id, lost.id, 'accept-loss']) expect(reason).toContain(text);
  expect(await admin.acceptLoss()).toEqual(['the archive of payments']);
  expect(await bus.publish(paid('A', 3))).toMatchObject({ version: 3 });
  expect(await store.load(Account, 'A')).toMatchObject({ state: { pence: 6 } });
  await until('it is ready', () => !notReady());
});

it('drops what only Redis has, where each has events that the other lacks, only when told to', async () => {
  const { redis, backUp, goBack: redisBack } = await startBackedUp();
  const options = { redis, topics: {} };
  const first = await startArchived(options);
  const again = () => startArchived({ ...options, namespace: first.namespace, database: first.database });
  await first.bus.publish(paid('A'));
  const postgresBack = await backUpTables(first.pool);
  await first.bus.publish(paid('A', 2));
  await first.close();
  await Promise.all([backUp(), postgresBack()]);
  await connect(redis).flushall();
  const second = await again();
  await second.bus.publishAll(payments('A', 3, 4));
  await second.close();
  await redisBack();

  const { bus, store, admin } = await again();
  await expect(bus.publish(paid('A', 5))).rejects.toThrow('restore --discard');
  await expect(admin.restore()).rejects.toMatchObject({ code: 'HISTORY_TRIMMED' });
  expect((await linesOf(admin)).map((line) => JSON.parse(line).data.pence)).toContain(2);
  expect(await admin.restore({ discard: true })).toMatchObject({ streams: [{ discarded: 1, events: 3 }] });
  expect(await bus.publish(paid('A', 5))).toMatchObject({ version: 4 });
  expect(await store.load(Account, 'A')).toMatchObject({ state: { pence: 13 } });
});
