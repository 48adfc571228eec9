import { expect, it } from '@jest/globals';
import { IsString } from 'class-validator';
import {
  Aggregate,
  Apply,
  BusAdmin,
  ConsumerGroup,
  DurableSaga,
  EventStore,
  EventType,
  HandleBatch,
  OnBroadcast,
  Personal,
  Projection,
  Projections,
  StartOn,
} from 'nestjs-streambus';
import { settle } from 'nestjs-streambus/testing';
import { firstValueFrom, take, toArray } from 'rxjs';
import { z } from 'zod';
import { linesOf } from '../archive/fixtures/archived.js';
import { payments, totals } from '../projecting/fixtures/projections.js';
import { BRISK, connect, startApp } from '../support/app.js';
import { Paid, paid } from '../support/events.js';
import { figuresOf, group } from '../support/groups.js';
import { startProxy } from '../support/proxy.js';
import { redisUrl } from '../support/redis.js';
import { until } from '../support/until.js';

const RETAINED = { topics: { payments: { retention: { maxLength: 2 } } } };
const trimmed = { code: 'HISTORY_TRIMMED' };
const trimmedTo = (namespace: string, id: string) =>
  until('it is trimmed', async () => (await connect().xrange(`${namespace}:payments`, '-', id)).length === 0);

it('gives the whole of a trimmed topic to nobody, and what is left to those that ask for it', async () => {
  const { bus, get, namespace } = await startApp(RETAINED);
  await expect(startApp({ namespace, providers: [totals({ store: 'memory' })] })).rejects.toThrow('at every boot');
  const receipts = await bus.publishAll(payments('A', 1, 5));
  await trimmedTo(namespace, receipts[2].id);
  @DurableSaga('late')
  class Late {
    @StartOn(Paid, 'account') paid() {}
  }
  for (const reader of [
    Late,
    totals(),
    ...[undefined, 'start', receipts[1].id].map((from) => group('late-group', { from }, () => {})),
  ])
    await expect(startApp({ namespace, providers: [reader] })).rejects.toThrow("from: 'oldest'");
  for (const from of ['start', receipts[1].id])
    await expect(firstValueFrom(bus.observe(Paid, { from }))).rejects.toMatchObject(trimmed);
  for (const options of [{}, { key: 'A' }, { from: receipts[2].id }])
    await expect(linesOf(get(BusAdmin), 'payments', options)).rejects.toMatchObject(trimmed);

  const seen: number[] = [];
  await startApp({ namespace, providers: [group('late-group', { from: 'oldest' }, ({ pence }) => seen.push(pence))] });
  await until('the rest has run', () => seen.join() === '4,5');
  for (const from of ['oldest', receipts[2].id])
    expect((await firstValueFrom(bus.observe(Paid, { from }))).event.pence).toBe(4);
  expect(await linesOf(get(BusAdmin), 'payments', { from: 'oldest' })).toHaveLength(2);
});

it('fails an observer that retention has overtaken, and not one that keeps up', async () => {
  const proxy = await startProxy(redisUrl());
  const { bus, namespace } = await startApp(RETAINED);
  const cutOff = await startApp({ redis: proxy.url, namespace, timing: BRISK });
  const heard: unknown[] = [];
  await bus.publish(paid('A', 1));
  cutOff.bus
    .observe(Paid, { from: 'start' })
    .subscribe({ next: ({ event }) => heard.push(event.pence), error: ({ code }) => heard.push(code) });
  for (let n = 2; n <= 4; n++) {
    await bus.publish(paid('A', n));
    await until('it has kept up', () => heard.length === n);
    await connect().xtrim(`${namespace}:payments`, 'MAXLEN', 0);
  }
  proxy.cut();
  await trimmedTo(namespace, (await bus.publishAll(payments('A', 5, 9)))[2].id);
  proxy.restore();
  await until('it has been told', () => heard.length > 4);
  expect(heard).toEqual([1, 2, 3, 4, 'HISTORY_TRIMMED']);
});

it('reads an event the same every time, or says that its schema cannot', async () => {
  let made = 0;
  const declare = (fields: object) => {
    @EventType('invoiced', {
      topic: 'invoices',
      key: 'k',
      businessId: 'k',
      validate: z.object({ k: z.string(), ...fields }),
    })
    class Invoiced {
      k = 'A';
    }
    return Invoiced;
  };
  const { bus, get } = await startApp();
  const read = async () => (await get(EventStore).read('invoices', 'A').next()).value.event;
  const numbered = { number: z.int().default(() => ++made), at: z.date().default(() => new Date()) };
  const Invoiced = declare(numbered);
  await bus.publish(new Invoiced());
  const first = await read();
  expect(await read()).toEqual(first);
  expect([await bus.publish(new Invoiced()), await bus.publish(first)]).toMatchObject([
    { duplicate: true },
    { duplicate: true },
  ]);

  declare({ ...numbered, currency: z.string().default('GBP') });
  expect(await read()).toEqual({ ...first, currency: 'GBP' });
  for (const later of [z.int().default(() => ++made), z.date().default(() => new Date())]) {
    declare({ ...numbered, later });
    await expect(read()).rejects.toMatchObject({ reason: 'stored', message: expect.stringContaining('lacks later') });
  }
});

