import { expect, it } from '@jest/globals';
import { Test } from '@nestjs/testing';
import { BusAdmin, EventType, Personal, StreamBus } from 'nestjs-streambus';
import { StreamBusTestingModule, TestBus } from 'nestjs-streambus/testing';
import { startArchived } from '../archive/fixtures/archived.js';
import { connect, startApp } from '../support/app.js';
import { type Paid, paid } from '../support/events.js';
import { expectNothingLeft, figuresOf, group } from '../support/groups.js';
import { startRedis } from '../support/redis.js';
import { until } from '../support/until.js';
import { mostWithin, startPods } from './fixtures/flow.js';

const by = ({ extra }: Paid) => extra as string;
const hourly = (max: number) => ({ rateLimit: { max, per: '1h', by } });
/** Each with a key of its own. */
const eventsOf = (tenant: string, count: number) =>
  Array.from({ length: count }, (_, n) => paid(`${tenant}${n}`, 1, tenant));

it("keeps each tenant within its limit over pods and partitions, in each key's order and at no cost of an attempt", async () => {
  const starts: (Paid & { at: number; attempt: number })[] = [];
  const billing = group('billing', { rateLimit: { max: 10, per: 200, by } }, (event, { attempt }) =>
    starts.push({ ...event, at: performance.now(), attempt }),
  );
  const { bus, namespace, figures } = await startPods(3, {
    providers: [billing],
    topics: { payments: { partitions: 2 } },
  });
  const tenants = ['a', 'b', 'é\0"'];
  // The key "shared" has events of all three.
  const rounds = Array.from({ length: 8 }, (_, round) =>
    tenants.flatMap((tenant, n) => [
      ...[0, 1, 2, 3, 4].map((key) => paid(`${n}.${key}`, round, tenant)),
      paid('shared', 3 * round + n, tenant),
    ]),
  );
  await bus.publishAll(rounds.flat());
  await until('all have run', async () => (await figures()).succeeded === 144);

  for (const tenant of tenants)
    expect(
      mostWithin(
        starts.filter(({ extra }) => extra === tenant).map(({ at }) => at),
        199,
      ),
    ).toBeLessThanOrEqual(10);
  for (const key of new Set(starts.map(({ account }) => account))) {
    const pence = starts.filter(({ account }) => account === key).map((start) => start.pence);
    expect(pence).toEqual([...pence.keys()]);
  }
  expect([starts.length, starts.every(({ attempt }) => attempt === 1)]).toEqual([144, true]);
  const left = async () => (await connect().keys(`${namespace}:*`)).filter((key) => /permits|:lines:|:due:/.test(key));
  await until('idle tenants have no state', async () => (await left()).length === 0);
});

it('lets a quiet tenant pass a backlog, which is looked at once, and says who is held', async () => {
  const [ran, looks] = [[] as string[], new Map<string, number>()];
  const counting = (event: Paid) => (looks.set(event.paymentId, (looks.get(event.paymentId) ?? 0) + 1), by(event));
  const billing = group('billing', { rateLimit: { max: 2, per: '1h', by: counting } }, ({ extra }) => ran.push(extra));
  const { bus, get } = await startApp({ providers: [billing] });
  const admin = get(BusAdmin);
  const receipts = await bus.publishAll([...eventsOf('noisy', 2_000), ...eventsOf('quiet', 1)]);
  await until(
    'the backlog waits',
    async () => (await figuresOf(admin, 'billing')).waiting === 1_998 && ran.length === 3,
  );
  expect(ran).toEqual(['noisy', 'noisy', 'quiet']);
  expect([...looks.values()].filter((count) => count > 1).length).toBeLessThan(200);

  expect((await figuresOf(admin, 'billing')).flow).toMatchObject({
    state: 'limited',
    reason: 'At most 2 in 1h for each tenant. Held: "noisy" (1,998 keys)',
    held: [{ tenant: 'noisy', keys: 1_998 }],
  });
  const { events } = await admin.trace('payments', 'noisy900');
  expect(events[0]!.steps).toMatchObject([{ state: 'waiting', detail: 'for the rate limit of tenant "noisy"' }]);
  expect(await admin.retries('billing')).toEqual([]);

  // Its key's next event is another tenant's, and need not wait for the line.
  await bus.publish(paid('noisy900', 2, 'other'));
  await until('it waits behind its key', async () => (await figuresOf(admin, 'billing')).waiting === 1_999);
  expect(await admin.cancel('billing', receipts[900]!.id)).toBe(true);
  await until('it has run', () => ran.includes('other'));
});

