import { userInfo } from 'node:os';
import { expect, it } from '@jest/globals';
import { BusAdmin, PermanentError } from 'nestjs-streambus';
import { postgresArchive, postgresKeyStore } from 'nestjs-streambus/postgres';
import pg from 'pg';
import { ProjectionAdmin } from '../../libs/streambus/src/ops/projections/projection-admin.js';
import { linesOf, startArchived } from '../archive/fixtures/archived.js';
import { rawFields, totals } from '../projecting/fixtures/projections.js';
import { checkout, Placed } from '../sagas/fixtures/checkout.js';
import { BRISK, connect, startApp } from '../support/app.js';
import { onCleanup } from '../support/cleanup.js';
import { cliOf, HOSTILE, HOSTILE_SHOWN } from '../support/cli.js';
import { Paid, paid, Refunded } from '../support/events.js';
import { figuresOf, group } from '../support/groups.js';
import { freshDatabase } from '../support/postgres.js';
import { startProxy } from '../support/proxy.js';
import { redisUrl, startRedis } from '../support/redis.js';
import { until } from '../support/until.js';

const failing = () => group('billing', {}, () => Promise.reject(new PermanentError('Card declined')), [Paid, Refunded]);
const untilDead = (admin: BusAdmin, count: number) =>
  until('they are dead', async () => (await figuresOf(admin, 'billing')).dead === count);
const actionsOf = async (admin: BusAdmin, query = {}) =>
  (await admin.auditLog(query)).items.map(({ action }) => action);

/** Every other method must have a call in the test below. */
const NO_CHANGES = [
  'constructor as through close auditLog status doctor catalog asyncApi tail exportLines exportSubject trace pending recent deadLetters',
  'deadLetter countDeadLetters retries ledger scheduled recurring sagaInstances sagaInstance setPaused change changeGroup group wholeGroup',
  ...'constructor status statusOf job follow get query count view viewTarget ask change run runRecorded followJob records record'
    .split(' ')
    .map((name) => `projections.${name}`),
].flatMap((line) => line.split(' '));

