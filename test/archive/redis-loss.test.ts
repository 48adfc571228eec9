import assert from 'node:assert/strict';
import { describe, expect, it } from '@jest/globals';
import { BusAdmin, Projections } from 'nestjs-streambus';
import { postgresArchive, postgresLedger, postgresOutbox } from 'nestjs-streambus/postgres';
import { Account } from '../event-store/fixtures/account.js';
import { payments, sumTo, totals } from '../projecting/fixtures/projections.js';
import { withSagaTools } from '../sagas/fixtures/app.js';
import { Charged, checkout, Placed, Shipped } from '../sagas/fixtures/checkout.js';
import { onCleanup } from '../support/cleanup.js';
import { Clicked, paid } from '../support/events.js';
import { figuresOf, group } from '../support/groups.js';
import { freshDatabase } from '../support/postgres.js';
import { redisUrl, startRedis } from '../support/redis.js';
import { until } from '../support/until.js';
import { linesOf, startArchived } from './fixtures/archived.js';
import { startBackedUp } from './fixtures/backups.js';

describe.each(['a flush', 'an old backup'])('after %s of Redis', (loss) => {
  /** With default options for its topics. `lose` takes Redis back to before anything that the test does. */
  async function start(options = {}) {
    const { redis, backUp, goBack } = await startBackedUp();
    const app = await startArchived({ redis, topics: {}, ...options });
    await app.bus.publish(paid('first'));
    if (loss === 'an old backup') await backUp();
    return { ...app, redis, lose: goBack };
  }

  it('loads all that was acknowledged, and knows versions, business IDs and unique payloads', async () => {
    const { bus, store, lose } = await start();
    const receipts = await bus.publishAll(payments('A', 1, 3));
    const click = await bus.publish(new Clicked('/'), { unique: '1h' });
    await lose();
    expect(await store.load(Account, 'A')).toMatchObject({ version: 3, state: { pence: 6 } });
    await expect(store.append('payments', 'A', [paid('A', 9)], { expectedVersion: 0 })).rejects.toMatchObject({
      code: 'VERSION_CONFLICT',
      actual: 3,
    });
    expect(await bus.publish(paid('A', 2))).toMatchObject({ id: receipts[1].id, version: 2, duplicate: true });
    expect(await bus.publish(new Clicked('/'), { unique: '1h' })).toMatchObject({ id: click.id, duplicate: true });
    expect(await bus.publish(paid('A', 4))).toMatchObject({ version: 4, duplicate: false });
  });

  it('gives each event one effect under a Postgres ledger, in order, and fills a projection again', async () => {
    const { url: database, pool } = await freshDatabase();
    await pool.query('CREATE TABLE billed (place serial, account text, pence int)');
    const billing = group('billing', { ledger: { store: postgresLedger(pool) } }, ({ account, pence }, { tx }) =>
      tx.query('INSERT INTO billed (account, pence) VALUES ($1, $2)', [account, pence]),
    );
    const { bus, get, lose } = await start({ database, providers: [billing, totals()] });
    let after;
    for (let n = 1; n <= 60; n++) {
      after = await bus.publishAll([paid('A', n), paid('B', n)]);
      if (n % 20 === 10) await lose();
    }
    await until('all are billed', async () => (await pool.query('SELECT FROM billed')).rowCount! >= 121);
    const { rows } = await pool.query('SELECT array_agg(pence ORDER BY place) AS all FROM billed GROUP BY account');
    const each = Array.from({ length: 60 }, (_, n) => n + 1);
    expect(rows.map(({ all }) => all).toSorted((a, b) => a.length - b.length)).toEqual([[1], each, each]);
    expect(await get(Projections).view('totals').get('A', { after })).toBe(sumTo(60));
  });

  it('keeps dead letters, and what an operator has skipped, cancelled and paused', async () => {
    const seen: string[] = [];
    const broken = new Set(['dead-1', 'skipped-1']);
    const billing = group('billing', { retry: { attempts: 1 } }, ({ paymentId }) => {
      if (broken.has(paymentId)) throw new Error('Broken');
      seen.push(paymentId);
    });
    const { bus, admin, lose } = await start({ providers: [billing] });
    const [, skipped] = await bus.publishAll([paid('dead'), paid('skipped'), paid('dead', 2)]);
    await until('two are dead', async () => (await figuresOf(admin, 'billing')).dead === 2);
    await admin.skip('billing', [skipped.id]);
    await admin.pause('billing');
    const [cancelled] = await bus.publishAll([paid('cancelled'), paid('paused')]);
    expect(await admin.cancel('billing', cancelled.id)).toBe(true);
    broken.clear();
    await lose();

    await until('it is restored', async () => (await figuresOf(admin, 'billing'))?.dead === 1);
    expect(await figuresOf(admin, 'billing')).toMatchObject({ paused: true });
    expect(seen).toEqual(['first-1']);
    await admin.resume('billing');
    await until('it goes on', () => seen.includes('paused-1'));
    expect(await admin.redrive('billing')).toBe(1);
    await until('the key goes on', () => seen.includes('dead-2'));
    expect(seen).toEqual(['first-1', 'paused-1', 'dead-1', 'dead-2']);
  });

  it('fills a projection again from where it began, without what was skipped, and records it again', async () => {
    const { bus, redis, namespace, database, lose } = await start();
    let isFixed = false;
    const providers = [totals({ from: 'now' }, ({ paymentId }) => assert(isFixed || paymentId !== 'first-3'))];
    const { get, admin } = await startArchived({ redis, namespace, database, topics: {}, providers });
    const [, bad, after] = await bus.publishAll(payments('first', 2, 4));
    await until('it has stalled', async () => (await admin.status()).projections[0].error);
    await get(Projections).skip('totals', bad.id);
    const view = get(Projections).view('totals');
    expect(await view.get('first', { after })).toBe(6);
    isFixed = true;
    await lose();
    expect(await view.get('first')).toBe(6);
    await until('it is recorded', async () => (await admin.status()).projections.length === 1);

    await get(Projections).rebuild('totals');
    await lose();
    expect(await view.get('first')).toBe(10);
  });

  it('keeps schedules, their cancellations and recurring events, and fires none twice', async () => {
    const { bus, admin, lose } = await start();
    const clicks = async () => (await linesOf(admin, 'clicks')).map((line) => JSON.parse(line).data.page);
    await bus.schedule(new Clicked('fired'), { delay: 1 });
    await until('it has fired', async () => (await clicks().catch(() => [])).length === 1);
    const kept = await bus.schedule(new Clicked('kept'), { delay: '1h', unique: '1h' });
    await bus.schedule(new Clicked('cancelled'), { delay: '1h', name: 'gone' });
    await bus.cancel({ name: 'gone' });
    await bus.repeat('hourly', new Clicked('hourly'), { every: '1h' });
    await bus.schedule(new Clicked('soon'), { delay: 300 });
    await lose();

    await until('it has fired', async () => (await clicks().catch(() => [])).length > 1);
    expect(await clicks()).toEqual(['fired', 'soon']);
    expect(await admin.recurring()).toMatchObject([{ name: 'hourly' }]);
    expect(await bus.schedule(new Clicked('kept'), { delay: '1h', unique: '1h' })).toMatchObject({
      scheduleId: kept.scheduleId,
    });
    expect([await bus.cancel({ name: 'gone' }), await bus.cancel(kept.scheduleId)]).toEqual([false, true]);
  });

  it('carries each saga step out once, and keeps open instances and their deadlines', async () => {
    const app = withSagaTools(await start({ providers: [checkout()] }));
    for (const event of [new Placed('A'), new Placed('B'), new Charged('B'), new Shipped('B')])
      await app.bus.publish(event).then(() => app.settled());
    await app.lose();
    await app.bus.publish(new Charged('A'));
    await until('it has its step', async () => (await app.stored('parcels').catch(() => [])).length >= 3);
    expect(await app.admin.sagaInstances('checkout')).toMatchObject([{ id: 'A', state: { paid: true } }]);
    await app.settled(true);
    expect(await app.stored('parcels')).toEqual(['ship-requested B', 'shipped B', 'ship-requested A']);
    expect((await app.stored('charges')).filter((event) => event.includes('requested'))).toEqual([
      'charge-requested A',
      'charge-requested B',
      'refund-requested A',
    ]);
  });

  it('publishes an outbox row that is sent again, and an import that is run again, once', async () => {
    const { url: database, pool } = await freshDatabase();
    const { bus, admin, lose } = await start({ database, outbox: postgresOutbox(pool) });
    const line = JSON.stringify({ topic: 'clicks', id: '1-0', type: 'clicked', data: { page: 'imported' } });
    expect(await admin.importLines([line])).toMatchObject({ imported: 1 });
    const tx = await pool.connect();
    await tx.query('BEGIN');
    await bus.publish(new Clicked('relayed'), { tx });
    await tx.query('CREATE TABLE sent AS TABLE streambus_outbox; COMMIT');
    tx.release();
    const relayed = () => until('it is relayed', async () => !(await pool.query('TABLE streambus_outbox')).rowCount);
    await relayed();
    await lose();
    await pool.query('INSERT INTO streambus_outbox OVERRIDING SYSTEM VALUE TABLE sent');
    await bus.publish(paid('A'));
    await relayed();
    await admin.importLines([line]);
    expect((await linesOf(admin, 'clicks')).map((each) => JSON.parse(each).data.page)).toEqual(['imported', 'relayed']);
  });

  it('gives another service, which states nothing of the topic, its whole history', async () => {
    const { bus, lose, close, namespace, database, redis } = await start();
    await bus.publishAll(payments('A', 1, 3));
    await close();
    await lose();
    const { store } = await startArchived({ redis, namespace, database, topics: {} });
    expect(await store.load(Account, 'A')).toMatchObject({ version: 3 });
  });
});

