import { expect, it } from '@jest/globals';
import { Test } from '@nestjs/testing';
import { Projections, StreamBus, tokenOf } from 'nestjs-streambus';
import { StreamBusTestingModule } from 'nestjs-streambus/testing';
import { firstValueFrom, take, toArray } from 'rxjs';
import { LogObservers } from '../../libs/streambus/src/core/observing/log-observers.js';
import { systemClock } from '../../libs/streambus/src/core/time/clock.js';
import { payments, totals } from '../projecting/fixtures/projections.js';
import { connect, startApp } from '../support/app.js';
import { Paid, paid, Refunded } from '../support/events.js';
import { startProxy } from '../support/proxy.js';
import { redisUrl, startRedis } from '../support/redis.js';
import { nextMillisecond, until } from '../support/until.js';
import { startWeb } from './fixtures/web.js';

const topics = { payments: { partitions: 4 } };
const spread = (round: number) => Array.from({ length: 20 }, (_, n) => paid(`a${n}`, round));
const openFeeds = (web) => web.app.get(LogObservers).feeds.feeds.size;

it('sends only what the method chooses, of its type and key, as JSON', async () => {
  const send = async ({ pence }: Paid) => (pence === 2 ? undefined : `${pence}\n\nevent: forged`);
  const web = await startWeb({ send, topics });
  const feed = await web.watch('', '?key=a');
  const refund = new Refunded({ account: 'a', refundId: 'r', pence: 9 });
  await web.bus.publishAll([...spread(5), paid('a', 1, 'secret'), refund, paid('a', 2), paid('a', 3)]);
  expect(await feed.has(3)).toEqual(['start', '1\n\nevent: forged', '3\n\nevent: forged']);
  expect(feed.text).not.toContain('secret');
  await expect(web.bus.live(Paid, { request: { headers: {} }, key: undefined, send })).rejects.toMatchObject({
    code: 'INVALID_EVENT',
  });
});

it("gives IDs that a view takes as 'after'", async () => {
  const web = await startWeb({ topics, providers: [totals()] });
  const view = web.app.get(Projections).view('totals');
  await web.bus.publishAll(payments('a', 1, 500));
  const feed = await web.watch();
  await feed.has(1);
  expect(await view.get('a', { after: feed.id })).toBe(125_250);
  await web.bus.publish(paid('b', 7));
  await feed.has(2);
  expect(await view.get('b', { after: feed.id })).toBe(7);
});

it('passes over an invalid entry, and ends without a word where "send" throws, to go on from there', async () => {
  const state = { fails: true };
  const send = ({ pence }: Paid) => (pence === 2 && state.fails ? Promise.reject(new Error('a secret bug')) : pence);
  const web = await startWeb({ send });
  const feed = await web.watch();
  await connect().xadd(`${web.namespace}:payments`, '*', 'type', 'paid', 'data', '{"account":"a","pence":"secret"}');
  await web.bus.publishAll(payments('a', 1, 3));
  await until('it has ended', () => feed.ended);
  expect([feed.got, feed.text.includes('secret')]).toEqual([['start', 1], false]);
  expect(web.logs.filter(({ level }) => level === 50).map(({ error }) => error)).toEqual([
    expect.any(String),
    expect.stringContaining('a secret bug'),
  ]);
  state.fails = false;
  expect(await (await web.watch(feed.id)).has(2)).toEqual([2, 3]);
});

it('tells a browser whose place has been trimmed, is unknown or was replaced by Nest, and goes on from now', async () => {
  const web = await startWeb();
  const [first] = await web.bus.publishAll(payments('a', 1, 5));
  await connect().xtrim(`${web.namespace}:payments`, 'MAXLEN', 2);
  for (const [n, id] of [tokenOf(first!), `payments.0.${Date.now() + 60_000}-0`, '1'].entries()) {
    const feed = await web.watch(id);
    await feed.has(1);
    await web.bus.publish(paid('b', n));
    expect(await feed.has(2)).toEqual(['trimmed', `b-${n}`]);
  }
});

it('tells open and returning browsers that Redis has lost what they saw, though new events have come since', async () => {
  const { url } = await startRedis();
  const web = await startWeb({ redis: url });
  const open = await web.watch();
  await web.bus.publishAll(payments('a', 1, 2));
  await open.has(3);
  const { id } = open;
  await connect(url).flushall();
  await nextMillisecond();
  await web.bus.publishAll(payments('b', 1, 3));
  const returned = await web.watch(id);
  await Promise.all([open.has(4), returned.has(1)]);
  await web.bus.publish(paid('c'));
  expect([await open.has(5), await returned.has(2)]).toEqual([
    ['start', 'a-1', 'a-2', 'trimmed', 'c-1'],
    ['trimmed', 'c-1'],
  ]);
});

