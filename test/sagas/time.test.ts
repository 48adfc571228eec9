import { setTimeout as sleep } from 'node:timers/promises';
import { expect, it } from '@jest/globals';
import { BusAdmin } from 'nestjs-streambus';
import { givenSaga, settle } from 'nestjs-streambus/testing';
import { startArchived } from '../archive/fixtures/archived.js';
import { startApp } from '../support/app.js';
import { startChild } from '../support/child.js';
import { startCluster } from '../support/cluster.js';
import { freshDatabase } from '../support/postgres.js';
import { seeded } from '../support/random.js';
import { startRedis } from '../support/redis.js';
import { ask } from '../support/replication.js';
import { nextMillisecond, until } from '../support/until.js';
import { Closed, Extended, journal, Noted, Opened } from './fixtures/journal.js';

const IDS = Array.from({ length: 25 }, (_, n) => `instance ${n}`);
const PARTITIONED = { first: { partitions: 3 }, second: { partitions: 2 }, 'saga.journal': { partitions: 2 } };

const linesOf = async (admin: BusAdmin, id: string) => (await admin.sagaInstance('journal', id)).state.lines;
const timeOf = ({ id }) => Number(id.split('-')[0]);
const allEnded = (admin: BusAdmin, ids = IDS) =>
  until('all have ended', async () =>
    (await Promise.all(ids.map((id) => admin.sagaInstance('journal', id)))).every(({ ended }) => ended),
  );

/** Publishes each instance's events at random times, over about two seconds. Gives them with the times of their receipts. */
function publishHistories(bus, seed: number) {
  return Promise.all(
    IDS.map(async (id) => {
      const { below, pick } = seeded(`${seed} ${id}`);
      const later = () => pick([new Noted(id, below(99)), new Noted(id, below(99)), new Extended(id, 50 + below(400))]);
      const events = [...(below(4) === 0 ? [new Noted(id, 100)] : []), new Opened(id, 100 + below(500))];
      events.push(...Array.from({ length: below(8) }, later), ...(below(2) ? [new Closed(id)] : []));
      // However slow the machine is, this one lives to be idle, noted and closed.
      const isSure = id === IDS[0];
      if (isSure) events.splice(0, Infinity, new Opened(id, 600_000), new Noted(id, 1), new Closed(id));
      const stored: { event: object; ms: number }[] = [];
      for (const event of events) {
        // Two topics' events of one millisecond have no order of their own.
        await sleep(isSure ? 500 : 5 + below(stored.length === 0 ? 1_000 : 300));
        stored.push({ event, ms: timeOf(await bus.publish(event)) });
      }
      return stored;
    }),
  );
}

async function assertAsGiven(admin: BusAdmin, histories: Awaited<ReturnType<typeof publishHistories>>) {
  await allEnded(admin);
  const all: string[] = [];
  for (const [place, stored] of histories.entries()) {
    const scenario = stored.reduce(
      (given, { event, ms }, n) => given.after(ms - (stored[n - 1]?.ms ?? ms)).when(event),
      givenSaga(journal()),
    );
    const lines = (await linesOf(admin, IDS[place]!)) as string[];
    await scenario.after('1h').thenState({ lines });
    all.push(lines.join());
  }
  // Deadlines and events have met in both orders.
  expect(all.join(' ')).toMatch(/^(?=.*idle,noted)(?=.*noted \d+,idle)(?=.*expired)(?=.*closed)/);
}

it.each([
  { seed: 1, archive: false, topics: {} },
  { seed: 2, archive: false, topics: PARTITIONED },
  { seed: 3, archive: true, topics: {} },
  { seed: 4, archive: true, topics: PARTITIONED },
])(
  'comes to what givenSaga says, always up and with downtime, pauses, kills and losses: %j',
  async ({ seed, archive, topics }) => {
    const redis = await startRedis();
    const database = archive ? (await freshDatabase()).url : undefined;
    const start = (options) =>
      (archive ? startArchived : startApp)({ redis: redis.url, topics, ...(archive && { database }), ...options });
    const pods = Array.from({ length: 3 }, () => startChild('test/sagas/fixtures/journal-pod.ts'));
    const steady = await start({ providers: [journal()] });
    await assertAsGiven(steady.get(BusAdmin), await publishHistories(steady.bus, seed));
    await steady.close();

    const { bus, get, namespace } = await start({ publishTimeout: '20s' });
    const [admin, { below }] = [get(BusAdmin), seeded(seed)];
    await Promise.all(pods.map((pod) => pod.waitFor('it has loaded', ({ loaded }) => loaded)));
    const boot = async (pod) => {
      pod.send({ redis: redis.url, namespace, database, topics });
      await pod.waitFor('it has booted', ({ booted }) => booted);
    };
    await boot(pods[0]);
    const publishing = publishHistories(bus, seed);
    await sleep(below(600));
    await pods[0]!.kill();
    await sleep(below(600));
    await boot(pods[1]);
    await admin.pause('journal');
    await sleep(below(600));
    await admin.resume('journal');
    await sleep(below(100));
    if (archive) await ask(redis, 'flushall');
    await pods[1]!.kill();
    const histories = await publishing;
    await boot(pods[2]);
    await assertAsGiven(admin, histories);
  },
);