it('catches a quiet projection up after an old backup, and does not let that undo a rebuild', async () => {
  const { redis, backUp, goBack } = await startBackedUp();
  const { bus, get } = await startArchived({ redis, topics: {} }).then(async (first) => {
    await first.bus.publish(paid('A', 1));
    const { namespace, database } = first;
    return startArchived({ redis, namespace, database, topics: {}, providers: [totals({ from: 'now' })] });
  });
  const view = get(Projections).view('totals');
  await view.get('A', { after: await bus.publish(paid('A', 2)) });
  await backUp();
  const after = await bus.publish(paid('A', 3));
  await view.get('A', { after });
  await goBack();
  expect(await view.get('A', { after })).toBe(5);

  await get(Projections).rebuild('totals');
  await goBack();
  await until('the rebuild stands', async () => (await view.get('A')) === 6);
});

it('does not take events from before a projection began for skipped ones, after a partial replay and a loss', async () => {
  const { redis, goBack } = await startBackedUp();
  const { bus, namespace, database } = await startArchived({ redis, topics: {} });
  const [first] = await bus.publishAll([1, 2, 4].map((pence) => paid('A', pence)));
  const providers = [totals({ from: 'now', commutative: true })];
  const { get, admin } = await startArchived({ redis, namespace, database, topics: {}, providers });
  const view = get(Projections).view('totals');
  await get(Projections).replay('totals', { from: first!.id, to: first!.id });
  for (const [pence, total] of [
    [8, 9],
    [16, 25],
  ]) {
    await goBack();
    expect(await view.get('A', { after: await bus.publish(paid('A', pence)), timeout: '30s' })).toBe(total);
    await get(Projections).replay('totals', { from: first!.id, to: first!.id });
    expect((await admin.doctor()).findings.filter(({ cause }) => cause === 'skipped')).toEqual([]);
  }
});

