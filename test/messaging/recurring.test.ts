import { expect, it } from '@jest/globals';
import { BusAdmin } from 'nestjs-streambus';
import { postgresOutbox } from 'nestjs-streambus/postgres';
import { pino } from 'pino';
import { nextAfter, parseRecurrence } from '../../libs/streambus/src/core/scheduling/recurrence.js';
import { Repeater } from '../../libs/streambus/src/core/scheduling/repeater.js';
import { encodeEvent } from '../../libs/streambus/src/core/events/encode.js';
import { RecordedSeries } from '../../libs/streambus/src/testing/recorded-schedules.js';
import { TestClock } from '../../libs/streambus/src/testing/test-clock.js';
import { linesOf } from '../archive/fixtures/archived.js';
import { drivers } from '../postgres/fixtures/drivers.js';
import { BRISK, connect, newNamespace, startApp } from '../support/app.js';
import { Clicked, paid } from '../support/events.js';
import { group } from '../support/groups.js';
import { freshDatabase } from '../support/postgres.js';
import { until } from '../support/until.js';

const iso = (ms: number) => new Date(ms).toISOString().slice(5, 16);

function occurrences(cron: string, from: string, count: number) {
  let at = Date.parse(from);
  return Array.from({ length: count }, () => iso((at = nextAfter({ cron, timeZone: 'Europe/London' }, at))));
}

it('comes once on the days when the clocks change', () => {
  expect(occurrences('30 1 * * *', '2030-03-30T00:00Z', 3)).toEqual(['03-30T01:30', '03-31T01:00', '04-01T00:30']);
  expect(occurrences('30 1 * * *', '2030-10-26T00:00Z', 3)).toEqual(['10-26T00:30', '10-27T00:30', '10-28T01:30']);
  expect(occurrences('30 1 * * *', '2030-10-27T01:10Z', 1)).toEqual(['10-28T01:30']);
  expect(occurrences('0 9 * * *', '2030-03-30T00:00Z', 2)).toEqual(['03-30T09:00', '03-31T08:00']);
});

it('comes once for each time of a list on those days, and follows the real time with a wildcard', () => {
  expect(occurrences('30 1,14 * * *', '2030-03-31T00:00Z', 2)).toEqual(['03-31T01:00', '03-31T13:30']);
  expect(occurrences('30 1,14 * * *', '2030-10-27T00:00Z', 2)).toEqual(['10-27T00:30', '10-27T14:30']);
  expect(occurrences('30 * * * *', '2030-10-27T00:00Z', 3)).toEqual(['10-27T00:30', '10-27T01:30', '10-27T02:30']);
});

it('takes every IANA name as a zone, and no other', () => {
  const isTaken = (timeZone: string) => {
    try {
      return Boolean(parseRecurrence({ cron: '0 3 * * *', timeZone }, 'nightly'));
    } catch {
      return false;
    }
  };
  const names = [...Intl.supportedValuesOf('timeZone'), 'UTC', 'CET', 'GB', 'Asia/Kolkata', 'US/Eastern', 'Etc/GMT+5'];
  expect(names.filter((name) => !isTaken(name))).toEqual([]);
  expect(['BST', 'bst', 'IST', 'PST', 'CST', 'CEST', '+01:00', 'SystemV/EST5', ''].filter(isTaken)).toEqual([]);
});

/** A repeater whose clock, downtimes and failures the test sets. */
function simulated() {
  const clock = new TestClock(Date.parse('2029-12-31T03:00Z'));
  const world = { published: [] as string[], downtimes: [] as [number, number][], fails: false };
  async function append([{ businessId }]) {
    if (world.fails) throw new Error('Not now');
    world.published.push(iso(Date.parse(businessId.split('@')[1])));
  }
  const uptime = { attend: async () => ({ now: clock.now(), downtimes: world.downtimes }) };
  const parts = { store: new RecordedSeries(clock), uptime, sink: { append } as never };
  const repeater = new Repeater(parts, { clock, logger: pino({ enabled: false }) });
  /** Gives the milliseconds until more is due. */
  async function runAt(time: string): Promise<number> {
    clock.moveTo(Date.parse(time));
    for (;;) {
      const inMs = await repeater.runOnce();
      await repeater.idle();
      if (inMs > 0) return inMs;
    }
  }
  return { clock, world, repeater, runAt };
}