it.each([
  ['raised', { rateLimit: { max: 1_000, per: '1s', by } }, 600],
  ['a slow one with room for all', { rateLimit: { max: 100, per: '1h', by } }, 30],
  ['removed', {}, 600],
])('moves a line on once its limit is %s', async (_, options, count) => {
  let runs = 0;
  const first = await startApp({
    providers: [group('billing', { rateLimit: { max: 1, per: '2s', by } }, () => runs++)],
  });
  await first.bus.publishAll(eventsOf('a', count));
  await until('they wait', async () => (await figuresOf(first.get(BusAdmin), 'billing')).waiting > count - 10);
  await first.close();
  await startApp({ namespace: first.namespace, providers: [group('billing', options, () => runs++)] });
  await expectNothingLeft(first.namespace, 'billing');
  expect(runs).toBe(count);
});

it('gives events that have waited their share while new ones keep coming', async () => {
  const ran = new Set<string>();
  const { bus } = await startApp({
    providers: [group('billing', { rateLimit: { max: 10, per: 100, by } }, ({ account }) => ran.add(account))],
  });
  const old = eventsOf('a', 100);
  await bus.publishAll(old);
  let sent = 0;
  await until('the old ones have run', async () => {
    await bus.publishAll(Array.from({ length: 30 }, () => paid(`new${sent++}`, 1, 'a')));
    return old.every(({ account }) => ran.has(account));
  });
  expect(ran.size).toBeLessThan(200);
});

it('gives back the permits of events that it has fetched and not started when it stops', async () => {
  const ran: string[] = [];
  const billing = (handler) => [group('billing', { ...hourly(3), concurrency: 4 }, handler)];
  const first = await startApp({
    providers: billing((_, { signal }) => (ran.push('cut'), new Promise((_, reject) => (signal.onabort = reject)))),
    shutdown: { drain: 0 },
  });
  await first.bus.publishAll([1, 2].map((n) => paid('k', n, 'a')));
  await until('one runs', () => ran.length === 1);
  await first.close();
  await startApp({ namespace: first.namespace, providers: billing(({ paymentId }) => ran.push(paymentId)) });
  await until('both have run', () => ran.length === 3);
  expect(ran).toEqual(['cut', 'k-1', 'k-2']);
});

it('fails the event for which "by" throws or gives no usable name, in the test kit too', async () => {
  const throwing = ({ extra }: any) => extra.tenant;
  const ran: string[] = [];
  const billing = group(
    'billing',
    { rateLimit: { max: 9, per: '1h', by: throwing }, retry: { attempts: 2 } },
    ({ account }) => ran.push(account),
  );
  const events = [
    paid('throws'),
    paid('object', 1, { tenant: {} }),
    paid('none', 1, {}),
    paid('number', 1, { tenant: 7 }),
  ];
  const { bus, get } = await startApp({ providers: [billing] });
  await bus.publishAll(events);
  await until('two are dead', async () => (await figuresOf(get(BusAdmin), 'billing')).dead === 2 && ran.length === 2);
  expect(await get(BusAdmin).deadLetters('billing')).toMatchObject([
    { key: 'throws', attempts: 2, error: expect.stringContaining('The tenant function of paid threw') },
    { key: 'object', error: expect.stringContaining('is of type object') },
  ]);

  const module = await Test.createTestingModule({
    imports: [StreamBusTestingModule.forRoot()],
    providers: [billing],
  }).compile();
  await module.get(StreamBus).publishAll(events);
  await module.get(TestBus).deliver();
  expect(ran.toSorted()).toEqual(['none', 'none', 'number', 'number']);
});

it('refuses a tenant that is personal data, which no erasure would reach', async () => {
  @EventType('wrote', { topic: 'letters', subject: 'id' })
  class Wrote {
    id = 'ann';
    @Personal() email = 'ann@example.com';
  }
  const billing = group(
    'billing',
    { rateLimit: { max: 1, per: '1h', by: ({ email }) => email }, retry: { attempts: 1 } },
    () => {},
    [Wrote],
  );
  const { bus, get } = await startApp({ providers: [billing], personalData: { keys: 'redis' } });
  await bus.publish(new Wrote());
  const letter = await until('it is dead', async () => (await get(BusAdmin).deadLetters('billing'))[0]);
  expect(letter.error).toContain('The tenant of this wrote event holds the value of a @Personal field');
});

it('loses no event of a line with Redis', async () => {
  const { url } = await startRedis();
  const ran = new Set<string>();
  const billing = group('billing', { rateLimit: { max: 20, per: 200, by } }, ({ account }) => ran.add(account));
  const { bus } = await startArchived({ redis: url, providers: [billing] });
  await bus.publishAll(eventsOf('a', 300));
  await until('some have run', () => ran.size > 80);
  await connect(url).flushall();
  await until('all have run', () => ran.size === 300);
});
