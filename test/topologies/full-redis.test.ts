import { expect, it } from '@jest/globals';
import { BusHealth } from 'nestjs-streambus';
import { startProjecting, totals } from '../projecting/fixtures/projections.js';
import { connect, startApp } from '../support/app.js';
import { Clicked, paid } from '../support/events.js';
import { expectNothingLeft, group, latch } from '../support/groups.js';
import { startRedis } from '../support/redis.js';
import { ask } from '../support/replication.js';
import { until } from '../support/until.js';
import { Listener } from './fixtures/traffic.js';

it('refuses publishes at maxmemory, while a group and a projection go on and retention frees the space', async () => {
  const server = await startRedis();
  const redis = connect(server.url);
  const [released, handled] = [latch(), new Set<string>()];
  const providers = () => [
    group('billing', {}, async ({ paymentId }, { attempt }) => {
      await released.opened;
      if (paymentId === 'A-7' && attempt === 1) throw new Error('once');
      handled.add(paymentId);
    }),
    totals({}, () => released.opened),
  ];
  const options = { redis: server.url, topics: { payments: { retention: { maxLength: 5 } } } };
  const first = await startProjecting(providers(), options);
  const { namespace } = first;
  await first.caughtUp();
  await first.close();
  const { bus } = await startApp({ ...options, namespace });
  const after = await bus.publishAll(Array.from({ length: 300 }, (_, n) => paid('A', n + 1, 'x'.repeat(100_000))));

  // Far below what is used, so that Redis stays full until nearly all is trimmed.
  await redis.config('SET', 'maxmemory', '12mb');
  await expect(bus.publish(paid('B'))).rejects.toMatchObject({
    code: 'REDIS_UNAVAILABLE',
    message: expect.stringContaining('maxmemory'),
  });
  const { read, logs } = await startProjecting(providers(), { ...options, namespace });
  released.open();

  await expectNothingLeft(namespace, 'billing', { redis });
  expect(handled.size).toBe(300);
  expect(await read('totals', { after, timeout: '30s' })).toEqual({ A: 45_150 });
  expect(await until('there is room', () => bus.publish(paid('B')))).toMatchObject({ duplicate: false });
  // A full Redis 8.8 takes no new subscriber, so schedules are polled for meanwhile.
  const refused = logs.filter(({ error }) => String(error).includes('maxmemory')).map(({ msg }) => msg);
  expect(refused.filter((msg) => !msg.startsWith('Listening for new schedules'))).toEqual([]);
});

it('stays ready and hears broadcasts at maxmemory, though Redis refuses its heartbeat', async () => {
  const server = await startRedis({ flavour: '8.8' });
  const { bus, get } = await startApp({ redis: server.url, providers: [Listener] });
  await until(
    'it listens for schedules too',
    async () => (await ask(server, 'pubsub', 'channels', '*::[bs]*')).length === 2,
  );
  await ask(server, 'config', 'set', 'maxmemory', '1');
  await until('both subscriptions have been refused', async () =>
    /cmdstat_subscribe:.*rejected_calls=([2-9]|\d\d)/.test(await ask(server, 'info', 'commandstats')),
  );
  expect(get(BusHealth).readiness()).toEqual({ status: 'up', problems: {} });
  await bus.broadcast(new Clicked('home'));
  await until('it is heard', () => get(Listener).heard.has('home'));
});

it.each([
  ['allkeys-lru', 'whole topics'],
  ['volatile-ttl', 'stored twice'],
])('refuses to boot with the policy %s, and says what it risks, though CONFIG is forbidden', async (policy, risk) => {
  const server = await startRedis({ args: ['--maxmemory-policy', policy], config: 'rename-command CONFIG ""' });
  await expect(startApp({ redis: server.url })).rejects.toThrow(risk);
});

it('boots quietly where INFO is forbidden too', async () => {
  const server = await startRedis({ config: 'user default on nopass ~* &* +@all -info -config' });
  const { logs, bus } = await startApp({ redis: { host: server.host, port: server.port, enableReadyCheck: false } });
  expect(await bus.publish(paid('A'))).toMatchObject({ version: 1 });
  expect(logs.filter(({ level }) => level >= 40)).toEqual([]);
});
