import { describe, expect, it } from '@jest/globals';
import { BusAdmin } from 'nestjs-streambus';
import { recurringTable } from '../../libs/streambus/src/cli/commands/recurring.js';
import { encodeEvent } from '../../libs/streambus/src/core/events/encode.js';
import { Repeater } from '../../libs/streambus/src/core/scheduling/repeater.js';
import { Runtime } from '../../libs/streambus/src/nest/runtime.js';
import { RedisUptime } from '../../libs/streambus/src/redis/scheduling/redis-uptime.js';
import { RedisSeriesStore, seriesStoresOf } from '../../libs/streambus/src/redis/scheduling/series-store.js';
import { findings, linesOf, startArchived } from '../archive/fixtures/archived.js';
import { backUpTables, startBackedUp } from '../archive/fixtures/backups.js';
import { type AppOptions, BRISK, connect, newNamespace, startApp, type TestApp } from '../support/app.js';
import { startCluster } from '../support/cluster.js';
import { Clicked, paid } from '../support/events.js';
import { freshDatabase } from '../support/postgres.js';
import { startProxy } from '../support/proxy.js';
import { startRedis } from '../support/redis.js';
import { until } from '../support/until.js';

type Pod = Pick<TestApp, 'get'>;

async function dueTimes({ get }: Pod, topic = 'payments'): Promise<number[]> {
  return (await linesOf(get(BusAdmin), topic)).map((line) => Date.parse(JSON.parse(line).occurredAt));
}

/** Waits for an occurrence that is due after this call, and gives all. */
function caughtUp(pod: Pod, topic?: string): Promise<number[]> {
  const now = Date.now();
  return until('a new occurrence has come', async () => {
    const times = await dueTimes(pod, topic);
    return times.some((time) => time > now) && times;
  });
}

const gapsOf = (times: number[]) => [...new Set(times.slice(1).map((time, n) => time - times[n]))];
const ascending = (times: number[]) => times.toSorted((a, b) => a - b);

describe.each(['Redis', 'the archive'])('a series in %s', (place) => {
  /** Gives a function that boots pods of one namespace. */
  async function fleet(options: AppOptions = {}) {
    const archive = place === 'Redis' ? undefined : true;
    const shared = {
      namespace: newNamespace(),
      timing: BRISK,
      topics: { payments: { partitions: 4, archive } },
      ...options,
    };
    const database = archive && (await freshDatabase()).url;
    return () => (archive ? startArchived({ ...shared, database }) : startApp(shared));
  }

  it.each(['claim', 'owe', 'send', 'settle'])(
    'has each occurrence once and in order if a pod freezes at "%s", though the event changes its partition',
    async (step) => {
      const boot = await fleet();
      const pod = await boot();
      const { env, sink, recurring } = pod.get(Runtime);
      await recurring.stop();
      await pod.bus.repeat('tick', paid('A'), { every: 50, missed: 'none' });
      const first = Date.parse((await pod.get(BusAdmin).recurring())[0].nextAt);

      const real = seriesStoresOf(env).at(-1)!;
      let thaw: (() => void) | undefined;
      const at = async (name: string) => name === step && !thaw && new Promise<void>((resolve) => (thaw = resolve));
      let swaps = 0;
      const store = Object.assign(Object.create(real), {
        claim: (claim) => real.claim(claim).then((claimed) => at('claim').then(() => claimed)),
        async swap(...args: Parameters<typeof real.swap>) {
          if (++swaps === 2) await at('settle');
          return real.swap(...args).finally(() => at('owe'));
        },
      });
      const append = (events) => at('send').then(() => sink.append(events));
      const frozen = new Repeater({ store, uptime: new RedisUptime(env, real.kind), sink: { append } as never }, env);
      const running = (async () => {
        await until('it has frozen', () => frozen.runOnce().then(() => thaw));
        await frozen.idle();
      })();
      await until('it has frozen', () => thaw);

      const successor = await boot();
      await successor.bus.repeat('tick', paid('B'), { every: 50, missed: 'none' });
      await caughtUp(successor);
      const before = await dueTimes(successor);
      thaw!();
      await running;
      const times = ascending(await caughtUp(successor));
      expect(new Set(times).size).toBe(times.length);
      expect(times.filter((time) => time <= Math.max(...before))).toEqual(ascending(before));
      expect(times[0]).toBe(first);
    },
  );

  it('is sent by one pod of several', async () => {
    const boot = await fleet({ timing: { ...BRISK, registryPollMs: 1_000 } });
    const pods = [await boot(), await boot(), await boot()];
    let sent = 0;
    for (const pod of pods) pod.get(Runtime).sink.watchers.add(() => sent++);
    for (const { bus } of pods)
      await Promise.all(
        Array.from({ length: 20 }, (_, n) => bus.repeat(`fee ${n}`, paid(`K${n}`), { cron: '* * * * * *' })),
      );
    await until('three rounds have come', async () => (await dueTimes(pods[0])).length >= 60);
    await Promise.all(pods.map((pod) => pod.get(Runtime).recurring.stop()));
    expect(sent).toBe((await dueTimes(pods[0])).length);
  });

  it('loses nothing to a pod that boots while another is behind', async () => {
    const boot = await fleet({ timing: { ...BRISK, registryPollMs: 1_000 } });
    const busy = await boot();
    await busy.get(Runtime).recurring.stop();
    await busy.bus.repeat('tick', paid('A'), { every: 20, missed: 'none' });
    const [{ nextAt }] = await busy.get(BusAdmin).recurring();
    await until('it is behind', async () => (await busy.get(BusAdmin).recurring())[0].overdueMs > 200);
    const second = await boot();
    const times = await caughtUp(second);
    expect([times[0], gapsOf(times)]).toEqual([Date.parse(nextAt), [20]]);
  });

  it('leaves out what came due between the last pod and the next, if told to', async () => {
    const boot = await fleet({ timing: { ...BRISK, registryPollMs: 1_000 } });
    const last = await boot();
    await last.bus.repeat('tick', paid('A'), { every: 20, missed: 'none' });
    await caughtUp(last);
    await last.close();
    const downAt = Date.now();
    await until('it has been down', () => Date.now() > downAt + 300);
    const times = await caughtUp(await boot());
    expect(times.filter((time) => time > downAt && time < downAt + 300)).toEqual([]);
  });
});

