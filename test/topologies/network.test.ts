import { expect, it } from '@jest/globals';
import { BusHealth } from 'nestjs-streambus';
import { IMPATIENT, connect, startApp } from '../support/app.js';
import { paid } from '../support/events.js';
import { expectNothingLeft, group, latch } from '../support/groups.js';
import { startProxy } from '../support/proxy.js';
import { redisUrl, startRedis } from '../support/redis.js';
import { ask, inSync, startReplicated } from '../support/replication.js';
import { until } from '../support/until.js';
import { startTraffic } from './fixtures/traffic.js';

it.each(['swallow', 'cut'] as const)('shows the gap when the network does a %s, and then goes on', async (fault) => {
  const proxy = await startProxy(redisUrl());
  const traffic = await startTraffic({ redis: proxy.url, timing: IMPATIENT });
  proxy[fault]();
  await traffic.expectGap();
  proxy.restore();
  await traffic.flowing();
  await traffic.expectAllArrived();
});

it('publishes at the first try after a silent outage during which it published nothing', async () => {
  const proxy = await startProxy(redisUrl());
  const { bus, get } = await startApp({ redis: proxy.url, publishTimeout: '4s' });
  const turns = (status: string) => until(`it is ${status}`, () => get(BusHealth).readiness().status === status);
  await bus.publish(paid('A', 1));
  proxy.swallow();
  proxy.restore();
  await turns('down');
  await turns('up');
  expect(await bus.publish(paid('A', 2))).toMatchObject({ version: 2 });
});

it.each(['8.8', '7.0'] as const)(
  'follows one address from a demoted primary to its successor, on %s',
  async (flavour) => {
    const { primary, replica } = await startReplicated({ flavour });
    const proxy = await startProxy(primary);
    const traffic = await startTraffic({ redis: proxy.url });
    await ask(primary, 'failover');
    await inSync(primary, replica);
    proxy.pointAt(replica);
    await traffic.flowing();
    await traffic.expectAllArrived();
  },
);

it('goes on after a crash of Redis, and after its scripts were flushed', async () => {
  const server = await startRedis({ args: ['--appendonly', 'yes', '--appendfsync', 'always'] });
  const traffic = await startTraffic({ redis: server.url });
  await server.kill();
  await traffic.expectGap();
  await server.restart();
  await traffic.flowing();
  await ask(server, 'script', 'flush');
  await traffic.flowing();
  await traffic.expectAllArrived();
});

it('goes on from an older state, as after a failover to a replica that was behind', async () => {
  const server = await startRedis();
  const traffic = await startTraffic({ redis: server.url });
  await ask(server, 'save');
  await traffic.flowing();
  await traffic.pause();
  await server.restart();
  const [{ bus, read }] = traffic.pods;
  const after = await bus.publish(paid('A', 1_000_000));
  await until('it is handled', () => traffic.handled.A.includes(1_000_000));

  const sums = {};
  for (const [, fields] of await ask(server, 'xrange', `${traffic.namespace}:payments`, '-', '+')) {
    const { account, pence } = JSON.parse(fields[3]);
    sums[account] = (sums[account] ?? 0) + pence;
  }
  expect(await read('totals', { after, timeout: '30s' })).toEqual(sums);
  await expectNothingLeft(traffic.namespace, 'billing', { redis: connect(server.url) });
});

it('says so when Redis comes back empty, and handles what is published from then on', async () => {
  const server = await startRedis();
  const traffic = await startTraffic({ redis: server.url });
  await traffic.pause();
  await server.restart();
  const [{ bus, read }] = traffic.pods;
  const after = await bus.publish(paid('A', 1_000_000));
  await until('it is handled', () => traffic.handled.A.includes(1_000_000));
  expect(await until('it is projected', () => read('totals', { after }))).toEqual({ A: 1_000_000 });
  await until('the loss is logged', () =>
    traffic.pods.some(({ logs }) => logs.some(({ msg }) => msg.startsWith('Redis has lost the records'))),
  );
});

it('handles entries once and in order when the reply that carried them is lost', async () => {
  const proxy = await startProxy(redisUrl());
  const [released, runs] = [latch(), [] as string[]];
  const billing = group('billing', { concurrency: 1 }, async ({ pence }, { attempt }) => {
    runs.push(`${pence}/${attempt}`);
    await released.opened;
  });
  const { namespace } = await startApp({ redis: proxy.url, providers: [billing] });
  const { bus } = await startApp({ namespace });
  const numbers = Array.from({ length: 2_000 }, (_, n) => n + 1);
  await bus.publishAll(numbers.map((n) => paid('A', n)));
  await until('the first has started', () => runs.length);
  const dropped = proxy.dropNextReply(/"want":[1-9]/);
  released.open();
  await dropped;
  await expectNothingLeft(namespace, 'billing');
  expect(runs).toEqual(numbers.map((n) => `${n}/1`));
});