it('records every change that BusAdmin can make', async () => {
  const stalls = totals({ perKey: true }, ({ extra }) => extra && Promise.reject(new Error('No such currency')));
  const { pool } = await freshDatabase();
  const first = await startApp({ personalData: { keys: 'redis' } });
  await first.get(BusAdmin).erase('nobody').then(first.close);
  const { namespace } = first;
  const personalData = { keys: postgresKeyStore(pool) };
  const tool = BusAdmin.connect({ redis: redisUrl(), namespace, personalData, archive: postgresArchive(pool) });
  onCleanup(() => tool.close());
  const admin = tool.as({ user: 'ops', reason: 'Incident 7' });
  const { projections } = admin;
  let app: Awaited<ReturnType<typeof startArchived>>;
  let receipts: { id: string }[];

  const line = JSON.stringify({ type: 'paid', data: paid('Line') });
  const calls: Record<string, () => Promise<unknown>> = {
    async moveKeys() {
      await admin.moveKeys();
      const providers = [failing(), stalls, checkout()];
      app = await startArchived({
        namespace,
        database: pool.options.connectionString,
        topics: {},
        personalData,
        service: 'shop',
        providers,
      });
      receipts = await app.bus.publishAll([paid('A'), paid('B'), new Placed('o1')]);
      await untilDead(admin, 2);
    },
    skip: () => admin.skip('billing', [receipts[0]!.id]),
    redrive: () => admin.redrive('billing', { error: 'declined' }),
    closeBreaker: () => admin.closeBreaker('billing'),
    cancel: () => admin.cancel('billing', receipts[0]!.id),
    forget: () => admin.forget('billing', 'paid', 'A-1'),
    backfill: () => admin.backfill('billing', { type: 'refunded' }),
    setTopic: () => admin.setTopic('payments', { dedup: '1d' }),
    publishLines: () => admin.publishLines([line]),
    importLines: async () => admin.importLines(await linesOf(admin)),
    cancelSchedule: async () =>
      admin.cancelSchedule((await app.bus.schedule(paid('Later'), { delay: '1h' })).scheduleId),
    stopRepeating: () => admin.stopRepeating('nightly'),
    async moveSagaDeadline() {
      await until('it has begun', () => admin.sagaInstance('checkout', 'o1'));
      await admin.moveSagaDeadline('checkout', 'o1', 'shipped', { delay: '1h' });
    },
    endSagaInstance: () => admin.endSagaInstance('checkout', 'o1'),
    erase: () => admin.erase('ann@example.com'),
    restore: () => admin.restore(),
    acceptLoss: () => admin.acceptLoss(),
    'projections.replay': () => projections.replay('totals'),
    'projections.rebuild': () => projections.rebuild('totals'),
    'projections.rollback': () => projections.rollback('totals'),
    'projections.repair': () => projections.repair('totals', 'A'),
    'projections.submit': () => projections.submit('totals', { kind: 'replay' }),
    'projections.cancel': () => projections.cancel('totals', 'some-job'),
    async 'projections.skip'() {
      const { id } = await app.bus.publish(paid('Bad', 1, true));
      await until('it is stalled', async () => (await projections.statusOf('totals')).error);
      await projections.skip('totals', id);
    },
    pause: () => admin.pause('billing'),
    seek: () => app.close().then(() => admin.seek('billing', '-')),
    resume: () => admin.resume('billing'),
    handOver: () => admin.handOver('checkout', 'orders'),
    removeType: () => admin.removeType('billing', 'refunded'),
    removeGroup: () => admin.removeGroup('billing'),
    'projections.remove': () => projections.remove('totals'),
    retireService: () => admin.retireService('shop'),
    forgetService: () => admin.forgetService('shop'),
  };
  const methods = [
    ...Object.getOwnPropertyNames(BusAdmin.prototype),
    ...Object.getOwnPropertyNames(ProjectionAdmin.prototype).map((name) => `projections.${name}`),
  ];
  expect(methods.filter((name) => !NO_CHANGES.includes(name)).sort()).toEqual(Object.keys(calls).sort());

  for (const [method, call] of Object.entries(calls)) {
    await call();
    const action = method.replace('submit', 'replay');
    const [record] = await until('the log can be read', async () => (await admin.auditLog({ limit: 1 })).items);
    expect(record).toMatchObject({ action, user: 'ops', reason: 'Incident 7', via: 'api', outcome: 'done' });
  }
  const { items } = await admin.auditLog();
  expect(items).toHaveLength(Object.keys(calls).length + 1);
  expect(JSON.stringify(items)).not.toMatch(/ann@|declined|pence/);
}, 120_000);

it("takes the system's user and a reason in the CLI, shows both as text, and keeps the record of a process that is killed", async () => {
  const { bus, get, namespace } = await startApp({ providers: [failing()] });
  const [admin, cli] = [get(BusAdmin), cliOf(namespace, { SUDO_USER: undefined })];
  await bus.publishAll(Array.from({ length: 50 }, (_, n) => paid(`K${n}`)));
  await untilDead(admin, 50);
  await cli.run(['pause', 'billing', '--reason', HOSTILE]);
  const redrive = cli.start('dlq redrive billing --rate 1');
  await until('it has begun', async () => (await figuresOf(admin, 'billing')).dead < 50);
  await redrive.kill();
  await expect(admin.seek('billing', 'never')).rejects.toMatchObject({ code: 'INVALID_RANGE' });

  expect((await cli.json('audit')).value.items).toMatchObject([
    { action: 'seek', outcome: 'failed', error: 'INVALID_RANGE', user: null },
    { action: 'redrive', outcome: 'unknown', via: 'cli' },
    { action: 'pause', outcome: 'done', target: 'group billing', user: userInfo().username, reason: HOSTILE },
  ]);
  const { stdout } = await cli.run('audit --action pause');
  expect([stdout.includes(HOSTILE_SHOWN), stdout.includes('redrive')]).toEqual([true, false]);
});

