import { describe, expect, it } from '@jest/globals';
import { BusAdmin } from 'nestjs-streambus';
import { Registered } from '../changing/fixtures/customers.js';
import { connect, startApp } from '../support/app.js';
import { Clicked, paid } from '../support/events.js';
import { startProxy } from '../support/proxy.js';
import { startRedis } from '../support/redis.js';
import { ask, startReplicated } from '../support/replication.js';
import { callsOf, unconfirmed } from './fixtures/servers.js';

describe('replicas', () => {
  it('gives a receipt only for what the replica has, with one WAIT for a batch', async () => {
    const { primary, replica } = await startReplicated();
    const { bus, namespace } = await startApp({ redis: primary.url, durability: { replicas: 1 } });
    await ask(primary, 'config', 'resetstat');
    await Promise.all(Array.from({ length: 200 }, (_, n) => bus.publish(paid('A', n))));
    expect(await callsOf(primary, 'wait')).toBeLessThan(5);
    await primary.kill();
    expect(await ask(replica, 'xlen', `${namespace}:payments`)).toBe(200);
  });

  it('fails publishes, their retries and schedules while the replica is silent, and stores each once', async () => {
    const { primary, replica } = await startReplicated();
    const options = { redis: primary.url, durability: { replicas: 1 } };
    const { bus, namespace } = await startApp({ ...options, publishTimeout: '1200ms' });
    await replica.signal('SIGSTOP');
    await expect(bus.publish(paid('A'))).rejects.toMatchObject(unconfirmed('1 replica'));
    await Promise.all([
      expect(bus.publish(paid('A'))).rejects.toMatchObject(unconfirmed('1 replica')),
      expect(bus.schedule(paid('B'), { delay: '1h' })).rejects.toMatchObject(unconfirmed('1 replica')),
    ]);
    await replica.signal('SIGCONT');
    const patient = await startApp({ ...options, namespace });
    expect(await patient.bus.publish(paid('A'))).toMatchObject({ version: 1, duplicate: true });
    expect(await ask(replica, 'xlen', `${namespace}:payments`)).toBe(1);
  });

  it('uses no key, and confirms no erasure, that the replica lacks', async () => {
    const { primary, replica } = await startReplicated();
    const options = { redis: primary.url, durability: { replicas: 1 }, personalData: { keys: 'redis' as const } };
    const { bus, get, namespace } = await startApp(options);
    const other = await startApp({ ...options, namespace });
    await bus.publish(new Registered('A'));
    const timedOut = { code: 'TIMEOUT', message: expect.stringContaining('reached 1 replica') };
    await replica.signal('SIGSTOP');
    await expect(bus.publish(new Registered('B'))).rejects.toMatchObject(timedOut);
    // It finds the key there, still unconfirmed.
    await expect(other.bus.publish(new Registered('B'))).rejects.toMatchObject(timedOut);
    await expect(get(BusAdmin).erase('A')).rejects.toMatchObject(timedOut);
    expect(await ask(primary, 'xlen', `${namespace}:customers`)).toBe(1);
    expect(await ask(primary, 'xlen', `${namespace}:erasures`)).toBe(0);
    await replica.signal('SIGCONT');
    await get(BusAdmin).erase('A');
    expect(await ask(replica, 'hexists', `${namespace}::keys`, 'subject A')).toBe(0);
  });

  it('does not take a WAIT on a new connection for a confirmation', async () => {
    const { primary, replica } = await startReplicated();
    const proxy = await startProxy(primary);
    const { bus, namespace } = await startApp({ redis: proxy.url, durability: { replicas: 1 }, publishTimeout: '2s' });
    await bus.publish(new Clicked('first'));
    await replica.signal('SIGSTOP');
    const dropped = proxy.dropNextReply('unanswered');
    await expect(bus.publish(new Clicked('unanswered'))).rejects.toMatchObject(unconfirmed('1 replica'));
    await dropped;
    expect(await ask(primary, 'xlen', `${namespace}:clicks`)).toBe(2);
  });
});

describe('fsync', () => {
  const appendOnly = (appendfsync: string) => ['--appendonly', 'yes', '--appendfsync', appendfsync];

  it('gives a receipt for what survives a crash', async () => {
    const server = await startRedis({ flavour: '8.8', args: appendOnly('everysec') });
    const { bus, namespace } = await startApp({
      redis: server.url,
      durability: { fsync: true },
      topics: { payments: { partitions: 16 } },
    });
    // Within the publish timeout only if the partitions share the once-a-second sync.
    const receipts = await bus.publishAll(Array.from({ length: 64 }, (_, n) => paid(`K${n}`)));
    await server.restart('SIGKILL');
    const redis = connect(server.url);
    for (const { partition, id } of receipts) {
      expect(await redis.xrange(`${namespace}:payments:${partition}`, id, id)).toHaveLength(1);
    }
  });

  it("waits for the replica's disk too", async () => {
    const { primary, replica } = await startReplicated({ flavour: '8.8', args: appendOnly('always') });
    const options = { redis: primary.url, durability: { replicas: 1, fsync: true } };
    const { bus, namespace } = await startApp(options);
    expect(await bus.publish(paid('A', 1))).toMatchObject({ version: 1 });
    await ask(replica, 'config', 'set', 'appendonly', 'no');
    const hasty = await startApp({ ...options, namespace, publishTimeout: '1s' });
    await expect(hasty.bus.publish(paid('A', 2))).rejects.toMatchObject(
      unconfirmed('the disk of the primary and of 1 replica'),
    );
  });

  it.each([
    ['8.8', []],
    ['7.0', appendOnly('always')],
  ] as const)('fails the boot on Redis %s with %j, which could never confirm it', async (flavour, args) => {
    const server = await startRedis({ flavour, args: [...args] });
    await expect(startApp({ redis: server.url, durability: { fsync: true } })).rejects.toMatchObject({
      code: 'INVALID_CONFIG',
      message: expect.stringContaining('Redis 7.2 or later and "appendonly yes"'),
    });
  });
});

it.each([{ replicas: -1 }, { replicas: 1.5 }, { fsync: 'always' }, { replica: 1 }])(
  'refuses the durability %j',
  async (durability: any) => {
    await expect(startApp({ durability })).rejects.toMatchObject({
      code: 'INVALID_CONFIG',
      message: expect.stringContaining('durability'),
    });
  },
);