it('tells an open browser of a loss once, though the partition that it saw stays quiet', async () => {
  const { url } = await startRedis();
  const web = await startWeb({ redis: url, topics: { payments: { partitions: 4 } } });
  const [open, other] = [await web.watch(), await web.watch()];
  await web.bus.publish(paid('a'));
  await Promise.all([open.has(2), other.has(2)]);
  const client = connect(url);
  await client.flushall();
  await open.has(3);
  const reads = async () => Number(/cmdstat_xread:calls=(\d+)/.exec(await client.info('commandstats'))![1]);
  const before = await reads();
  await until('the streams have been looked at again', async () => (await reads()) > before + 5);
  await web.bus.publish(paid('a', 2));
  expect(await open.has(4)).toEqual(['start', 'a-1', 'trimmed', 'a-2']);
});

it('has an ID that fits in a header on the widest topic, and that a skipped event does not hold up', async () => {
  const topic = 't'.repeat(128);
  const widest = Array.from({ length: 256 }, (_, partition) => ({ topic, partition, id: `${Date.now()}-9999` }));
  expect(tokenOf(widest).length).toBeLessThan(8_000);

  const web = await startWeb({ providers: [totals({}, () => Promise.reject(new Error('Bug')))] });
  const { id } = await web.bus.publish(paid('a'));
  await until('it is skipped', () =>
    web.app
      .get(Projections)
      .skip('totals', id)
      .then(() => true),
  );
  const feed = await web.watch();
  await feed.has(1);
  expect(await web.app.get(Projections).view('totals').count({ after: feed.id })).toBe(0);
});

it('moves the place of a quiet feed, so that a trim of what it did not want is no loss', async () => {
  const clock = { ...systemClock, after: (ms, callback) => systemClock.after(ms === 15_000 ? 20 : ms, callback) };
  const web = await startWeb({ clock });
  const feed = await web.watch('', '?key=quiet');
  const receipts = await web.bus.publishAll(payments('busy', 1, 5));
  await until('its place has moved', () => feed.id === tokenOf(receipts));
  feed.response.destroy();
  await connect().xtrim(`${web.namespace}:payments`, 'MAXLEN', 1);
  await web.bus.publish(paid('quiet'));
  expect([feed.got, await (await web.watch(feed.id, '?key=quiet')).has(1)]).toEqual([['start'], ['quiet-1']]);
});

it('outlasts an outage, and has a browser that comes during one wait, where an error would end its retries', async () => {
  const proxy = await startProxy(redisUrl());
  const web = await startWeb({ redis: proxy.url });
  const { bus } = await startApp({ namespace: web.namespace });
  const before = await web.watch();
  await before.has(1);
  proxy.cut();
  const during = web.watch(before.id);
  await bus.publish(paid('a'));
  await until(
    'both wait',
    () => openFeeds(web) === 2 && web.logs.some(({ msg }) => msg.includes('Reading for observers')),
  );
  proxy.restore();
  expect([await before.has(2), await (await during).has(1)]).toEqual([['start', 'a-1'], ['a-1']]);
});

it('uses no Redis connection for each browser, and keeps nothing of those that have gone', async () => {
  const { url } = await startRedis();
  const web = await startWeb({ redis: url });
  const redis = connect(url);
  const blocked = async () => ((await redis.client('LIST')) as string).match(/cmd=xread /g)?.length ?? 0;
  const clients = async () => ((await redis.client('LIST')) as string).trim().split('\n').length;
  await web.bus.publish(paid('a'));
  const idle = await clients();
  const feeds = await Promise.all(Array.from({ length: 100 }, () => web.watch()));
  await web.bus.publish(paid('b'));
  for (const feed of feeds) expect(await feed.has(2)).toEqual(['start', 'b-1']);
  expect(await clients()).toBeLessThan(idle + 5);
  for (const feed of feeds) feed.response.destroy();
  await until('all are gone', async () => openFeeds(web) === 0 && (await blocked()) === 0);
});

it('works in the test kit', async () => {
  const bus = (await Test.createTestingModule({ imports: [StreamBusTestingModule.forRoot()] }).compile()).get(
    StreamBus,
  );
  const open = (id = '') =>
    bus.live(Paid, { request: { headers: { 'last-event-id': id } }, key: 'a', send: ({ pence }) => pence });
  const messages = firstValueFrom((await open()).pipe(take(3), toArray()));
  await bus.publishAll([paid('a', 1), paid('b', 2), paid('a', 3)]);
  expect(await messages).toMatchObject([{ type: 'start' }, { data: '1' }, { data: '3' }]);
  const resumed = await firstValueFrom((await open((await messages)[1]!.id)).pipe(take(2), toArray()));
  expect(resumed.map(({ data }) => data)).toEqual([undefined, '3']);
});
