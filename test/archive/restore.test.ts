import { expect, it } from '@jest/globals';
import { BusAdmin, Projections } from 'nestjs-streambus';
import { postgresArchive, postgresLedger, postgresProjectionStore } from 'nestjs-streambus/postgres';
import { Runtime } from '../../libs/streambus/src/nest/runtime.js';
import { Account } from '../event-store/fixtures/account.js';
import { payments, sumTo, totals } from '../projecting/fixtures/projections.js';
import { BRISK, newNamespace, startApp } from '../support/app.js';
import { onCleanup } from '../support/cleanup.js';
import { paid } from '../support/events.js';
import { figuresOf, group } from '../support/groups.js';
import { freshDatabase } from '../support/postgres.js';
import { until } from '../support/until.js';
import { ARCHIVED, findings, startArchived } from './fixtures/archived.js';
import { startBackedUp } from './fixtures/backups.js';

it('fills an empty Redis with topics, versions, business IDs, and groups as they stood', async () => {
  const { redis, goBack } = await startBackedUp();
  const seen: string[] = [];
  let broken = true;
  const billing = group('billing', { retry: { attempts: 1 } }, ({ paymentId }) => {
    if (broken && paymentId === 'B-1') throw new Error('Broken');
    seen.push(paymentId);
  });
  const options = { redis, providers: [billing, totals()], topics: { payments: { ...ARCHIVED, partitions: 2 } } };
  const first = await startArchived(options);
  await first.bus.publishAll([...payments('A', 1, 3), ...payments('B', 1, 2)]);
  await until('B is held', async () => {
    const { succeeded, dead, waiting } = await figuresOf(first.admin, 'billing');
    return succeeded === 3 && dead === 1 && waiting === 1;
  });
  await first.close();
  await goBack();

  const { namespace, database } = first;
  const admin = BusAdmin.connect({ redis, namespace, archive: postgresArchive(first.pool) });
  onCleanup(() => admin.close());
  expect((await admin.doctor()).findings).toContainEqual(
    expect.objectContaining({ check: 'backwards', level: 'danger' }),
  );
  const { streams, groups, lost } = await admin.restore();
  const sum = (rows, field) => rows.reduce((total, row) => total + row[field], 0);
  expect([sum(streams, 'events'), sum(groups, 'again'), sum(groups, 'dead')]).toEqual([5, 1, 1]);
  expect(lost.join()).toContain('Topics without an archive');
  expect((await admin.restore()).streams.filter(({ restored }) => restored)).toEqual([]);

  broken = false;
  const { bus, get } = await startArchived({ ...options, namespace, database });
  const after = await bus.publishAll(payments('A', 3, 4));
  expect(after).toMatchObject([
    { duplicate: true, version: 3 },
    { duplicate: false, version: 4 },
  ]);
  await until('A goes on', () => seen.length === 4);
  await admin.redrive('billing', {});
  await until('B goes on', () => seen.length === 6);
  expect(seen).toEqual(['A-1', 'A-2', 'A-3', 'A-4', 'B-1', 'B-2']);
  expect(await get(Projections).view('totals').get('A', { after })).toBe(sumTo(4));
});

it.each(['while the app runs', 'between two runs'])(
  'gives no version twice after Redis has gone back %s',
  async (when) => {
    const { redis, backUp, goBack } = await startBackedUp();
    const options = { redis, topics: {} };
    let app = await startArchived(options);
    await app.bus.publishAll(payments('A', 1, 2));
    await app.copied();
    await backUp();
    await app.bus.publishAll(payments('A', 3, 4));
    await app.copied();
    if (when === 'between two runs') await app.close();
    await goBack();
    if (when === 'between two runs')
      app = await startArchived({ ...options, namespace: app.namespace, database: app.database });

    expect(await app.store.load(Account, 'A')).toMatchObject({ version: 4 });
    expect(await app.bus.publishAll(payments('A', 4, 5))).toMatchObject([
      { version: 4, duplicate: true },
      { version: 5, duplicate: false },
    ]);
    expect(await app.store.load(Account, 'A')).toMatchObject({ state: { pence: sumTo(5) } });
    await until('it is ready', () => !app.notReady());
    expect(await findings(app.admin, 'backwards')).toEqual([]);
  },
);

it.each(['projection totals', 'group billing'])(
  'says that Redis is behind what %s has done in Postgres, without an archive',
  async (reader) => {
    const { redis, backUp, goBack } = await startBackedUp();
    const { pool } = await freshDatabase();
    let runs = 0;
    const provider = reader.startsWith('group')
      ? group('billing', { ledger: { store: postgresLedger(pool) } }, () => runs++)
      : totals({ store: postgresProjectionStore(pool) }, () => runs++);
    const options = { redis, providers: [provider], timing: BRISK, namespace: newNamespace() };
    const first = await startApp(options);
    await first.bus.publish(paid('A', 107));
    await until('it has run', () => runs === 1);
    await backUp();
    await first.bus.publish(paid('A', 50));
    await until('it has run', () => runs === 2);
    await first.close();
    await goBack();

    const { get, logs, bus } = await startApp(options);
    const notReady = () =>
      get(Runtime)
        .supervisor.conditions()
        .map((condition) => condition.notReady ?? '')
        .join('');
    // Later events do not cover it up.
    await bus.publish(paid('A', 1));
    expect(notReady()).toContain(`Redis has gone backwards: ${reader}`);
    expect(logs).toContainEqual(expect.objectContaining({ level: 50, msg: expect.stringContaining('accept-loss') }));
    expect(await findings(get(BusAdmin), 'backwards')).toMatchObject([{ level: 'danger' }]);
    await get(BusAdmin).acceptLoss();
    await until('it is ready', () => !notReady());
    expect(await findings(get(BusAdmin), 'backwards')).toEqual([]);
  },
);