const daily = { event: encodeEvent(paid('A')), recurrence: { everyMs: 86_400_000 }, missed: 'latest' } as const;

it('counts a long failure of a series as its downtime', async () => {
  const { world, repeater, runAt } = simulated();
  await repeater.define('nightly', daily);
  world.fails = true;
  await runAt('2030-01-01T03:00Z');
  world.fails = false;
  await runAt('2030-01-04T12:00Z');
  expect(world.published).toEqual(['01-01T03:00', '01-04T03:00']);
});

it('lets a failing series be replaced, and still owes what came due before', async () => {
  const { clock, world, repeater, runAt } = simulated();
  await repeater.define('nightly', { ...daily, missed: 'all' });
  world.fails = true;
  await runAt('2030-01-01T03:00Z');
  clock.moveTo(Date.parse('2030-01-02T04:00Z'));
  await repeater.define('nightly', { ...daily, recurrence: { cron: '0 9 * * *', timeZone: 'UTC' }, missed: 'all' });
  world.fails = false;
  await runAt('2030-01-02T12:00Z');
  expect(world.published).toEqual(['01-01T03:00', '01-02T03:00', '01-02T09:00']);
});

it('misses only what came due within a downtime', async () => {
  const { world, repeater, runAt } = simulated();
  await repeater.define('nightly', { ...daily, missed: 'none' });
  world.downtimes = [[Date.parse('2030-01-02T00:00Z'), Date.parse('2030-01-04T00:00Z')]];
  await runAt('2030-01-04T12:00Z');
  expect(world.published).toEqual(['01-01T03:00', '01-04T03:00']);
});

it('ends a series after its last occurrence', async () => {
  const { world, repeater, runAt } = simulated();
  await repeater.define('once', { ...daily, recurrence: { cron: '0 0 3 1 1 * 2030', timeZone: 'UTC' } });
  expect([await runAt('2030-01-04T12:00Z'), world.published]).toEqual([Infinity, ['01-01T03:00']]);
});

it.each([
  ['latest', ['01-04T03:00']],
  ['all', ['01-01T03:00', '01-02T03:00', '01-03T03:00', '01-04T03:00']],
  ['none', []],
] as const)('publishes what %s says after downtime', async (missed, expected) => {
  for (const recurrence of [{ cron: '0 3 * * *', timeZone: 'UTC' }, { everyMs: 86_400_000 }]) {
    const { clock, world, repeater, runAt } = simulated();
    await repeater.define('nightly', { ...daily, recurrence, missed });
    world.downtimes = [[clock.now(), Date.parse('2030-01-04T12:00Z')]];
    clock.moveTo(Date.parse('2030-01-04T12:00Z'));
    await repeater.define('nightly', { ...daily, recurrence, missed });
    expect([await runAt('2030-01-04T12:00Z'), world.published]).toEqual([15 * 3_600_000, expected]);
  }
});

