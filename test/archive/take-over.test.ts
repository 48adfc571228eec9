import assert from 'node:assert';
import { expect, it } from '@jest/globals';
import { Projections } from 'nestjs-streambus';
import { payments, startProjecting, totals } from '../projecting/fixtures/projections.js';
import { withSagaTools } from '../sagas/fixtures/app.js';
import { Charged, checkout, Placed } from '../sagas/fixtures/checkout.js';
import { connect, startApp } from '../support/app.js';
import { Clicked, paid } from '../support/events.js';
import { group } from '../support/groups.js';
import { freshDatabase } from '../support/postgres.js';
import { startRedis } from '../support/redis.js';
import { until } from '../support/until.js';
import { linesOf, startArchived } from './fixtures/archived.js';
import { startBackedUp } from './fixtures/backups.js';

it('takes over the tokens, schedules and open sagas of topics that had no archive', async () => {
  const { url: redis } = await startRedis();
  const plain = withSagaTools(await startApp({ redis, providers: [checkout()] }));
  await plain.bus.publishAll([...payments('A', 1, 2), new Placed('A')]);
  await plain.bus.publish(new Clicked('/'), { unique: '1h' });
  await plain.bus.schedule(paid('A', 9), { delay: '1h', name: 'later' });
  await plain.bus.repeat('hourly', new Clicked('hourly'), { every: '1h' });
  await plain.settled();
  await plain.close();

  const names = ['payments', 'clicks', 'orders', 'charges', 'parcels', 'saga.checkout'];
  const topics = Object.fromEntries(names.map((name) => [name, { archive: true }]));
  const options = { redis, topics, namespace: plain.namespace, providers: [checkout()] };
  const first = await startArchived(options);
  await first.close();
  await connect(redis).flushall();

  const { bus, admin, settled, stored } = withSagaTools(await startArchived({ ...options, database: first.database }));
  expect(await bus.publishAll(payments('A', 2, 3))).toMatchObject([{ duplicate: true }, { version: 3 }]);
  expect(await bus.publish(new Clicked('/'), { unique: '1h' })).toMatchObject({ duplicate: true });
  expect([await bus.cancel({ name: 'later' }), await bus.stopRepeating('hourly')]).toEqual([true, true]);
  expect(await admin.sagaInstances('checkout')).toMatchObject([{ id: 'A' }]);
  await bus.publish(new Charged('A'));
  await settled(true);
  expect(await stored('charges')).toEqual(['charge-requested A', 'charged A', 'refund-requested A']);
});

it('has saved the groups of a topic by the end of the boot that archives it', async () => {
  const { url: redis } = await startRedis();
  const seen: string[] = [];
  const providers = [group('billing', { from: 'start' }, ({ paymentId }) => seen.push(paymentId))];
  const { bus, namespace, close } = await startApp({ redis, providers });
  await bus.publish(paid('A', 1));
  await until('it is handled', () => seen.length === 1);
  await close();
  // As if a pod had died with the archiver's lease, so that no periodic save comes first.
  await connect(redis).set(`${namespace}::archiver`, 'another');
  const options = { redis, namespace, topics: { payments: { archive: true } } };
  const { database } = await startArchived(options);
  await connect(redis).flushall();

  await (await startArchived({ ...options, database, providers })).bus.publish(paid('A', 2));
  await until('the next is handled', () => seen.includes('A-2'));
  expect(seen).toEqual(['A-1', 'A-2']);
});

it('has saved where a projection began by then too, although the pod that archives its topic does not run it', async () => {
  const { url: redis } = await startRedis();
  const { bus, namespace } = await startApp({ redis });
  await bus.publish(paid('A', 1));
  const providers = [totals({ from: 'now' })];
  const plain = await startProjecting(providers, { redis, namespace });
  await plain.projections.view('totals').get('A', { after: await bus.publish(paid('A', 2)) });
  await plain.close();
  const options = { redis, namespace, topics: { payments: { archive: true } } };
  const { database } = await startArchived(options);
  await connect(redis).flushall();

  const next = await startArchived({ ...options, database, providers });
  const after = await next.bus.publish(paid('A', 4));
  expect(await next.get(Projections).view('totals').get('A', { after })).toBe(6);
});

