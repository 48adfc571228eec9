import { setImmediate } from 'node:timers/promises';
import { expect, it } from '@jest/globals';
import { Apply, BusAdmin, Projection } from 'nestjs-streambus';
import { systemClock } from '../../libs/streambus/src/core/time/clock.js';
import { takeTurns } from '../../libs/streambus/src/redis/retention/take-turns.js';
import { Trimmer } from '../../libs/streambus/src/redis/retention/trimmer.js';
import { settle } from 'nestjs-streambus/testing';
import { payments, startProjecting, totals } from '../projecting/fixtures/projections.js';
import { newNamespace, startApp, type TestApp } from '../support/app.js';
import { paid, Paid, Refunded } from '../support/events.js';
import { figuresOf, group } from '../support/groups.js';
import { until } from '../support/until.js';
import { QUIET, startMetered } from './fixtures/meter.js';

const times = (count, make) => Array.from({ length: count }, (_, n) => make(n));

it('serves 10 groups on 64 partitions over a few connections, and hears of every event', async () => {
  const { redis, connections } = await startMetered();
  let runs = 0;
  const providers = times(10, (n) => group(`group-${n}`, { lease: '1h' }, () => runs++));
  const { bus } = await startApp({ redis, providers, topics: { payments: { partitions: 64 } }, timing: QUIET });
  for (let n = 1; n <= 30; n++) {
    await bus.publish(paid(`account ${n % 20}`, n));
    await until('all have run it', () => runs === 10 * n);
  }
  expect(await connections()).toBeLessThanOrEqual(12);
});

it('wakes only a few of 30 consumers for an event, and another when those have gone', async () => {
  const { redis, callsDuring } = await startMetered();
  const namespace = newNamespace();
  const ranOn: number[] = [];
  const pods: TestApp[] = [];
  for (let n = 0; n < 30; n++)
    pods.push(
      await startApp({
        redis,
        namespace,
        timing: QUIET,
        providers: [group('billing', { lease: '1h' }, () => ranOn.push(n))],
      }),
    );
  const { bus, get } = await startApp({ redis, namespace, timing: QUIET });
  async function trickle(count: number) {
    for (const n of times(count, (place) => ranOn.length + place + 1)) {
      await bus.publish(paid(`account ${n}`));
      await until('it has run', () => ranOn.length === n);
    }
  }
  await until('all have joined', async () => (await figuresOf(get(BusAdmin), 'billing')).consumers === 30);
  await trickle(5);
  expect((await callsDuring('evalsha', () => trickle(40))) / 40).toBeLessThan(9);
  const [last] = pods.splice(ranOn.at(-1)!, 1);
  await last.close();
  await trickle(3);
});

it('passes over large events a few at a time', async () => {
  const { redis, callsDuring } = await startMetered();
  const { bus, namespace } = await startApp({ redis });
  for (let n = 0; n < 60; n++) await bus.publish(paid('A', n, 'x'.repeat(1_000_000)));
  await bus.publish(new Refunded({ account: 'A', refundId: 'r', pence: 1 }));
  let ran = false;
  const scripts = await callsDuring('xpending', async () => {
    await startApp({ redis, namespace, providers: [group('refunds', {}, () => (ran = true), [Refunded])] });
    await until('it has reached the refund', () => ran);
  });
  // Each exchange probes its group once.
  expect(scripts).toBeGreaterThanOrEqual(60 / 4);
});

it('reads only the partition that has grown, for a live projection', async () => {
  const { redis, callsDuring } = await startMetered();
  let applied = 0;
  const { bus, caughtUp } = await startProjecting([totals({ lease: '1h' }, () => applied++)], {
    redis,
    topics: { payments: { partitions: 64 } },
    timing: QUIET,
  });
  await caughtUp();
  const scripts = await callsDuring('evalsha', async () => {
    for (let n = 1; n <= 100; n++) {
      await bus.publish(paid(`account ${n}`));
      await until('it is applied', () => applied === n);
    }
  });
  expect(scripts / 100).toBeLessThan(12);
});

it('reads ahead the documents that are named after a value of the event', async () => {
  @Projection('by-customer')
  class ByCustomer {
    @Apply(Paid) async paid({ extra, pence }, { view }) {
      const id = `customer:${extra.customer}:total`;
      view.set(id, ((await view.get(id)) ?? 0) + pence);
    }
  }
  const { redis, callsDuring } = await startMetered();
  const orders = (round) => times(400, (n) => paid(`order ${round}.${n}`, 1, { customer: 1000 + n }));
  const first = await startProjecting([ByCustomer], { redis });
  await first.read('by-customer', { after: await first.bus.publishAll(orders(1)) });
  await first.close();
  const { bus, read } = await startProjecting([ByCustomer], { redis, namespace: first.namespace });
  const reads = await callsDuring('hmget', async () => {
    expect(Object.values(await read('by-customer', { after: await bus.publishAll(orders(2)) }))).toEqual(
      times(400, () => 2),
    );
  });
  expect(reads).toBeLessThan(100);
});

it('gives a busy stream its next turn at trimming without waiting for each idle one', async () => {
  let [now, left] = [0, 20];
  const clock = { ...systemClock, now: () => now };
  // Steps that are under way together share a round trip of 10 ms.
  let trip: Promise<void> | undefined;
  const roundTrip = () => (trip ??= setImmediate().then(() => void ((now += 10), (trip = undefined))));
  const steps = [() => roundTrip().then(() => --left > 0), ...times(128, () => () => roundTrip().then(() => false))];
  expect(await takeTurns(steps, clock, new AbortController().signal)).toBe(false);
  expect(left).toBe(0);
});

it('confirms thousands of publishes over many topics with a few syncs of the disk', async () => {
  const { redis, callsDuring } = await startMetered({
    flavour: '8.8',
    args: ['--appendonly', 'yes', '--appendfsync', 'everysec'],
  });
  const { bus } = await startApp({
    redis,
    durability: { fsync: true },
    topics: { payments: { partitions: 12 } },
    publishTimeout: '30s',
  });
  await bus.publish(paid('first'));
  const waits = await callsDuring('waitaof', () =>
    Promise.all([...payments('A', 1, 2000), ...times(50, (n) => paid(`${n}`))].map((event) => bus.publish(event))),
  );
  expect(waits).toBeLessThanOrEqual(6);
});

it("looks at a stream's groups once for the status, and once to trim it", async () => {
  const { redis, callsDuring } = await startMetered();
  const providers = times(30, (n) => group(`group-${n}`, { lease: '1h' }, () => {}));
  const { bus, app, get, namespace, close } = await startApp({ redis, providers, timing: QUIET });
  await bus.publishAll(payments('A', 1, 3));
  await settle(app, { timeout: '30s' });
  await get(BusAdmin).setTopic('payments', { maxLength: 1 });
  await close();
  const admin = BusAdmin.connect({ redis, namespace });
  await admin.env.topics.resolve('payments');
  const looks = await callsDuring('xinfo\\|groups', () =>
    admin.status().then(() => new Trimmer(admin.env).runOnce(new AbortController().signal)),
  );
  expect((await admin.status().finally(() => admin.close())).topics[0].length).toBe(1);
  expect(looks).toBeLessThan(10);
});
