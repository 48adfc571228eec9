import { expect, it } from '@jest/globals';
import { EventStore } from 'nestjs-streambus';
import { connect, startApp } from '../support/app.js';
import { Clicked, paid } from '../support/events.js';
import { startProxy } from '../support/proxy.js';
import { redisUrl, startRedis } from '../support/redis.js';

async function startBehindProxy(publishTimeout = '30s') {
  const proxy = await startProxy(redisUrl());
  const app = await startApp({ redis: proxy.url, publishTimeout });
  const pages = async () =>
    (await connect().xrange(`${app.namespace}:clicks`, '-', '+')).map(([, fields]) => JSON.parse(fields[3]!).page);
  return { ...app, proxy, pages };
}

const inDoubt = expect.stringContaining('may or may not be stored');
const notStored = expect.stringContaining('is not stored');

it('stores an event once when the reply is lost, without a business ID, and keeps later calls behind it', async () => {
  const { bus, proxy, pages } = await startBehindProxy();
  await bus.publish(new Clicked('first'));
  const dropped = proxy.dropNextReply('unanswered');
  const unanswered = bus.publish(new Clicked('unanswered'));
  await dropped;
  await bus.publish(new Clicked('later'));
  expect(await unanswered).toMatchObject({ duplicate: false });
  expect(await pages()).toEqual(['first', 'unanswered', 'later']);
});

it('reports neither a conflict nor a duplicate for an append whose reply was lost', async () => {
  const { get, bus, proxy } = await startBehindProxy();
  await bus.publish(paid('warm'));
  const dropped = proxy.dropNextReply('A-1');
  expect(await get(EventStore).append('payments', 'A', [paid('A')], { expectedVersion: 0 })).toMatchObject([
    { version: 1, duplicate: false },
  ]);
  await dropped;
});

it('holds calls in order while Redis is away, before and after it knows the topic', async () => {
  const { bus, proxy, pages } = await startBehindProxy();
  for (const names of [
    ['a', 'b'],
    ['c', 'd'],
  ]) {
    proxy.cut();
    const calls: Promise<unknown>[] = [];
    for (const name of names) {
      calls.push(bus.publish(new Clicked(name)));
      await new Promise(setImmediate);
    }
    proxy.restore();
    await Promise.all(calls);
  }
  expect(await pages()).toEqual(['a', 'b', 'c', 'd']);
});

it.each([
  ['cut', 'REDIS_UNAVAILABLE'],
  ['swallow', 'TIMEOUT'],
] as const)('settles every call at the timeout when the network does a %s', async (fault, code) => {
  const { bus, proxy } = await startBehindProxy('700ms');
  await bus.publish(new Clicked('first'));
  proxy[fault]();
  const outcomes = await Promise.allSettled([bus.publish(new Clicked('a')), bus.publish(paid('A'))]);
  expect(outcomes).toMatchObject([{ reason: { code, message: inDoubt } }, { reason: { message: notStored } }]);
});

it('refuses at once past 256 MiB of waiting events, and takes more once they have timed out', async () => {
  const { bus, proxy } = await startBehindProxy('700ms');
  proxy.cut();
  const event = new Clicked('x'.repeat(2 ** 20 - 20));
  const waiting = Promise.allSettled(Array.from({ length: 256 }, () => bus.publish(event)));
  await expect(bus.publish(new Clicked('over'))).rejects.toMatchObject({
    code: 'REDIS_UNAVAILABLE',
    message: expect.stringContaining('stored nothing'),
  });
  expect((await waiting).filter(({ status }) => status === 'rejected')).toHaveLength(256);
  await expect(bus.publish(new Clicked('next'))).rejects.toMatchObject({ message: notStored });
});

it('says when Redis is full, and goes on after its scripts were flushed', async () => {
  const server = await startRedis();
  const [{ bus }, redis] = [await startApp({ redis: server.url }), connect(server.url)];
  await bus.publish(paid('A', 1));
  await redis.config('SET', 'maxmemory', '1');
  await expect(bus.publish(paid('A', 2))).rejects.toMatchObject({
    code: 'REDIS_UNAVAILABLE',
    message: expect.stringContaining('maxmemory'),
  });
  await redis.config('SET', 'maxmemory', '0');
  await redis.script('FLUSH');
  expect(await bus.publish(paid('A', 2))).toMatchObject({ version: 2, duplicate: false });
});

it('writes nothing when a key has the wrong type', async () => {
  const { bus, namespace } = await startApp();
  const redis = connect();
  await redis.set(`${namespace}:{${namespace}:payments}:dedup`, 'foreign');
  await expect(bus.publish(paid('A'))).rejects.toMatchObject({ code: 'INVALID_CONFIG' });
  expect(await redis.exists(`${namespace}:payments`)).toBe(0);
});