it('ends that boot only once the pods that are running know that the topic is archived', async () => {
  const { url: redis } = await startRedis();
  const providers = [totals()];
  const plain = await startApp({ redis, timing: {} });
  await plain.bus.publishAll(payments('A', 1, 2));
  const place = { redis, namespace: plain.namespace, timing: {} };
  const { bus, get, database } = await startArchived({ ...place, topics: {}, providers });
  await startArchived({ ...place, database, topics: { payments: { archive: true } } });
  await connect(redis).flushall();

  const refusal = plain.bus.publish(paid('A', 1)).catch((error) => error.code);
  const after = await bus.publishAll(payments('A', 2, 3));
  expect(after).toMatchObject([{ duplicate: true }, { version: 3 }]);
  expect(await refusal).toBe('INVALID_CONFIG');
  expect(await get(Projections).view('totals').get('A', { after, timeout: '30s' })).toBe(6);
});

it.each(['before', 'after'])(
  'keeps an event out of a projection if a pod without the archive skipped it %s the first pod with one booted',
  async (when) => {
    const { url: redis } = await startRedis();
    let isFixed = false;
    const providers = [totals({}, ({ pence }) => assert(isFixed || pence !== 2))];
    // This pod holds the projection's lease until all the others have stopped.
    const plain = await startProjecting(providers, { redis });
    const { url: database } = await freshDatabase();
    const deploy = (topics) => startArchived({ redis, namespace: plain.namespace, database, providers, topics });
    const [, bad, after] = await plain.bus.publishAll(payments('A', 1, 3));
    await until('it has stalled', async () => (await plain.status()).error);
    if (when === 'after') await (await deploy({})).close();
    await plain.projections.skip('totals', bad.id);
    expect(await plain.projections.view('totals').get('A', { after })).toBe(4);
    await (await deploy({ payments: { archive: true } })).close();
    await plain.close();
    isFixed = true;
    await connect(redis).flushall();

    const { get } = await deploy({ payments: { archive: true } });
    expect(await get(Projections).view('totals').get('A', { after })).toBe(4);
  },
);

it('does not publish a stopped recurring event that a backup from before the archive brings back', async () => {
  const { redis, backUp, goBack } = await startBackedUp();
  const plain = await startApp({ redis });
  await plain.bus.repeat('stopped', new Clicked('stopped'), { every: '1s' });
  await plain.close();
  await backUp();
  const { namespace } = plain;
  const { bus, admin } = await startArchived({ redis, namespace, topics: { clicks: { archive: true } } });
  await bus.stopRepeating('stopped');
  await bus.repeat('kept', new Clicked('kept'), { every: '1s' });
  const pages = async () => (await linesOf(admin, 'clicks')).map((line) => JSON.parse(line).data.page);
  await until('the other has fired', async () => (await pages()).includes('kept'));
  const { length } = await pages();
  await goBack();

  await until('three more have fired', async () => (await pages().catch(() => [])).length >= length + 3);
  expect(new Set((await pages()).slice(length))).toEqual(new Set(['kept']));
  expect([await bus.stopRepeating('stopped'), await bus.stopRepeating('kept')]).toEqual([false, true]);
});

it('saves a recurring event from a pod that has not yet learnt that its topic is archived, or refuses it', async () => {
  const { url: redis } = await startRedis();
  const timing = { registryPollMs: 60_000 };
  const plain = await startApp({ redis, timing });
  await plain.bus.publish(new Clicked('/'));
  const place = { redis, namespace: plain.namespace };
  const unaware = await startArchived({ ...place, topics: { clicks: {} }, timing });
  const { bus } = await startArchived({ ...place, database: unaware.database, topics: { clicks: { archive: true } } });

  const hourly = [new Clicked('hourly'), { every: '1h' }] as const;
  await expect(plain.bus.repeat('refused', ...hourly)).rejects.toMatchObject({ code: 'INVALID_CONFIG' });
  await unaware.bus.repeat('saved', ...hourly);
  await connect(redis).flushall();
  expect([await bus.stopRepeating('refused'), await bus.stopRepeating('saved')]).toEqual([false, true]);
});

it('commits an entry that another program adds before any reader gets it', async () => {
  const [seen, archived] = [[] as number[], [] as (number | null)[]];
  const billing = group('billing', {}, async ({ pence }, { id }) => {
    archived.push((await pool.query("SELECT FROM streambus_events WHERE id_ms || '-' || id_seq = $1", [id])).rowCount);
    seen.push(pence);
  });
  const { bus, pool, namespace } = await startArchived({ topics: {}, providers: [billing] });
  const add = (n) => connect().xadd(`${namespace}:payments`, '*', 'type', 'paid', 'data', JSON.stringify(paid('B', n)));
  await add(1);
  await until('it is handled', () => seen.length === 1);
  await Promise.all([add(2), bus.publish(paid('A', 3))]);
  await until('all are handled', () => seen.length === 3);
  expect([seen.toSorted((a, b) => a - b), archived]).toEqual([
    [1, 2, 3],
    [1, 1, 1],
  ]);
});
