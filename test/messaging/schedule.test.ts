import { expect, it } from '@jest/globals';
import { pino } from 'pino';
import { ScheduleAdmin } from '../../libs/streambus/src/ops/scheduling/schedule-admin.js';
import { createBusEnv } from '../../libs/streambus/src/redis/bus-env.js';
import { connect, newNamespace, startApp } from '../support/app.js';
import { startChild } from '../support/child.js';
import { onCleanup } from '../support/cleanup.js';
import { Clicked, paid } from '../support/events.js';
import { startProxy } from '../support/proxy.js';
import { redisUrl, startRedis } from '../support/redis.js';
import { until } from '../support/until.js';

function adminOf(namespace, redis = redisUrl()) {
  const env = createBusEnv({ redis, namespace, logger: pino({ enabled: false }) });
  onCleanup(() => env.connections.close());
  return new ScheduleAdmin(env);
}

/** The stream's entries, once it has at least `count`. */
async function stored(stream, count, { url = redisUrl(), timeoutMs = 30_000 } = {}) {
  const redis = connect(url);
  await until(`${count} events are published`, async () => (await redis.xlen(stream)) >= count, { timeoutMs });
  return (await redis.xrange(stream, '-', '+')).map(([id, fields]) => ({
    ms: parseInt(id),
    fields,
    ...JSON.parse(fields[3]!),
  }));
}

it('publishes a scheduled event when it is due, stored as a publish would store it', async () => {
  const { bus, namespace } = await startApp();
  const extra = { big: 9007199254740991, list: [], text: '😀\0/\\\ud800' };
  await bus.publish(paid('A', 1));
  const before = Date.now();
  await bus.schedule(paid('A', 2, extra), { delay: '150ms', meta: { source: 'timer' } });

  const [, entry] = await stored(`${namespace}:payments`, 2);
  expect(entry.ms).toBeGreaterThanOrEqual(before + 150);
  expect(entry.extra).toEqual(extra);
  expect(entry.fields.slice(4)).toEqual(['key', 'A', 'version', '2', 'meta', '{"businessId":"A-2","source":"timer"}']);
  expect(await bus.publish(paid('A', 2, extra))).toMatchObject({ duplicate: true, version: 2 });
});

it('fires in due order, and equal times in call order', async () => {
  const { bus, namespace } = await startApp();
  const at = new Date(Date.now() + 1_500);
  const calls = Array.from({ length: 1200 }, (_, n) => bus.schedule(new Clicked(`${n}`), { at }));
  await Promise.all([...calls, bus.schedule(new Clicked('first'), { at: at.getTime() - 1 })]);
  const entries = await stored(`${namespace}:clicks`, 1201);
  expect(entries.map(({ page }) => page)).toEqual(['first', ...calls.map((_, n) => `${n}`)]);
});

it('cancels a waiting schedule once, and not one that has fired', async () => {
  const { bus, namespace } = await startApp({ topics: { payments: { partitions: 4 } } });
  const waiting = await bus.schedule(paid('A'), { delay: '1h' });
  const fired = await bus.schedule(new Clicked('now'), { at: '2020-01-01T00:00:00Z' });
  await stored(`${namespace}:clicks`, 1);

  const other = await startApp({ namespace });
  expect(await other.bus.cancel(waiting.scheduleId)).toBe(true);
  expect(await bus.cancel(waiting.scheduleId)).toBe(false);
  expect(await bus.cancel(fired.scheduleId)).toBe(false);
  expect(await bus.cancel('unknown:0@1-1')).toBe(false);
  await expect(bus.cancel('payments:0/1-1')).rejects.toMatchObject({ code: 'NOT_FOUND' });
  expect(await adminOf(namespace).list()).toEqual({ items: [] });
});

