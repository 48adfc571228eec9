import { expect, it } from '@jest/globals';
import { BusAdmin } from 'nestjs-streambus';
import { startApp } from '../support/app.js';
import { paid, Refunded } from '../support/events.js';
import { expectNothingLeft, figuresOf, group, latch } from '../support/groups.js';
import { until } from '../support/until.js';
import { startMetered } from './fixtures/meter.js';

const EVENTS = 8_000;

async function startBacklog(eventAt = (n) => paid(n % 2 ? `ключ ${n % 50}` : `account ${n}`, n)) {
  const metered = await startMetered();
  const app = await startApp({ redis: metered.redis });
  await app.bus.publishAll(Array.from({ length: EVENTS }, (_, n) => eventAt(n)));
  const ran = [];
  const consume = (handle = () => {}, options = {}) =>
    startApp({
      redis: metered.redis,
      namespace: app.namespace,
      providers: [group('billing', options, (event) => (ran.push(event), handle(event)))],
    });
  async function finished(count = EVENTS) {
    await until('all have run', () => ran.length >= count);
    await expectNothingLeft(app.namespace, 'billing', { redis: metered.client });
    expect(new Set(ran.map(({ pence }) => pence)).size).toBe(ran.length);
    const latest = new Map();
    expect(ran.filter(({ account, pence }) => latest.get(account) > pence || !latest.set(account, pence))).toEqual([]);
  }
  return { ...metered, ...app, ran, consume, finished };
}

it('reads a backlog in large pages, passes over other types, and leaves the lag true', async () => {
  const { callsDuring, consume, finished, get } = await startBacklog((n) =>
    n % 8 ? paid(`ключ ${n % 50}`, n) : new Refunded({ account: 'A', refundId: `r${n}`, pence: n }),
  );
  const reads = await callsDuring('xreadgroup', () => consume().then(() => finished((EVENTS * 7) / 8)));
  expect(reads).toBeLessThan(EVENTS / 20);
  expect(await figuresOf(get(BusAdmin), 'billing')).toMatchObject({ lag: 0, succeeded: (EVENTS * 7) / 8 });
});

it('shares a backlog in order with a pod that joins while another has read ahead', async () => {
  const { consume, finished, ran } = await startBacklog();
  const { opened, open } = latch();
  await consume(({ pence }) => pence >= EVENTS / 2 && opened);
  await until('the first is halfway', () => ran.some(({ pence }) => pence >= EVENTS / 2));
  let taken = 0;
  await consume(() => taken++);
  await until('the second has taken some', () => taken > 500);
  open();
  await finished();
});

it("has Redis keep a large batch's gates in a table, which it need not search", async () => {
  const { client, consume, namespace, finished } = await startBacklog((n) => paid(`account ${n}`, n));
  const { opened, open } = latch();
  await consume(() => opened, { concurrency: 100 });
  await consume(() => opened);

  const gates = `${namespace}:{${namespace}:payments}:gates:billing`;
  await until('it holds two gates for each slot', async () => (await client.hlen(gates)) >= 200);
  expect(await client.object('ENCODING', gates)).toBe('hashtable');
  open();
  await finished();
});