it('lists each change once over its pages, also where changes overlap', async () => {
  const admin = (await startApp({ providers: [failing()] })).get(BusAdmin);
  await Promise.all(
    Array.from({ length: 700 }, (_, n) => admin.as({ user: `u${n % 2}`, reason: `${n}` }).closeBreaker('billing')),
  );
  for (const [query, count] of [
    [{ limit: 97 }, 700],
    [{ limit: 50, user: 'u1' }, 350],
  ] as const) {
    const items: any[] = [];
    for (let page = await admin.auditLog(query); ; page = await admin.auditLog({ ...query, cursor: page.cursor })) {
      items.push(...page.items);
      if (!page.cursor) break;
    }
    expect([items.length, new Set(items.map(({ reason }) => reason)).size]).toEqual([count, count]);
    expect(items.filter(({ outcome }) => outcome !== 'done')).toEqual([]);
  }
  await expect(admin.auditLog({ cursor: 'next' })).rejects.toMatchObject({ code: 'INVALID_RANGE' });
  expect(() => admin.as({ reason: 'x'.repeat(1_001) })).toThrow(/reason/);
});

it('lets an operator rescue a full Redis, and makes no change that it cannot record', async () => {
  const server = await startRedis();
  const { bus, get, namespace } = await startApp({ redis: server.url, providers: [failing()] });
  const [admin, redis] = [get(BusAdmin), connect(server.url)];
  await bus.publishAll([paid('A'), paid('B')]);
  await untilDead(admin, 2);
  await redis.config('SET', 'maxmemory', '1');
  expect(await admin.skip('billing', { key: 'A' })).toBe(1);
  await admin.setTopic('payments', { maxLength: 1 });
  expect(await actionsOf(admin)).toEqual(['setTopic', 'skip']);

  await redis.config('SET', 'maxmemory', '0');
  await redis.set(`${namespace}:streambus.audit`, 'in the way');
  await expect(admin.skip('billing', {})).rejects.toThrow('WRONGTYPE');
  expect(await admin.deadLetters('billing')).toHaveLength(1);
});

it('keeps the record through an outage of Postgres and a loss of Redis', async () => {
  const [server, link] = [await startRedis(), await startProxy((await freshDatabase()).url)];
  const pool = new pg.Pool({ connectionString: link.url }).on('error', () => {});
  onCleanup(() => pool.end());
  const { get } = await startApp({
    redis: server.url,
    archive: postgresArchive(pool),
    timing: BRISK,
    providers: [failing()],
  });
  const admin = get(BusAdmin);
  const archived = (count: number) =>
    until(
      'it is archived',
      async () =>
        (await admin.status()).topics.find(({ name }) => name === 'streambus.audit')?.archive?.events === count,
    );
  await admin.pause('billing');
  await archived(2);

  link.cut();
  await expect(admin.resume('billing')).rejects.toThrow('is in effect');
  expect(await actionsOf(admin)).toEqual(['resume', 'pause']);
  expect((await admin.auditLog()).items[0]).toMatchObject({ outcome: 'unknown', error: 'ARCHIVE_UNAVAILABLE' });
  link.restore();
  await archived(4);

  await admin.closeBreaker('billing');
  await connect(server.url).flushall();
  await admin.acceptLoss();
  await until('it is whole', async () => (await actionsOf(admin)).join() === 'acceptLoss,closeBreaker,resume,pause');
}, 90_000);

it("does not take one event's ID for the beginning of another's", async () => {
  const { get, namespace } = await startApp({ providers: [failing()] });
  const [admin, ms] = [get(BusAdmin), Date.now()];
  for (const n of [1, 10]) await connect().xadd(`${namespace}:payments`, `${ms}-${n}`, ...rawFields(paid(`K${n}`)));
  await untilDead(admin, 2);
  await admin.skip('billing', [`${ms}-10`]);
  const found = await Promise.all(
    [`${ms}-1`, `${ms}-10`, `payments/${ms}-10`].map((text) => actionsOf(admin, { text })),
  );
  expect(found).toEqual([[], ['skip'], ['skip']]);
});
