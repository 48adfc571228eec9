import { expect, it } from '@jest/globals';
import { Redis } from 'ioredis';
import OldRedis from 'ioredis-5.3';
import { Apply, BusAdmin, BusHealth, Projection, Projections } from 'nestjs-streambus';
import { BRISK, connect, IMPATIENT, startApp, type TestApp } from '../support/app.js';
import { onCleanup } from '../support/cleanup.js';
import { Clicked, paid, Paid } from '../support/events.js';
import { expectNothingLeft, figuresOf, group } from '../support/groups.js';
import { startProxy } from '../support/proxy.js';
import { redisUrl, startRedis } from '../support/redis.js';
import { ask } from '../support/replication.js';
import { until } from '../support/until.js';

const problems = ({ get }: TestApp) => get(BusHealth).readiness().problems;

it('fails the boot on a database that the server lacks', async () => {
  const { url } = await startRedis({ args: ['--databases', '1'] });
  await expect(startApp({ redis: `${url}/1` })).rejects.toMatchObject({
    code: 'INVALID_CONFIG',
    message: expect.stringContaining('database 1'),
  });
  expect(await ask({ url }, 'dbsize')).toBe(0);
});

it('says which version it needs, at boot and in doctor', async () => {
  const { url } = await startRedis({ flavour: '6.2' });
  const needs = expect.stringMatching(/Redis 6\.2.* needs Redis 7\.0/);
  await expect(startApp({ redis: url })).rejects.toMatchObject({ code: 'INVALID_CONFIG', message: needs });
  const admin = BusAdmin.connect({ redis: url, namespace: 'shop' });
  onCleanup(() => admin.close());
  expect((await admin.doctor()).findings).toContainEqual(expect.objectContaining({ level: 'danger', message: needs }));
});

it('refuses fsync on a Valkey whose WAITAOF would not wait for it', async () => {
  const server = await startRedis({ flavour: 'valkey', args: ['--appendonly', 'yes', '--appendfsync', 'everysec'] });
  const options = { redis: server.url, durability: { fsync: true } };
  await expect(startApp(options)).rejects.toMatchObject({
    code: 'INVALID_CONFIG',
    message: expect.stringContaining('appendfsync always'),
  });
  await ask(server, 'config', 'set', 'appendfsync', 'always');
  expect(await (await startApp(options)).bus.publish(paid('A'))).toMatchObject({ version: 1 });
});

it('asks its function for fresh credentials at each connection, and is not ready while they are refused', async () => {
  const server = await startRedis();
  const rotate = (password: string) =>
    ask(server, 'acl', 'setuser', 'app', 'on', 'resetpass', `>${password}`, 'allkeys', 'allchannels', '+@all');
  let password = 'first';
  await rotate(password);
  const app = await startApp({
    redis: () => new Redis(server.url, { username: 'app', password, lazyConnect: true }),
    timing: BRISK,
  });
  await rotate('second');
  await expect(app.bus.publish(paid('A'))).rejects.toThrow('WRONGPASS');
  await until('it is not ready', () => problems(app).publishing?.includes('WRONGPASS'), { timeoutMs: 10_000 });
  password = 'second';
  await until('it is ready, with no publish to try it', () => !problems(app).publishing);
  expect(await app.bus.publish(paid('A'))).toMatchObject({ version: 1 });
});

it('projects and observes several topics on a sharded server behind one plain URL', async () => {
  const server = await startRedis({ args: ['--cluster-enabled', 'yes'] });
  await ask(server, 'cluster', 'addslotsrange', 0, 16_383);
  await until('the Cluster is sound', async () => (await ask(server, 'cluster', 'info')).includes('cluster_state:ok'));
  @Projection('counts')
  class Counts {
    @Apply(Paid)
    @Apply(Clicked)
    async count(_: any, { view, topic }) {
      view.set(topic, ((await view.get(topic)) ?? 0) + 1);
    }
  }
  const { bus, get, logs } = await startApp({ redis: server.url, providers: [Counts] });
  const observed: string[] = [];
  for (const topic of ['payments', 'clicks'])
    bus.observe(topic, { from: 'start' }).subscribe(() => observed.push(topic));
  for (const n of [1, 2, 3]) {
    const after = await bus.publishAll([paid('A', n), new Clicked('home')]);
    expect((await get(Projections).view('counts').list({ after })).items.map(({ value }) => value)).toEqual([n, n]);
    await until('both are observed', () => observed.length === 2 * n, { timeoutMs: 10_000 });
  }
  expect(logs.filter(({ level }) => level >= 50)).toEqual([]);
});

it('recovers from a silent link with a client of ioredis 5.3', async () => {
  const proxy = await startProxy(redisUrl());
  const handled: number[] = [];
  const { bus } = await startApp({
    redis: () => new (OldRedis as any)(proxy.url, { lazyConnect: true }),
    timing: IMPATIENT,
    providers: [group('billing', {}, ({ pence }) => void handled.push(pence))],
  });
  await bus.publish(paid('A', 1));
  await until('the first is handled', () => handled.length === 1);
  proxy.swallow();
  proxy.restore();
  await until('it publishes again', () => bus.publish(paid('A', 2)), { timeoutMs: 20_000 });
  await until('the second is handled', () => handled.includes(2));
});

it('gives the true lag after Redis 7.0 has restarted from its append-only file', async () => {
  const server = await startRedis({ flavour: '7.0', args: ['--appendonly', 'yes'] });
  const first = await startApp({ redis: server.url, providers: [group('billing', {}, () => {})] });
  await first.bus.publishAll(Array.from({ length: 3_000 }, (_, n) => paid(`k${n}`)));
  await expectNothingLeft(first.namespace, 'billing', { redis: connect(server.url) });
  await first.close();
  await server.restart('SIGTERM');
  const { bus, get } = await startApp({ redis: server.url, namespace: first.namespace });
  await bus.publish(paid('A'));
  expect(await figuresOf(get(BusAdmin), 'billing')).toMatchObject({ lag: 1, lagExact: true });
});