it('drops an equal unique schedule, until the first is cancelled', async () => {
  const { bus } = await startApp({ topics: { clicks: { partitions: 8 } } });
  const schedule = (page) => bus.schedule(new Clicked(page), { delay: '1h', unique: '1m' });
  const [first, sameBatch, other] = await Promise.all([schedule('a'), schedule('a'), schedule('b')]);
  const duplicate = { scheduleId: first.scheduleId, duplicate: true };
  expect([first.duplicate, sameBatch, other.duplicate, await schedule('a')]).toEqual([
    false,
    duplicate,
    false,
    duplicate,
  ]);
  await bus.cancel(first.scheduleId);
  expect(await schedule('a')).toMatchObject({ duplicate: false });
});

it.each([
  undefined,
  {},
  { delay: 1, at: 1 },
  { delay: -1 },
  { delay: 'soon' },
  { delay: '200y' },
  { at: new Date(NaN) },
  { at: '2030-01-01 09:00' },
  { delay: 1, tx: {} },
])('refuses the options %j', async (options) => {
  const { bus } = await startApp();
  await expect(bus.schedule(paid('A'), options as never)).rejects.toMatchObject({ code: 'INVALID_CONFIG' });
});

it('wakes a sleeping pod for an earlier schedule that another has made', async () => {
  const { bus, namespace } = await startApp();
  await bus.schedule(new Clicked('late'), { delay: '1h' });
  await bus.schedule(new Clicked('marker'), { delay: 0 });
  await stored(`${namespace}:clicks`, 1);

  const maker = await startApp({ namespace });
  await maker.bus.schedule(new Clicked('soon'), { delay: 300 });
  await maker.close();
  // Sooner than the periodic search would find it.
  expect((await stored(`${namespace}:clicks`, 2, { timeoutMs: 5_000 }))[1].page).toBe('soon');
});

it('fires after a restart, from a process that never uses the topic', async () => {
  const first = await startApp();
  const scheduled = first.bus.schedule(new Clicked('home'), { delay: 500 });
  await first.close();
  await scheduled;
  await startApp({ namespace: first.namespace, consume: false });
  expect(await stored(`${first.namespace}:clicks`, 1)).toMatchObject([{ page: 'home' }]);
});

it('keeps a due event whose business ID conflicts, logs it and fires the rest', async () => {
  const { bus, namespace, logs } = await startApp();
  const admin = adminOf(namespace);
  await bus.publish(paid('A', 1));
  const [{ scheduleId }] = await Promise.all(
    [paid('A', 1, 'changed'), paid('A', 1), paid('A', 2)].map((event) => bus.schedule(event, { delay: 0 })),
  );

  expect((await stored(`${namespace}:payments`, 2)).map(({ pence }) => pence)).toEqual([1, 2]);
  await until('it is logged', () =>
    logs.some((line) => line.scheduleId === scheduleId && line.code === 'DUPLICATE_CONFLICT'),
  );
  expect(await admin.counts()).toEqual([{ topic: 'payments', scheduled: 0, refused: 1 }]);
  expect((await admin.list({ state: 'refused' })).items).toMatchObject([
    { scheduleId, type: 'paid', key: 'A', businessId: 'A-1', data: expect.stringContaining('changed') },
  ]);
  expect(await admin.cancel(scheduleId)).toBe(true);
  expect(await admin.counts()).toEqual([{ topic: 'payments', scheduled: 0, refused: 0 }]);
});

it('schedules once, and reports a cancel truly, when the reply is lost', async () => {
  const proxy = await startProxy(redisUrl());
  const { bus, namespace } = await startApp({ redis: proxy.url });
  // Loads both scripts, so that the dropped replies are not NOSCRIPT.
  await bus.cancel((await bus.schedule(new Clicked('warm'), { delay: '1h' })).scheduleId);

  const [, { scheduleId }] = await Promise.all([
    proxy.dropNextReply('needle'),
    bus.schedule(new Clicked('needle'), { delay: '1h' }),
  ]);
  expect((await adminOf(namespace).list()).items).toMatchObject([{ scheduleId }]);
  expect((await Promise.all([proxy.dropNextReply('schedule-cancel'), bus.cancel(scheduleId)]))[1]).toBe(true);
});