it('goes on through a loss of Redis if it is in the archive', async () => {
  const redis = await startRedis();
  const pod = await startArchived({ redis: redis.url, topics: { payments: { archive: true } } });
  await pod.bus.repeat('tick', paid('A'), { every: 50, missed: 'none' });
  await caughtUp(pod);
  await connect(redis.url).flushall();
  expect(gapsOf(await caughtUp(pod))).toEqual([50]);
});

it('has each occurrence once over the partitions of a Cluster, as pods come and go', async () => {
  const { redis } = await startCluster();
  const options = { redis, namespace: 'shop', timing: BRISK, topics: { clicks: { partitions: 4 } } };
  let pod = await startApp(options);
  await pod.bus.repeat('tick', new Clicked('/'), { every: 50, missed: 'none' });
  for (let round = 0; round < 3; round++) {
    const next = await startApp(options);
    await caughtUp(next, 'clicks');
    await pod.close();
    pod = next;
  }
  expect(gapsOf(ascending(await caughtUp(pod, 'clicks')))).toEqual([50]);
});

it('gives each occurrence to one topic when a series moves into the archive and out', async () => {
  const pod = await startArchived({ topics: { payments: { archive: true }, clicks: { archive: false } } });
  for (const [event, topic] of [
    [new Clicked('/'), 'clicks'],
    [paid('A'), 'payments'],
    [new Clicked('/'), 'clicks'],
  ] as const) {
    await pod.bus.repeat('tick', event, { every: 20 });
    await caughtUp(pod, topic);
  }
  // The store that a series has left still publishes what was due there, at its own pace.
  const gaps = async () => gapsOf(ascending([...(await dueTimes(pod)), ...(await dueTimes(pod, 'clicks'))]));
  await until('no occurrence is missing', async () => (await gaps()).every((gap) => gap <= 20));
  expect(await gaps()).toEqual([20]);
  expect(await pod.admin.recurring()).toMatchObject([{ topic: 'clicks' }]);
});

describe('a series that has moved between Redis and the archive, and is still in the store that it left', () => {
  const topics = { payments: { archive: true }, clicks: { archive: false } };
  const EVERY = { every: 100, missed: 'all' } as const;

  /** Gives the gaps between the occurrences of both topics. */
  async function expectOnlyOn(topic: string, pod) {
    await until('one series is left', async () => (await pod.admin.recurring()).length === 1);
    expect(await pod.admin.recurring()).toMatchObject([{ topic }]);
    await caughtUp(pod, topic);
    const gaps = async () => gapsOf(ascending([...(await dueTimes(pod)), ...(await dueTimes(pod, 'clicks'))]));
    // A move during an outage counts the interval anew, which makes one gap longer.
    await until('no occurrence is missing', async () => (await gaps()).every((gap) => gap < 200));
    expect(Math.min(...(await gaps()))).toBe(100);
    return gaps();
  }

  it('ends there after an outage of Postgres, with what was due before the move', async () => {
    const proxy = await startProxy(await freshDatabase());
    const pod = await startArchived({ database: proxy.url, topics });
    await pod.bus.repeat('tick', paid('A'), EVERY);
    await caughtUp(pod);
    proxy.cut();
    const cutAt = Date.now();
    await until('two more are due', () => Date.now() > cutAt + 200);
    await pod.bus.repeat('tick', new Clicked('/'), EVERY);
    await caughtUp(pod, 'clicks');
    proxy.restore();
    await expectOnlyOn('clicks', pod);
  });

  it.each([
    ['Redis', new Clicked('/'), paid('A'), 'payments'],
    ['Postgres', paid('A'), new Clicked('/'), 'clicks'],
  ])('ends there when a backup of %s brings it back', async (server, before, after, topic) => {
    const redis = await startBackedUp();
    const first = await startArchived({ redis: redis.redis, topics });
    const place = { redis: redis.redis, namespace: first.namespace, database: first.database, topics };
    await first.bus.repeat('tick', before, EVERY);
    await caughtUp(first, topic === 'clicks' ? 'payments' : 'clicks');
    await first.close();
    const goBack = await (server === 'Redis' ? redis.backUp().then(() => redis.goBack) : backUpTables(first.pool));
    const second = await startArchived(place);
    await second.bus.repeat('tick', after, EVERY);
    await caughtUp(second, topic);
    await second.close();
    await goBack();
    expect(await expectOnlyOn(topic, await startArchived(place))).toEqual([100]);
  });
});

