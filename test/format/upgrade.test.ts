import { hostname } from 'node:os';
import { expect, it } from '@jest/globals';
import { BusAdmin, BusHealth } from 'nestjs-streambus';
import { APP_FILE } from '../cli/fixtures/app-file.js';
import { BRISK, connect, newNamespace, startApp } from '../support/app.js';
import { type Child, startChild } from '../support/child.js';
import { onCleanup } from '../support/cleanup.js';
import { cliOf } from '../support/cli.js';
import { paid } from '../support/events.js';
import { group } from '../support/groups.js';
import { freshDatabase } from '../support/postgres.js';
import { redisUrl, startRedis } from '../support/redis.js';
import { until } from '../support/until.js';

const accounts = Array.from({ length: 20 }, (_, n) => `account ${n + 10}`);
const formatOf = (namespace, redis = connect()) => redis.hmget(`${namespace}::registry`, 'format', 'migratingFrom');

async function startReleased(options, url = redisUrl()) {
  const pod = startChild('test/format/fixtures/small-pod.ts', {
    args: [JSON.stringify(options)],
    env: { REDIS_URL: url },
    release: true,
  });
  await pod.waitFor('it has booted', ({ booted }) => booted);
  return pod;
}

it.each(['SIGTERM', 'SIGKILL'] as const)(
  'refuses to boot beside a released pod, and carries its work on once a %s has ended it',
  async (signal) => {
    const namespace = newNamespace();
    const { url: database, pool } = await freshDatabase();
    await pool.query('CREATE TABLE billed (place serial, pod text, account text, pence int)');
    const start = (name: 'old' | 'new') =>
      startChild('test/format/fixtures/pod.ts', {
        args: [JSON.stringify({ name, namespace, database })],
        release: name === 'old',
      });
    const sent: number[] = [];
    async function publish(pod: Child, n = sent.push(sent.length + 1)) {
      pod.send({ accounts, n });
      const reply = await pod.waitFor(`round ${n} is projected`, (message) => message.n === n);
      for (const view of reply.views) expect(view).toEqual(accounts.map((id) => ({ id, value: sent })));
      return reply;
    }

    const old = start('old');
    await old.waitFor('it has booted', ({ booted }) => booted);
    await publish(old);
    const refused = start('new');
    expect((await refused.exited).code).toBe(1);
    expect(refused.stderr).toContain(`an earlier release still runs on it: ${hostname()}-${old.pid}`);
    expect(await formatOf(namespace)).toEqual(['1', null]);
    // It bills nothing after round 2, so it ends with events pending, and others waiting behind them.
    for (let round = 2; round <= 5; round++) expect((await publish(old)).errors).toEqual([]);
    old.signal(signal);
    await old.exited;

    const next = start('new');
    await next.waitFor('it has booted', ({ booted }) => booted);
    expect(await formatOf(namespace)).toEqual(['3', null]);
    expect((await publish(next, 5)).receipts).toMatchObject(accounts.map(() => ({ version: 5, duplicate: true })));
    expect((await publish(next)).receipts).toMatchObject(accounts.map(() => ({ version: 6, duplicate: false })));
    const all = sent.length * accounts.length;
    await until('all are billed', async () => (await pool.query('SELECT FROM billed')).rowCount! >= all);
    const billed = 'SELECT account, array_agg(pence ORDER BY place) AS pence FROM billed GROUP BY 1 ORDER BY 1';
    expect((await pool.query(billed)).rows).toEqual(accounts.map((account) => ({ account, pence: sent })));

    const late = start('old');
    expect((await late.exited).code).toBe(1);
    expect(late.stderr).toContain('is stored in format 3');
  },
);

it.each([
  ['all commands', ['+@all', 'allchannels'], /1 connected pod, among the Redis clients at 127/],
  ['no PUBSUB or CLIENT LIST', ['+@all', '-pubsub', '-client|list', 'allchannels'], /: 1 connected pod\. Stop/],
])('sees a released pod that only publishes, with %s', async (_, rules, message) => {
  const { url } = await startRedis();
  await connect(url).acl('SETUSER', 'default', ...rules);
  await startReleased({ namespace: 'shop' }, url);
  await expect(startApp({ redis: url, namespace: 'shop' })).rejects.toThrow(message);
});

it('takes no notice of a released pod on another database of the server', async () => {
  const { url } = await startRedis();
  await startReleased({ namespace: 'shop' }, `${url}/1`);
  await startApp({ redis: `${url}/2`, namespace: 'shop' });
  expect(await formatOf('shop', connect(`${url}/2`))).toEqual(['3', null]);
});

it('sees a released pod that may not subscribe, by the lease that it renews', async () => {
  const { url } = await startRedis();
  await connect(url).acl('SETUSER', 'default', 'resetchannels');
  const old = await startReleased({ namespace: 'shop', consumes: true }, url);
  await expect(startApp({ redis: url, namespace: 'shop' })).rejects.toThrow(`${hostname()}-${old.pid}`);
});

it('lets tools neither migrate nor misread an older namespace, and checks a build against it', async () => {
  const namespace = newNamespace();
  await startReleased({ namespace });
  const admin = BusAdmin.connect({ redis: redisUrl(), namespace });
  onCleanup(() => admin.close());
  await expect(admin.status()).rejects.toMatchObject({ code: 'INVALID_CONFIG', reason: 'older-format' });

  const check = await cliOf(namespace).json(['check', '--app', APP_FILE]);
  expect(check.code).toBe(0);
  expect(check.value).toMatchObject({
    events: 1,
    misfits: expect.arrayContaining([expect.objectContaining({ kind: 'older-format' })]),
  });
  expect(await formatOf(namespace)).toEqual(['1', null]);
});

it('notes a process for as long as it runs, so that a later release can see it', async () => {
  const { namespace, close } = await startApp();
  const noted = () => connect().hgetall(`${namespace}:{${namespace}::registry}:processes`);
  expect(Object.entries(await noted())).toEqual([
    [expect.stringContaining(`-${process.pid}-`), expect.stringMatching(/^3 \d+$/)],
  ]);
  await close();
  expect(await noted()).toEqual({});
});

it('does not migrate beside a noted process of an older format, until its lease has ended', async () => {
  const [namespace, redis] = [newNamespace(), connect()];
  const note = (ms) =>
    redis.hset(`${namespace}:{${namespace}::registry}:processes`, 'web-7-00000000', `2 ${Date.now() + ms}`);
  await redis.hset(`${namespace}::registry`, 'format', 2);
  await note(60_000);
  await expect(startApp({ namespace })).rejects.toThrow('still runs on it: web-7.');
  await note(-60_000);
  await startApp({ namespace });
  expect(await formatOf(namespace)).toEqual(['3', null]);
});

it('stops all work, and asks to be restarted, once the namespace has a newer format', async () => {
  const handled: string[] = [];
  const providers = [group('billing', {}, ({ paymentId }) => void handled.push(paymentId))];
  const { bus, get, namespace } = await startApp({ providers, timing: BRISK });
  await bus.publish(paid('A'));
  await until('it is handled', () => handled.length === 1);
  await connect().hset(`${namespace}::registry`, 'format', 4);

  await until('it is not live', () => get(BusHealth).liveness().status === 'down');
  await expect(bus.publish(paid('A', 2))).rejects.toMatchObject({ reason: 'newer-format' });
  expect(await connect().xlen(`${namespace}:payments`)).toBe(1);
});