/** A service whose class of the type lacks the publisher's mark. */
function unmarked(topic: string) {
  const seen: Record<string, unknown[]> = { group: [], batch: [], listener: [], saga: [] };
  @EventType('ordered', { topic, key: 'k' })
  class Ordered {
    k!: string;
    @IsString() address!: string;
  }
  @ConsumerGroup('batch')
  class Batch {
    @HandleBatch(Ordered) all(items) {
      seen.batch.push(...items.map(({ event }) => event.address));
    }
    @OnBroadcast(Ordered) hear({ address }) {
      seen.listener.push(address);
    }
  }
  @Projection('addresses')
  class Addresses {
    @Apply(Ordered) ordered({ k, address }, { view }) {
      view.set(k, { address });
    }
  }
  @DurableSaga('shipping')
  class Shipping {
    @StartOn(Ordered, 'k') ordered({ address }) {
      seen.saga.push(address);
    }
  }
  @Aggregate({ topic, snapshotEvery: 1, version: 1 })
  class Order {
    address: unknown = 'none';
    @Apply(Ordered) ordered({ address }) {
      this.address = address;
    }
  }
  const providers = [
    Batch,
    Addresses,
    Shipping,
    group('group', {}, ({ address }) => seen.group.push(address), [Ordered]),
  ];
  return { Ordered, Order, providers, seen };
}

async function publishing(topic: string) {
  @EventType('ordered', { topic, key: 'k', subject: 'k' })
  class Ordered {
    @Personal() address = '1 High Street';
    constructor(readonly k: string) {}
  }
  const app = await startApp({ personalData: { keys: 'redis' }, timing: { keyTrustMs: 300 } });
  await app.bus.publishAll([new Ordered('gone'), new Ordered('ann')]);
  await app.get(BusAdmin).erase('gone');
  return { ...app, Marked: Ordered };
}

it.each([
  ['opens', { keys: 'redis' as const }, [null, '1 High Street']],
  ['omits', 'omit' as const, [undefined, undefined]],
])('%s what was encrypted for every reader whose class lacks the mark', async (topic, personalData, addresses) => {
  const { namespace, bus: sender, Marked } = await publishing(topic);
  const { Ordered, Order, providers, seen } = unmarked(topic);
  const { app, bus, get } = await startApp({ namespace, personalData, providers });
  await settle(app, { timeout: '30s' });
  await sender.broadcast(new Marked('ann'));
  await until('it is heard', () => seen.listener.length > 0);
  const both = expect.arrayContaining(addresses);
  expect(seen).toEqual({ group: both, batch: both, saga: both, listener: [addresses[1]] });
  const each = (read) => Promise.all(['gone', 'ann'].map(async (key) => (await read(key)).address));
  expect(await each((key) => get(Projections).view('addresses').get(key))).toEqual(addresses);
  for (const _ of [1, 2])
    expect(await each(async (key) => (await get(EventStore).load(Order, key)).state)).toEqual(addresses);
  const observed = await firstValueFrom(bus.observe(Ordered, { from: 'start' }).pipe(take(2), toArray()));
  expect(observed.map(({ event }) => event.address)).toEqual(addresses);
  const withKeys = await startApp({ namespace, personalData: { keys: 'redis' } });
  expect((await withKeys.get(EventStore).load(Order, 'ann')).state.address).toBe('1 High Street');
});

it('has readers without the key store wait for a process that has it', async () => {
  const { namespace } = await publishing('waits');
  const { Ordered, Order, providers, seen } = unmarked('waits');
  const { bus, get } = await startApp({ namespace, providers, timing: BRISK });
  const unknown = { code: 'UNKNOWN_EVENT', message: expect.stringContaining('no key store') };
  await expect(get(EventStore).load(Order, 'ann')).rejects.toMatchObject(unknown);
  await expect(get(EventStore).read('waits', 'ann').next()).rejects.toMatchObject(unknown);
  await expect(firstValueFrom(bus.observe(Ordered, { from: 'start' }))).rejects.toMatchObject(unknown);
  for (const name of ['group', 'batch'])
    await until('it waits', async () => (await figuresOf(get(BusAdmin), name, 'waits')).stuckKeys === 2);
  await until('it is stalled', async () => (await get(BusAdmin).projections.statusOf('addresses')).state === 'stalled');
  expect(Object.values(seen).flat()).toEqual([]);

  const { get: next } = await startApp({ namespace, providers, personalData: { keys: 'redis' } });
  await until('all have run', () => [seen.group, seen.batch, seen.saga].every((all) => all.includes('1 High Street')));
  await until(
    'it is applied',
    async () => (await next(Projections).view<any>('addresses').get('ann'))?.address === '1 High Street',
  );
});