it('keeps the order of a long backlog over topics and partitions, on two pods and a Cluster', async () => {
  const options = { redis: (await startCluster()).redis, topics: PARTITIONED };
  const { bus, get, namespace } = await startApp(options);
  const ids = Array.from({ length: 300 }, (_, n) => `instance ${n}`);
  const rounds = [(id) => new Opened(id, 3_600_000)];
  for (let n = 1; n < 9; n++) rounds.push((id) => (n % 2 ? new Noted(id, n) : new Extended(id, 3_600_000 + n)));
  for (const make of [...rounds, (id) => new Closed(id)]) {
    await bus.publishAll(ids.map(make));
    await nextMillisecond();
  }
  await Promise.all([1, 2].map(() => startApp({ ...options, namespace, providers: [journal()] })));
  await allEnded(get(BusAdmin), ids.slice(-1));
  await allEnded(get(BusAdmin), ids);
  const all = await Promise.all(ids.map((id) => linesOf(get(BusAdmin), id)));
  const middle = [1, 2, 3, 4, 5, 6, 7, 8].map((n) => (n % 2 ? `noted ${n}` : `extended ${3_600_000 + n}`));
  expect(new Set(all.map(String))).toEqual(new Set([['opened', ...middle, 'closed'].join()]));
});

it('keeps time behind a dead letter', async () => {
  const state = { fails: true };
  const saga = journal(
    { retry: { attempts: 1 } },
    (line) => state.fails && line === 'noted 1' && Promise.reject(new Error('Bug')),
  );
  const { app, bus, get } = await startApp({ providers: [saga] });
  const admin = get(BusAdmin);
  const opened = await bus.publish(new Opened('A', 1_000));
  await until('it is open', () => linesOf(admin, 'A'));
  await bus.publishAll([new Noted('A', 1), new Noted('A', 2)]);
  await until('the deadline has passed', async () => Date.now() > timeOf(opened) + 1_200);
  await bus.publish(new Noted('A', 3));
  await settle(app);
  state.fails = false;
  await admin.redrive('journal');
  await allEnded(admin, ['A']);
  expect(await linesOf(admin, 'A')).toEqual(['opened', 'noted 1', 'noted 2', 'idle', 'expired']);
});

it('waits for a commit that is on its way with an earlier time', async () => {
  const { bus, admin, pool } = await startArchived({ topics: {}, providers: [journal()] });
  await bus.publishAll([new Opened('A'), new Noted('B')]);
  await until('it is open', () => linesOf(admin, 'A'));
  const holder = await pool.connect();
  await holder.query(`BEGIN; SELECT FROM streambus_streams WHERE topic = 'second' FOR UPDATE`);
  const noting = bus.publish(new Noted('A', 1));
  await until(
    'its commit waits',
    async () =>
      (await pool.query(`SELECT FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND datname = current_database()`))
        .rowCount,
  );
  const closed = await bus.publish(new Closed('A'));
  await until('the saga has fetched the later event', async () =>
    (await admin.status()).groups.some(({ topic, pending }) => topic === 'third' && pending),
  );
  await holder.query('COMMIT').finally(() => holder.release());
  expect(timeOf(await noting)).toBeLessThan(timeOf(closed));
  await allEnded(admin, ['A']);
  expect(await linesOf(admin, 'A')).toEqual(['opened', 'noted 1', 'closed']);
});

it('applies an event once that is copied again after the dedup window', async () => {
  const options = { providers: [journal()], topics: { 'saga.journal': { dedup: 1 } } };
  const { app, bus, namespace, close } = await startApp(options);
  const admin = (await startApp({ namespace })).get(BusAdmin);
  const early = await bus.publish(new Noted('A', 1));
  await settle(app);
  const [opened] = await bus.publishAll([new Opened('A'), new Noted('A', 2)]);
  await settle(app);
  const before = await linesOf(admin, 'A');
  await admin.pause('journal');
  for (const from of [`first/${opened!.id}`, `second/${early.id}`]) await admin.seek('journal', from);
  await close();
  await admin.resume('journal');
  await settle((await startApp({ ...options, namespace })).app);
  expect([before, await linesOf(admin, 'A')]).toEqual(Array(2).fill(['opened', 'noted 1', 'noted 2']));
  expect((await admin.sagaInstance('journal', 'A')).unhandled).toHaveLength(3);
});
