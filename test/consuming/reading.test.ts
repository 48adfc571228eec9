import { expect, it } from '@jest/globals';
import { BusAdmin } from 'nestjs-streambus';
import { rawFields } from '../projecting/fixtures/projections.js';
import { connect, startApp } from '../support/app.js';
import { paid } from '../support/events.js';
import { expectNothingLeft, figuresOf, group, latch } from '../support/groups.js';
import { until } from '../support/until.js';

/** A name as the bus makes them. */
const FROZEN = 'pod-7-0123abcd';

async function start(handle = (_): unknown => undefined, options = {}) {
  const ran: string[] = [];
  const providers = () => [
    group('billing', options, (event, { attempt }) => (ran.push(`${event.paymentId}/${attempt}`), handle(event))),
  ];
  const app = await startApp({ providers: providers() });
  const { namespace } = app;
  const beside = (thing: string) => `${namespace}:{${namespace}:payments}:${thing}:billing`;
  await until('it has joined', () => connect().exists(beside('consumers')));
  const join = () => startApp({ namespace, providers: providers() });
  return { ...app, ran, join, beside, redis: connect(), stream: `${namespace}:payments`, admin: app.get(BusAdmin) };
}

it('runs in order, at no cost and within the lease, what a pod has read and never offered', async () => {
  const { redis, stream, ran, namespace, admin } = await start(undefined, { lease: '1h' });
  const add = (n: number) => ['xadd', stream, '*', ...rawFields(paid('A', n))];
  const read = ['xreadgroup', 'GROUP', 'billing', FROZEN, 'STREAMS', stream, '>'];
  await redis.multi([add(1), add(2), read, add(3)]).exec();
  await until('they have run', () => ran.length === 3);
  await redis.multi([add(4), read]).exec();
  await expectNothingLeft(namespace, 'billing');
  expect(ran).toEqual(['A-1/1', 'A-2/1', 'A-3/1', 'A-4/1']);
  expect(await figuresOf(admin, 'billing')).toMatchObject({ lag: 0, received: 4, reclaimed: 0 });
});

it("records a lone consumer's gates and business IDs only once another joins", async () => {
  const { opened, open } = latch();
  const { bus, redis, stream, ran, join, beside, namespace, admin } = await start(() => opened);
  await bus.publish(paid('A', 1));
  await until('it runs', () => ran.length === 1);
  expect(await redis.exists(beside('gates'), beside('ledger'))).toBe(0);
  expect(await admin.ledger('billing', 'paid', 'A-1')).toMatchObject([{ state: 'running' }]);
  await join();
  await until('both are recorded', async () => (await redis.exists(beside('gates'), beside('ledger'))) === 2);
  await bus.publish(paid('A', 2));
  await redis.xadd(stream, '*', ...rawFields(Object.assign(paid('A', 1), { account: 'B' })));
  await until('they are admitted', async () => (await figuresOf(admin, 'billing')).received === 3);
  expect(ran).toEqual(['A-1/1']);
  open();
  await expectNothingLeft(namespace, 'billing');
  expect(ran).toEqual(['A-1/1', 'A-2/1']);
});

it('has a lone consumer run a business ID once that comes again while it runs, or twice in one read', async () => {
  const { opened, open } = latch();
  const { redis, stream, ran, namespace, admin } = await start(() => opened);
  const add = (account: string) => ['xadd', stream, '*', ...rawFields(paid(account))];
  await redis.multi([add('A')]).exec();
  await until('it runs', () => ran.length === 1);
  await redis.multi([add('A')]).exec();
  await until('it is admitted', async () => (await figuresOf(admin, 'billing')).received === 2);
  open();
  await expectNothingLeft(namespace, 'billing');
  await redis.multi([add('B'), add('B')]).exec();
  await expectNothingLeft(namespace, 'billing');
  expect(ran).toEqual(['A-1/1', 'B-1/1']);
});

it('reads again from where somebody has moved the group back to', async () => {
  const { bus, redis, stream, ran, namespace } = await start(undefined, { ledger: false });
  const [first] = await bus.publishAll([paid('A', 1), paid('A', 2)]);
  await expectNothingLeft(namespace, 'billing');
  await redis.xgroup('SETID', stream, 'billing', first.id);
  await bus.publish(paid('A', 3));
  await until('the second has run again', () => ran.lastIndexOf('A-2/1') > 1);
  await expectNothingLeft(namespace, 'billing');
  expect([ran.lastIndexOf('A-1/1'), ...ran.slice(-2)]).toEqual([0, 'A-2/1', 'A-3/1']);
});

it("retries on time after Redis's clock has gone back", async () => {
  const fail = () => ran.length === 1 && Promise.reject(new Error('No'));
  const { bus, redis, ran, beside, admin } = await start(fail, { lease: '3s', retry: { delay: '1h', maxDelay: '1h' } });
  await bus.publish(paid('A'));
  await until('it waits', async () => (await figuresOf(admin, 'billing')).waiting === 1);
  // As it would be if the clock had been two hours ahead until now.
  await redis.hset(beside('state'), 'clock', Date.now() + 7_200_000);
  await until('it has run again', () => ran.length === 2);
  expect(ran).toEqual(['A-1/1', 'A-1/2']);
});