it('does not leave an occurrence that comes due during a move to the store that the series has left', async () => {
  const { env } = (await startApp()).get(Runtime);
  const store = new RedisSeriesStore(env);
  const repeater = new Repeater(
    { store, uptime: new RedisUptime(env, 'redis'), sink: { append: async () => [] } },
    env,
  );
  const given = { event: encodeEvent(paid('A')), recurrence: { everyMs: 3_600_000 }, missed: 'all' } as const;
  const nextMs = Date.now() - 1_000;
  await repeater.define('tick', given, { ...given, nextMs });
  expect(await store.all()).toMatchObject([['tick', { arrivedMs: nextMs - 1 }]]);
});

it('publishes one series while 150 others fail, shows those, and has them catch up', async () => {
  const proxy = await startProxy(await freshDatabase());
  const topics = { payments: { archive: 'background' as const, retention: { maxAge: 1 } }, clicks: { archive: false } };
  const pod = await startArchived({ database: proxy.url, topics });
  await pod.bus.publish(paid('past'));
  await pod.cool();
  proxy.cut();
  await Promise.all(Array.from({ length: 150 }, (_, n) => pod.bus.repeat(`fee ${n}`, paid(`K${n}`), { every: '1s' })));
  const failing = async () => (await pod.admin.status()).recurring!.filter(({ failure }) => failure);
  await until('all fail', async () => (await failing()).length === 150);
  await pod.bus.repeat('tick', new Clicked('/'), { every: 50 });
  await until('it has gone on', async () => (await dueTimes(pod, 'clicks')).length >= 10);

  const [fee] = await failing();
  expect(recurringTable([fee])).toMatch(/fee 0 has been failing since .*Postgres/);
  expect(await findings(pod.admin, 'schedules')).toHaveLength(150);
  expect(pod.logs).toContainEqual(expect.objectContaining({ level: 50, series: 'fee 0' }));
  proxy.restore();
  await until('none fails', async () => (await failing()).length === 0);
  const lines = (await linesOf(pod.admin)).map((line) => JSON.parse(line)).filter(({ key }) => key === 'K0');
  expect(lines[0].occurredAt).toBe(fee.nextAt);
});

it('publishes one series while the sends of 150 others get no answer', async () => {
  const pod = await startApp({ timing: BRISK });
  const { env, sink, recurring } = pod.get(Runtime);
  await recurring.stop();
  for (let n = 0; n < 150; n++) await pod.bus.repeat(`fee ${n}`, paid(`K${n}`), { every: 10 });
  await pod.bus.repeat('tick', new Clicked('/'), { every: 10 });
  const append = (events) => (events[0].topic === 'clicks' ? sink.append(events) : new Promise(() => {}));
  const parts = { store: new RedisSeriesStore(env), uptime: new RedisUptime(env, 'redis'), sink: { append } as never };
  const repeater = new Repeater(parts, env);
  await until('it has gone on', () => repeater.runOnce().then(async () => (await dueTimes(pod, 'clicks')).length > 50));
});

it('goes on with a series of format 2 whose zone is no IANA name, and has doctor warn of it', async () => {
  const pod = await startApp({ timing: BRISK });
  const nextMs = Date.parse('2020-01-01T21:00Z');
  const recurrence = { cron: '0 3 * * *', timeZone: 'BST' };
  const json = JSON.stringify({ event: encodeEvent(paid('A')), recurrence, missed: 'latest', nextMs });
  await new RedisSeriesStore(pod.get(Runtime).env).swap('nightly', undefined, { json, turnMs: nextMs });
  await until('it has moved on', async () => (await pod.get(BusAdmin).recurring())[0].overdueMs === 0);
  expect((await dueTimes(pod)).map((time) => new Date(time).getUTCHours())).toEqual([21]);
  expect(await findings(pod.get(BusAdmin), 'schedules')).toMatchObject([{ message: expect.stringContaining('"BST"') }]);
});

it('has doctor name a series that no process publishes', async () => {
  const pod = await startApp();
  const { env, recurring } = pod.get(Runtime);
  await recurring.stop();
  const json = JSON.stringify({ event: encodeEvent(paid('A')), recurrence: { everyMs: 50 }, missed: 'all', nextMs: 0 });
  await new RedisSeriesStore(env).swap('tick', undefined, { json, turnMs: 0 });
  expect(await findings(pod.get(BusAdmin), 'schedules')).toMatchObject([
    { message: 'Recurring event "tick" is overdue.', since: '1970-01-01T00:00:00.000Z' },
  ]);
});