it('refuses new schedules at maxmemory, and still fires and cancels', async () => {
  const { url } = await startRedis();
  const { bus, namespace } = await startApp({ redis: url });
  const { scheduleId } = await bus.schedule(new Clicked('never'), { delay: '1h' });
  await bus.schedule(new Clicked('due'), { delay: 500 });
  await connect(url).config('SET', 'maxmemory', '1');

  await expect(bus.schedule(new Clicked('full'), { delay: 0 })).rejects.toThrow(/maxmemory/);
  expect(await bus.cancel(scheduleId)).toBe(true);
  expect(await stored(`${namespace}:clicks`, 1, { url })).toMatchObject([{ page: 'due' }]);
});

it('fires for an ACL user who has no channels', async () => {
  const { url, host, port } = await startRedis();
  await connect(url).acl('SETUSER', 'app', 'on', '>secret', '~*', '+@all', 'resetchannels');
  const { bus, namespace } = await startApp({ redis: { host, port, username: 'app', password: 'secret' } });
  await bus.schedule(new Clicked('home'), { delay: 50 });
  expect(await stored(`${namespace}:clicks`, 1, { url, timeoutMs: 8_000 })).toHaveLength(1);
});

it('lists schedules earliest first over topics and partitions, while listed ones are cancelled', async () => {
  const { bus, namespace } = await startApp({ topics: { payments: { partitions: 3 } } });
  const admin = adminOf(namespace);
  const base = Date.now() + 3_600_000;
  const made = await Promise.all(
    Array.from({ length: 60 }, (_, n) =>
      bus.schedule(n % 4 ? paid(`K${n}`) : new Clicked('x'.repeat(n < 20 ? 600_000 : 1)), { at: base + (n % 3) }),
    ),
  );
  expect((await admin.counts()).map(({ scheduled }) => scheduled)).toEqual([15, 45]);

  const listed: any[] = [];
  let cursor;
  do {
    const page = await admin.list({ cursor, limit: 7 });
    listed.push(...page.items);
    await admin.cancel(page.items.at(-1)!.scheduleId);
    cursor = page.cursor;
  } while (cursor);
  expect(listed.map(({ scheduleId }): string => scheduleId).toSorted()).toEqual(
    made.map(({ scheduleId }) => scheduleId).toSorted(),
  );
  expect(listed.map(({ dueAt }) => Date.parse(dueAt) - base)).toEqual(made.map((_, n) => Math.floor(n / 20)));
  await expect(admin.list({ cursor: 'x' })).rejects.toMatchObject({ code: 'INVALID_RANGE' });
});

it('publishes each event once and none early, with three pods of which one is killed', async () => {
  const namespace = newNamespace();
  const pods = [1, 2, 3].map(() => startChild('test/messaging/fixtures/idle-pod.ts', { args: [namespace] }));
  await Promise.all(pods.map((pod) => pod.waitFor('it is ready', ({ ready }) => ready)));
  const maker = await startApp({ namespace });
  const start = Date.now() + 500;
  const pages = Array.from({ length: 2000 }, (_, n) => `${start + n}`);
  await Promise.all(pages.map((page) => maker.bus.schedule(new Clicked(page), { at: Number(page) })));
  await maker.close();

  await stored(`${namespace}:clicks`, 500);
  await pods[0]!.kill();
  const entries = await stored(`${namespace}:clicks`, pages.length);
  expect(entries.map(({ page }) => page)).toEqual(pages);
  expect(entries.filter(({ ms, page }) => ms < Number(page))).toEqual([]);
  expect(await adminOf(namespace).counts()).toEqual([{ topic: 'clicks', scheduled: 0, refused: 0 }]);
});
