import { describe, expect, it, jest } from '@jest/globals';
import { IsInt } from 'class-validator';
import { Apply, EventType, Projection } from 'nestjs-streambus';
import { Projector } from '../../libs/streambus/src/core/projecting/projector.js';
import { RedisLeases } from '../../libs/streambus/src/redis/projecting/leases.js';
import { connect, startApp } from '../support/app.js';
import { onCleanup } from '../support/cleanup.js';
import { Clicked, Paid, paid, Refunded } from '../support/events.js';
import { startRedis } from '../support/redis.js';
import { until } from '../support/until.js';
import { payments, rawFields, startProjecting, sumTo, totals } from './fixtures/projections.js';
import { stores } from './fixtures/stores.js';

describe.each(stores)('on $name', ({ open }) => {
  it('counts a business ID once, and reads its own writes', async () => {
    const { bus, namespace, projections, admin } = await startProjecting([totals({ store: await open() })]);
    await bus.publishAll(payments('A', 1, 3));
    for (const n of [2, 4, 4]) await connect().xadd(`${namespace}:payments`, '*', ...rawFields(paid('A', n)));
    const after = await bus.publish(paid('A', 5));
    expect(await projections.view('totals').get('A', { after })).toBe(15);
    expect(await projections.view('totals').get('B')).toBeUndefined();
    expect(await admin.get('totals', 'A')).toBe(15);
  });

  it('stalls on an event that throws, keeps none of its writes, and fills the gap after a skip and a fix', async () => {
    let broken = true;
    const provider = totals({ store: await open(), commutative: true }, ({ pence }) => {
      if (broken && pence === 3) throw new Error('no threes');
    });
    const { bus, projections, admin, status, read } = await startProjecting([provider]);
    const receipts = await bus.publishAll(payments('A', 1, 5));
    const event = `payments/${receipts[2].id}`;
    await until('it has tried twice', async () => (await status()).error!.attempts > 1);
    expect(await status()).toMatchObject({
      state: 'stalled',
      lag: 3,
      error: { event, message: 'no threes', key: 'A' },
    });
    expect(await read()).toEqual({ A: 3 });

    await expect(admin.skip('totals', receipts[3].id)).rejects.toMatchObject({ code: 'NOT_FOUND' });
    await admin.skip('totals', receipts[2].id);
    expect(await read('totals', { after: receipts[4] })).toEqual({ A: 12 });
    await expect(read('totals', { after: receipts[2], timeout: 20 })).rejects.toMatchObject({ code: 'TIMEOUT' });
    await until('it is live', async () => (await status()).state === 'live');

    expect(await projections.rebuild('totals')).toMatchObject({ read: 5, applied: 4 });
    broken = false;
    expect(await projections.replay('totals')).toEqual({ read: 5, applied: 1, skipped: 4 });
    expect(await read()).toEqual({ A: 15 });
  });
});

it('pages through documents by prefix, and deletes them', async () => {
  const { bus, projections } = await startProjecting([totals({}, (event, { view }) => view.delete(event.extra ?? ''))]);
  const after = await bus.publishAll([...['a1', 'a2', 'a3', 'a4', 'b'].map((id) => paid(id)), paid('c', 1, 'a2')]);
  const view = projections.view('totals');
  const first = await view.list({ prefix: 'a', limit: 2, after });
  expect(first.items.map(({ id }) => id)).toEqual(['a1', 'a3']);
  expect(await view.list({ prefix: 'a', cursor: first.cursor })).toEqual({ items: [{ id: 'a4', value: 1 }] });
  await expect(view.list({ limit: 1001 })).rejects.toMatchObject({ code: 'INVALID_CONFIG' });
  await expect(projections.view('total').get('a')).rejects.toMatchObject({ code: 'NOT_FOUND' });
});

it("reads several topics and partitions, each key's events in order", async () => {
  @Projection('trail')
  class Trail {
    @Apply(Paid)
    @Apply(Clicked)
    async add(event, { view, key, topic }) {
      view.set(key ?? topic, [...((await view.get(key ?? topic)) ?? []), event.pence ?? event.page]);
    }
  }
  const { bus, read, projections, status } = await startProjecting([Trail], {
    topics: { payments: { partitions: 4 } },
  });
  const accounts = 'ABCDEF'.split('');
  const numbers = Array.from({ length: 400 }, (_, n) => n + 1);
  const after = await bus.publishAll([...numbers.flatMap((n) => accounts.map((id) => paid(id, n))), new Clicked('/')]);
  const expected = { ...Object.fromEntries(accounts.map((id) => [id, numbers])), clicks: ['/'] };
  expect(await read('trail', { after, timeout: '30s' })).toEqual(expected);
  expect(await projections.rebuild('trail')).toMatchObject({ read: 2401, applied: 2401 });
  expect(await read('trail')).toEqual(expected);
  expect((await status('trail')).streams).toHaveLength(5);
  const own = after.filter(({ topic, partition }) => topic === 'payments' && partition === after[0].partition);
  const from = `payments:${own[0].partition}/${own[0].id}`;
  expect(await projections.replay('trail', { from })).toMatchObject({ read: own.length });
});

it('begins at the ID that "from" gives', async () => {
  const { bus, namespace } = await startApp();
  const after = await bus.publishAll(payments('A', 1, 5));
  const { read } = await startProjecting([totals({ from: after[3].id })], { namespace });
  expect(await read('totals', { after })).toEqual({ A: 9 });
});

