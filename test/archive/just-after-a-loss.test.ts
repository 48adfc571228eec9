// What is asked of the bus before the pods have restored all of Redis.
import { expect, it, jest } from '@jest/globals';
import { BusAdmin, PermanentError } from 'nestjs-streambus';
import { postgresArchive } from 'nestjs-streambus/postgres';
import { Membership } from '../../libs/streambus/src/redis/consuming/membership.js';
import { Scheduler } from '../../libs/streambus/src/redis/scheduling/scheduler.js';
import { Runtime } from '../../libs/streambus/src/nest/runtime.js';
import { connect } from '../support/app.js';
import { onCleanup } from '../support/cleanup.js';
import { Clicked, Paid, paid } from '../support/events.js';
import { figuresOf, group } from '../support/groups.js';
import { freshDatabase } from '../support/postgres.js';
import { startProxy } from '../support/proxy.js';
import { until } from '../support/until.js';
import { startArchived } from './fixtures/archived.js';
import { startBackedUp } from './fixtures/backups.js';

const decline = () => Promise.reject(new PermanentError('Declined'));

/** A group on two topics, with a dead letter. No pod runs any more, and Redis is empty. */
async function afterLoss(name = 'billing', options = {}, database?: string) {
  const { redis, goBack } = await startBackedUp();
  const providers = [group(name, options, decline, [Paid, Clicked])];
  const { bus, admin, close, namespace, pool } = await startArchived({ redis, database, topics: {}, providers });
  await bus.publish(paid('A'));
  await until('it is dead', async () => (await admin.deadLetters(name)).length === 1);
  await close();
  await goBack();
  const operator = BusAdmin.connect({ redis, namespace, archive: postgresArchive(pool) });
  onCleanup(() => operator.close());
  return operator;
}

it('pauses a group on all its topics', async () => {
  const admin = await afterLoss();
  await admin.pause('billing');
  const { groups } = await admin.status();
  expect(groups.map(({ topic, paused }) => [topic, paused])).toEqual([
    ['clicks', true],
    ['payments', true],
  ]);
});

it('says that Postgres is away, and not that a lost group, saga or topic does not exist', async () => {
  const link = await startProxy(await freshDatabase());
  const admin = await afterLoss('billing', {}, link.url);
  link.cut();
  for (const call of [
    () => admin.pause('billing'),
    () => admin.deadLetters('billing'),
    () => admin.sagaInstances('checkout'),
    () => admin.setTopic('payments', { dedup: '1d' }),
  ])
    await expect(call()).rejects.toMatchObject({ code: 'ARCHIVE_UNAVAILABLE' });
  link.restore();
  expect(await until('it is found', () => admin.deadLetters('billing'))).toHaveLength(1);
});

it("finds a renamed group's dead letter, and redrives it", async () => {
  const admin = await afterLoss('invoicing', { formerly: 'billing' });
  expect(await admin.redrive('invoicing')).toBe(1);
  await expect(admin.pause('mail')).rejects.toMatchObject({ code: 'NOT_FOUND' });
});

it("keeps a group's new name and its longer ledger when Redis goes back to before the deploy", async () => {
  const { redis, backUp, goBack } = await startBackedUp();
  const before = await startArchived({
    redis,
    topics: {},
    providers: [group('billing', { ledger: { ttl: '1h' } }, () => {})],
  });
  const { namespace, database } = before;
  await before.close();
  await backUp();
  const providers = [group('invoicing', { formerly: 'billing', ledger: { ttl: '30d' } }, () => {})];
  const { bus, admin } = await startArchived({ redis, namespace, database, topics: {}, providers });
  await goBack();
  await bus.publish(paid('A'));
  await until('the group has its name again', () => figuresOf(admin, 'invoicing'));
  const record = await connect(redis).hget(`${namespace}::registry`, 'group:billing');
  expect(JSON.parse(record!)).toMatchObject({ name: 'invoicing', ledgerTtlMs: 30 * 86_400_000 });
});

it('finds the schedules of a topic that Redis does not list yet', async () => {
  const { redis, goBack } = await startBackedUp();
  const { bus, env, get } = await startArchived({ redis, topics: {} });
  await bus.publish(paid('A', 1));
  await get(Runtime).supervisor.drain(0);
  await bus.schedule(paid('A', 2), { delay: 0 });
  await goBack();
  const scheduler = new Scheduler(env, get(Runtime).sink);
  onCleanup(() => scheduler.stop());
  await scheduler.runOnce(new AbortController().signal);
  await until('it is published', async () => (await env.log.keyPage('payments', 'A')).version === 2);
});

it('knows a new name from the boot on, before any periodic save', async () => {
  const { redis, backUp, goBack } = await startBackedUp();
  const before = await startArchived({ redis, topics: {}, providers: [group('billing', {}, () => {})] });
  const { namespace, database } = before;
  await before.close();
  await backUp();
  const providers = [group('invoicing', { formerly: 'billing' }, () => {})];
  const timing = { archivePollMs: 60_000, groupSaveMs: 60_000 };
  const { admin } = await startArchived({ redis, namespace, database, topics: {}, providers, timing });
  await goBack();
  await admin.pause('invoicing');
  expect(await figuresOf(admin, 'invoicing')).toMatchObject({ paused: true });
});

it('handles nothing again when Redis goes back just before a consumer joins, and no connection is closed', async () => {
  const { redis, backUp, goBack } = await startBackedUp();
  const handled = [];
  const providers = [group('billing', {}, ({ pence }) => handled.push(pence))];
  const before = await startArchived({ redis, topics: {}, providers });
  const { namespace, database } = before;
  await before.admin.pause('billing');
  await before.bus.publishAll([paid('A', 1), paid('A', 2)]);
  await before.close();
  const operator = BusAdmin.connect({ redis, namespace, archive: postgresArchive(before.pool) });
  onCleanup(() => operator.close());
  await operator.resume('billing');
  await backUp();
  const next = await startArchived({ redis, namespace, database, topics: {}, providers });
  await until('both are handled', () => handled.length === 2);
  await next.close();

  const { exchange } = Membership.prototype;
  const joining = jest.spyOn(Membership.prototype, 'exchange').mockImplementationOnce(async function (compose) {
    await goBack();
    return exchange.call(this, compose);
  });
  onCleanup(() => joining.mockRestore());
  const { bus } = await startArchived({ redis, namespace, database, topics: {}, providers, timing: {} });
  await until('the consumer has begun to join', () => joining.mock.calls.length > 1);
  await bus.publish(paid('A', 3));
  await until('the new event is handled', () => handled.includes(3));
  expect(handled).toEqual([1, 2, 3]);
});