it('publishes each occurrence once from three pods, through restarts, dead letters and a change of time', async () => {
  const namespace = newNamespace();
  const providers = [
    group('billing', { onDead: 'continue', retry: { attempts: 1 } }, () => Promise.reject(new Error('Bug'))),
  ];
  async function boot(options) {
    const pod = await startApp({ namespace, providers, timing: BRISK });
    await pod.bus.repeat('tick', paid('A'), { ...options, missed: 'all' });
    return pod;
  }
  const admin = (await startApp({ namespace })).get(BusAdmin);
  const stored = async () => (await linesOf(admin)).map((line) => JSON.parse(line));
  const more = async (count: number) => {
    const before = (await stored()).length;
    await until('more have come', async () => (await stored()).length >= before + count);
  };
  const pods = await Promise.all([1, 2, 3].map(() => boot({ every: 50 })));
  for (const place of pods.keys())
    pods[place] = await more(3)
      .then(pods[place].close)
      .then(() => boot({ every: 50 }));
  await more(3);
  const times = (await stored()).map(({ occurredAt }) => Date.parse(occurredAt));
  expect(times).toEqual(times.map((_, n) => times[0] + 50 * n));

  for (const place of pods.keys()) pods[place] = await pods[place].close().then(() => boot({ cron: '* * * * * *' }));
  await more(3);
  expect(await admin.recurring()).toMatchObject([{ name: 'tick', cron: '* * * * * *', timeZone: 'UTC' }]);
  expect([await pods[0].bus.stopRepeating('tick'), await pods[0].bus.stopRepeating('tick')]).toEqual([true, false]);
  const all = await stored();
  const [beforeLast, last] = all.slice(-2).map(({ occurredAt }) => Date.parse(occurredAt));
  expect([last % 1_000, last - beforeLast]).toEqual([0, 1_000]);
  expect(new Set(all.map(({ occurredAt }) => occurredAt)).size).toBe(all.length);
});

it.each([
  [{ cron: '0 3 * *' }, 'option "cron": "0 3 * *" is no cron text'],
  [{ cron: '0 3 30 2 *' }, 'never comes'],
  [{ cron: '2031-01-01T00:00:00' }, 'is no cron text'],
  [{ cron: '0 3 * * *', timeZone: 'Europe/Londn' }, 'option "timeZone": expected an IANA name'],
  [{ cron: '0 3 * * *', every: '1d' }, 'either "cron" or "every"'],
  [{ every: 0 }, 'option "every"'],
])('refuses %j by name', async (options, message) => {
  const { bus } = await startApp();
  await expect(bus.repeat('nightly', paid('A'), options as never)).rejects.toThrow(
    new RegExp(`"nightly".*${message.replaceAll('*', '.')}`),
  );
});

it('keeps one schedule of a name, over partitions and topics, and leaves no name behind', async () => {
  const { bus, get, namespace } = await startApp({ topics: { payments: { partitions: 4 } } });
  const waiting = async () => (await get(BusAdmin).scheduled()).items.map(({ name, type }) => `${name} ${type}`);
  await Promise.all(
    Array.from({ length: 4 }, (_, n) => bus.schedule(paid(`account ${n}`), { delay: '1h', name: 'a' })),
  );
  expect(await waiting()).toEqual(['a paid']);
  await bus.schedule(new Clicked('/'), { delay: '1h', name: 'a' });
  await bus.schedule(paid('A'), { delay: 0, name: 'b' });
  await until('b has fired', async () => (await waiting()).join() === 'a clicked');
  expect([await bus.cancel({ name: 'a' }), await bus.cancel({ name: 'b' }), await bus.cancel({ name: 'c' })]).toEqual([
    true,
    false,
    false,
  ]);
  expect(await connect().keys(`${namespace}:*schedule-names`)).toEqual([]);
});

it('schedules in a transaction only if that commits', async () => {
  const { pool } = await freshDatabase();
  const { bus, get } = await startApp({ outbox: postgresOutbox(pool) });
  const inTransaction = (work) => drivers[0].transaction(pool, work);
  const at = '2099-01-01T00:00:00.000Z';
  await inTransaction((tx) =>
    bus.schedule(paid('A', 1), { at, tx }).then(() => Promise.reject(new Error('Declined'))),
  ).catch(() => {});
  await inTransaction(async (tx) => {
    await bus.schedule(paid('A', 2), { at, tx });
    for (const n of [3, 4]) await bus.schedule(paid('A', n), { at, tx, name: 'reminder' });
  });
  await until('the outbox is empty', async () => (await pool.query('SELECT FROM streambus_outbox')).rowCount === 0);
  expect((await get(BusAdmin).scheduled()).items).toMatchObject([
    { businessId: 'A-2', dueAt: at },
    { businessId: 'A-4', name: 'reminder' },
  ]);
});
