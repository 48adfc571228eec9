import { expect, it } from '@jest/globals';
import { pino } from 'pino';
import { firstValueFrom, take, toArray } from 'rxjs';
import { LiveReader } from '../../libs/streambus/src/core/log/live-reader.js';
import { createBusEnv } from '../../libs/streambus/src/redis/bus-env.js';
import { IMPATIENT, connect, startApp } from '../support/app.js';
import { onCleanup } from '../support/cleanup.js';
import { Clicked, paid, Paid, Refunded } from '../support/events.js';
import { startProxy } from '../support/proxy.js';
import { redisUrl, startRedis } from '../support/redis.js';
import { until } from '../support/until.js';

const first = (count, observable) => firstValueFrom(observable.pipe(take(count), toArray())) as Promise<any[]>;
const pence = (observed) => observed.map(({ event }) => event.pence);
const range = (from, to) => Array.from({ length: to - from }, (_, n) => from + n);

it('begins exactly at the subscription, and joins no group', async () => {
  const { bus, namespace } = await startApp();
  for (let n = 0; n < 40; n += 2) {
    await bus.publish(paid('A', n));
    const observed = first(1, bus.observe(Paid));
    const { id } = await bus.publish(paid('A', n + 1));
    expect(await observed).toMatchObject([{ id, event: expect.any(Paid) }]);
  }
  expect(await connect().xinfo('GROUPS', `${namespace}:payments`)).toEqual([]);
});

it('reads from the start, or after an ID, and goes on with new events', async () => {
  const { bus } = await startApp();
  const receipts = await bus.publishAll(range(0, 600).map((n) => paid('A', n)));
  const all = first(900, bus.observe(Paid, { from: 'start' }));
  const later = first(400, bus.observe(Paid, { from: receipts[499]!.id }));
  for (const n of range(600, 900)) await bus.publish(paid('A', n));
  expect(pence(await all)).toEqual(range(0, 900));
  expect(pence(await later)).toEqual(range(500, 900));
});

it('gives one class or a whole topic, and passes over an invalid entry only if it is told to', async () => {
  const { bus, namespace, logs } = await startApp();
  await bus.publish(new Refunded({ account: 'A', refundId: 'R', pence: 1 }));
  const broken = await connect().xadd(`${namespace}:payments`, '*', 'type', 'paid', 'data', '{');
  await bus.publish(paid('A', 2));
  await expect(first(1, bus.observe(Paid, { from: 'start' }))).rejects.toMatchObject({
    code: 'INVALID_EVENT',
    reason: 'stored',
    message: expect.stringContaining(`payments/${broken}`),
  });
  expect(pence(await first(1, bus.observe(Paid, { from: 'start', onInvalid: 'skip' })))).toEqual([2]);
  expect(pence(await first(2, bus.observe('payments', { from: 'start', onInvalid: 'skip' })))).toEqual([1, 2]);
  expect(logs.filter(({ id }) => id === broken)).toHaveLength(2);
  expect(() => bus.observe('paymnets')).toThrow(/No event class/);
  expect(() => bus.observe(Paid, { from: 'yesterday' })).toThrow(expect.objectContaining({ code: 'INVALID_RANGE' }));
});

it('resumes each partition from its own ID', async () => {
  const { bus } = await startApp({ topics: { payments: { partitions: 3 } } });
  const from = ['start', 'start', 'start'];
  for (const { partition, id } of await bus.publishAll(range(0, 20).map((n) => paid(`K${n}`, n)))) from[partition] = id;
  await bus.publishAll(range(20, 40).map((n) => paid(`K${n}`, n)));
  expect(pence(await first(20, bus.observe(Paid, { from }))).toSorted((a, b) => a - b)).toEqual(range(20, 40));
  await expect(first(1, bus.observe(Paid, { from: ['start'] }))).rejects.toMatchObject({ code: 'INVALID_RANGE' });
});

it('shares one connection among observers of any topics, and frees it with the last', async () => {
  const { url } = await startRedis();
  const { bus } = await startApp({ redis: url, topics: { payments: { partitions: 4 } } });
  const redis = connect(url);
  const readers = async () => String(await redis.client('LIST')).match(/cmd=xread/g)?.length ?? 0;
  let seen = 0;
  const subscriptions = range(0, 50).map((n) => bus.observe<object>(n % 2 ? Paid : Clicked).subscribe(() => seen++));
  await bus.publishAll([paid('A'), new Clicked('home')]);
  await until('all have seen their event', () => seen === 50);
  await until('one connection reads', async () => (await readers()) === 1);
  for (const subscription of subscriptions) subscription.unsubscribe();
  await until('none reads', async () => (await readers()) === 0);
});

it.each(['cut', 'swallow'] as const)('misses nothing when its link fails by %s', async (failure) => {
  const proxy = await startProxy(redisUrl());
  const observer = await startApp({ redis: proxy.url, timing: IMPATIENT });
  const { bus } = await startApp({ namespace: observer.namespace });
  const seen: any[] = [];
  observer.bus.observe(Paid, { from: 'start' }).subscribe((observed) => seen.push(observed));
  await bus.publish(paid('A', 0));
  await until('the first is seen', () => seen.length);
  proxy[failure]();
  await bus.publishAll([paid('A', 1), paid('A', 2)]);
  proxy.restore();
  await until('all are seen', () => seen.length >= 3);
  expect(pence(seen)).toEqual([0, 1, 2]);
});

it('completes at shutdown', async () => {
  const { bus, close } = await startApp();
  const observed = first(1, bus.observe(Paid));
  await close();
  expect(await observed).toEqual([]);
  expect(await first(1, bus.observe(Paid))).toEqual([]);
});

it('lets a follower pause without holding up another, and gives it the rest in small pages', async () => {
  const { bus, namespace } = await startApp();
  const env = createBusEnv({ redis: redisUrl(), namespace, logger: pino({ enabled: false }) });
  const stop = new AbortController();
  onCleanup(() => (stop.abort(), env.connections.close()));
  const { id } = await bus.publish(paid('A', 0));
  const [stream] = env.topics.streams(await env.topics.find('payments'));
  const follower = new LiveReader(env);
  const [paused, quick] = ['0-0', id].map((position) => follower.follow(stream!, { position, passed: 0 }, stop.signal));
  await paused.next();

  const read = async (pages) => {
    const all: string[][] = [];
    while (all.flat().length < 60) all.push((await pages.next()).value.map((entry) => entry.id));
    return all;
  };
  const quickly = read(quick);
  const receipts = await bus.publishAll(range(1, 61).map((n) => paid('A', n, 'x'.repeat(200_000))));
  expect((await quickly).flat()).toEqual(receipts.map((receipt) => receipt.id));
  const pages = await read(paused);
  expect(pages.flat()).toEqual(receipts.map((receipt) => receipt.id));
  expect(Math.max(...pages.map((page) => page.length))).toBeLessThanOrEqual(16);
});