it('keeps the name of a renamed group after an old backup', async () => {
  const { redis, backUp, goBack } = await startBackedUp();
  const old = await startArchived({ redis, providers: [group('old', {}, () => {})] });
  await old.close();
  await backUp();
  const place = { redis, namespace: old.namespace, database: old.database };
  await (await startArchived({ ...place, providers: [group('new', { formerly: 'old' }, () => {})] })).close();
  await goBack();
  const { admin } = await startArchived(place);
  await until('it has its name', async () => (await admin.status()).groups[0]?.name === 'new');
});

it('goes on by itself when Redis is killed and comes back empty, where scripts may not call INFO', async () => {
  const options = { args: ['--rename-command', 'INFO', ''] };
  const server = await startRedis(options);
  const seen = new Set<number>();
  const providers = [group('billing', {}, ({ pence }) => seen.add(pence))];
  const { bus } = await startArchived({
    redis: { host: '127.0.0.1', port: server.port, enableReadyCheck: false },
    providers,
  });
  await bus.publishAll(payments('A', 1, 3));
  await server.kill();
  await startRedis({ ...options, port: server.port });
  expect(await bus.publish(paid('A', 4))).toMatchObject({ version: 4 });
  await until('all are handled', () => seen.size === 4);
});

it('refuses an operator who has no archive a change that no pod saves', async () => {
  const { namespace, close, pool } = await startArchived({ providers: [group('billing', {}, () => {})] });
  await close();
  const [bare, given] = [{}, { archive: postgresArchive(pool) }].map((options) =>
    BusAdmin.connect({ redis: redisUrl(), namespace, ...options }),
  );
  onCleanup(() => [bare.close(), given.close()]);
  await expect(bare.pause('billing')).rejects.toMatchObject({ code: 'ARCHIVE_UNAVAILABLE' });
  await given.pause('billing');
});