it('upcasts old payloads, and waits at a schema that it does not know', async () => {
  @EventType('priced', { topic: 'prices', schema: 2, upcast: { 1: ({ pounds }: any) => ({ pence: pounds * 100 }) } })
  class Priced {
    @IsInt() pence!: number;
  }
  @Projection('price', { onInvalid: 'skip' })
  class Price {
    @Apply(Priced)
    priced({ pence }: Priced, { view }) {
      view.set('last', pence);
    }
  }
  const { namespace, status, read } = await startProjecting([Price]);
  const add = (...fields) => connect().xadd(`${namespace}:prices`, '*', 'type', 'priced', ...fields);
  await add('data', '{"pounds":3}');
  await add('data', '{"pence":1}', 'meta', '{"schema":3}');
  const error = await until('it stalls', async () => (await status('price')).error);
  expect([error.message, await read('price')]).toEqual([expect.stringContaining('schema 3'), { last: 300 }]);
});

it('stalls on an invalid event of its own type, unless it is told to pass those over', async () => {
  const { bus, namespace } = await startApp();
  await connect().xadd(`${namespace}:payments`, '*', 'no', 'type');
  const id = await connect().xadd(`${namespace}:payments`, '*', 'type', 'paid', 'data', '{"secret');
  const after = await bus.publish(paid('A', 2));
  const strict = await startProjecting([totals()], { namespace });
  expect((await until('it stalls', async () => (await strict.status()).error)).event).toBe(`payments/${id}`);
  expect(JSON.stringify(strict.logs)).not.toContain('secret');
  await strict.close();
  const { read, status } = await startProjecting([totals({ onInvalid: 'skip' })], { namespace });
  expect([await read('totals', { after }), (await status()).invalid]).toEqual([{ A: 2 }, 2]);
});

it.each([
  [NaN, 'NaN'],
  [{ tags: new Set() }, 'Set'],
  [undefined, 'undefined'],
  ['x'.repeat(1 << 20), '1 MiB'],
])('stalls on a document that cannot be stored (%#)', async (value, reason) => {
  const { bus, status } = await startProjecting([totals({}, (_, { view }) => view.set('bad', value))]);
  await bus.publish(paid('A'));
  expect((await until('it stalls', async () => (await status()).error)).message).toContain(reason);
});

it('is not ready until it has caught up', async () => {
  const { bus, namespace } = await startApp();
  await bus.publishAll(payments('A', 1, 3));
  let release;
  const held = new Promise((resolve) => (release = resolve));
  const { notReady, read } = await startProjecting([totals({}, () => held)], { namespace });
  expect(notReady()).toBe('filling version 1');
  release();
  await until('it is ready', () => notReady() === undefined);
  expect(await read()).toEqual({ A: 6 });
});

it('has one writer among several pods, and hands over at shutdown without waiting for the lease', async () => {
  const applied: string[] = [];
  const pod = (name) => [totals({ lease: '10m' }, () => applied.push(name))];
  const first = await startProjecting(pod('first'));
  await first.caughtUp();
  const second = await startProjecting(pod('second'), { namespace: first.namespace });
  await second.read('totals', { after: await second.bus.publish(paid('A', 1)) });
  await first.close();
  expect(await second.read('totals', { after: await second.bus.publish(paid('A', 2)) })).toEqual({ A: 3 });
  expect(applied).toEqual(['first', 'second']);
});

it('gives back a lease that it gets just as it shuts down', async () => {
  const { beat } = RedisLeases.prototype;
  const draining = jest.spyOn(Projector.prototype, 'drain');
  const beating = jest.spyOn(RedisLeases.prototype, 'beat').mockImplementation(async function (request, ...rest) {
    const reply = await beat.call(this, request, ...rest);
    if (request === 'hold') await until('the pod shuts down', () => draining.mock.calls.length > 0);
    return reply;
  });
  onCleanup(() => [draining, beating].forEach((spy) => spy.mockRestore()));
  const first = await startProjecting([totals({ lease: '10m' })]);
  await until('it has asked for the lease', () => beating.mock.calls.some(([request]) => request === 'hold'));
  await first.close();
  const { bus, read } = await startProjecting([totals({ lease: '10m' })], { namespace: first.namespace });
  expect(await read('totals', { after: await bus.publish(paid('A', 1)) })).toEqual({ A: 1 });
});

it('goes on after Redis has lost everything', async () => {
  const { url } = await startRedis();
  const { bus, read, status } = await startProjecting([totals()], { redis: url });
  await read('totals', { after: await bus.publishAll(payments('A', 1, 3)) });
  await connect(url).flushall();
  const after = await bus.publishAll(payments('B', 1, 4));
  expect(await read('totals', { after, timeout: '30s' })).toEqual({ B: sumTo(4) });
  await until('it is live', async () => (await status()).state === 'live');
});

describe('the boot', () => {
  const refusal = (text) => ({ code: 'INVALID_CONFIG', message: expect.stringContaining(text) });

  @Projection('totals')
  class Empty {}

  @Projection('totals')
  class Refunds {
    @Apply(Refunded)
    refunded() {}
  }

  it.each([
    ['version', [totals({ version: 0 })]],
    ['comutative', [totals({ comutative: true } as object)]],
    ['from', [totals({ from: 'yesterday' })]],
    ['store', [totals({ store: 'disk' as 'redis' })]],
    ['no @Apply', [Empty]],
    ['both projection "totals"', [totals(), Refunds]],
  ])('is refused with a message that names: %s', async (text, providers) => {
    await expect(startApp({ providers })).rejects.toMatchObject(refusal(text));
  });

  it('is refused if the event types have changed under the same version', async () => {
    const { namespace } = await startApp({ providers: [totals()] });
    await expect(startApp({ namespace, providers: [Refunds] })).rejects.toMatchObject(refusal('Raise "version"'));
  });
});
