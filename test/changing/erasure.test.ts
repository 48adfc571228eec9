import { expect, it } from '@jest/globals';
import { Test } from '@nestjs/testing';
import {
  BusAdmin,
  ConsumerGroup,
  DurableSaga,
  EventStore,
  EventType,
  HandleBatch,
  On,
  OnBroadcast,
  PermanentError,
  Personal,
  Projections,
  StartOn,
  SubjectErased,
} from 'nestjs-streambus';
import { postgresKeyStore, postgresOutbox } from 'nestjs-streambus/postgres';
import { settle, StreamBusTestingModule, TestBus } from 'nestjs-streambus/testing';
import { firstValueFrom } from 'rxjs';
import { linesOf, startArchived } from '../archive/fixtures/archived.js';
import { drivers } from '../postgres/fixtures/drivers.js';
import { BRISK, connect, startApp } from '../support/app.js';
import { Paid, paid } from '../support/events.js';
import { figuresOf, group } from '../support/groups.js';
import { freshDatabase } from '../support/postgres.js';
import { startRedis } from '../support/redis.js';
import { until } from '../support/until.js';
import { Customer, Customers, Registered } from './fixtures/customers.js';

const IN_REDIS = { personalData: { keys: 'redis' as const }, timing: { ...BRISK, keyTrustMs: 300 } };
const settled = ({ app }) => settle(app, { timeout: '30s' });
const emailOf = async ({ get }, customer = 'A') => (await get(EventStore).load(Customer, customer)).state.email;

async function everythingIn(redisUrl: string, pool): Promise<string> {
  const redis = connect(redisUrl);
  const dumps = await Promise.all((await redis.keys('*')).map((key) => redis.dumpBuffer(key)));
  const { rows: tables } = await pool.query(`SELECT tablename FROM pg_tables WHERE schemaname = 'public'`);
  const rows = await Promise.all(
    tables.map(({ tablename }) => pool.query(`SELECT whole::text FROM ${tablename} AS whole`)),
  );
  return dumps.join() + JSON.stringify(rows.map((result) => result.rows));
}

it('leaves no trace of the value on any pod or in any store, and every other field intact', async () => {
  const [{ url: redis }, { pool, url: database }] = await Promise.all([
    startRedis({ args: ['--rdbcompression', 'no'] }),
    freshDatabase(),
  ]);
  @DurableSaga('welcome')
  class Welcome {
    @Personal() greeting: string | null = null;
    steps = 0;
    @StartOn(Registered, 'customer') registered({ email }) {
      this.greeting = `Dear ${email}`;
    }
    @On(Paid, 'account') paid() {
      this.steps++;
    }
  }
  const erased: string[] = [];
  const providers = [
    Customers,
    Welcome,
    group('mailing', {}, ({ email }) => Promise.reject(new PermanentError(`Cannot reach ${email}`)), [Registered]),
    group('cleaning', {}, ({ subject }) => erased.push(subject), [SubjectErased]),
  ];
  const options = {
    redis,
    database,
    personalData: { keys: postgresKeyStore(pool) },
    outbox: postgresOutbox(pool),
    topics: { customers: { archive: true } },
  };
  const first = await startArchived({ ...options, providers });
  const second = await startArchived({ ...options, namespace: first.namespace });
  await first.bus.publishAll([new Registered('A'), new Registered('B')]);
  await drivers[0].transaction(pool, (tx) => first.bus.publish(new Registered('A', '2'), { tx }));
  await first.bus.schedule(new Registered('A', '3'), { delay: '1h' });
  await settled(first);
  await first.bus.publish(paid('A')).then(() => settled(first));
  await until(
    'all is archived',
    async () => (await first.admin.status()).topics.find(({ name }) => name === 'customers')!.archive!.lag === 0,
  );
  const operator = BusAdmin.connect({ redis, namespace: first.namespace, personalData: options.personalData });
  expect(await emailOf(second)).toBe('secret-A@example.com');
  expect((await operator.sagaInstance('welcome', 'A')).state).toEqual({
    greeting: 'Dear secret-A@example.com',
    steps: 1,
  });
  expect((await operator.deadLetters('mailing'))[0].fields.data).toContain('secret-A street');
  expect((await first.admin.deadLetters('mailing'))[0]).toMatchObject({
    error: 'Cannot reach [hidden]',
    fields: { data: expect.stringContaining('"email":"[hidden]"') },
  });
  const everything =
    (await everythingIn(redis, pool)) + (await linesOf(first.admin, 'customers')) + JSON.stringify(first.logs);
  expect([everything.includes('secret-'), everything.includes('"country":"GB"')]).toEqual([false, true]);

  expect(await first.admin.erase('A')).toBe(true);
  expect((await second.get(EventStore).load(Customer, 'A')).state).toMatchObject({ email: null, pence: 10 });
  expect((await firstValueFrom(second.bus.observe(Registered, { from: 'start' }))).event).toMatchObject({
    email: null,
    addresses: [{ street: null, country: 'GB' }],
  });
  expect((await operator.sagaInstance('welcome', 'A').finally(() => operator.close())).state).toEqual({
    greeting: null,
    steps: 1,
  });
  await first.get(Projections).rebuild('customers');
  expect((await first.get(Projections).view('customers').list()).items.map(({ value }) => value)).toEqual([
    { pence: 10, reachable: false },
    { pence: 5, reachable: true },
  ]);
  await until('the application has heard', () => erased.join() === 'A');

  expect((await second.bus.publish(new Registered('A'))).duplicate).toBe(true);
  await second.bus.publish(new Registered('A', '4'));
  expect([await emailOf(first), await emailOf(first, 'B')]).toEqual(['secret-A@example.com', 'secret-B@example.com']);
}, 90_000);

it('keeps calls in order, tells a changed value from a repeat, and opens batches and broadcasts', async () => {
  const [batched, heard]: string[][] = [[], []];
  @ConsumerGroup('batches')
  class Batches {
    @HandleBatch(Registered, { wait: 20 }) all(items) {
      batched.push(...items.map(({ event, ctx }) => `${event.email} ${Object.keys(ctx.meta).join()}`));
    }
    @OnBroadcast(Registered) hear({ email }) {
      heard.push(email);
    }
  }
  @EventType('visited', { topic: 'customers', key: 'customer' })
  class Visited {
    customer = 'A';
  }
  const app = await startApp({ ...IN_REDIS, providers: [Batches] });
  const receipts = await Promise.all(
    [new Registered('A'), new Visited(), new Registered('A', '2'), new Registered('A')].map((event) =>
      app.bus.publish(event),
    ),
  );
  expect(receipts.map(({ version }) => version)).toEqual([1, 2, 3, 1]);
  await expect(
    app.bus.publish(Object.assign(new Registered('A'), { email: 'other@example.com' })),
  ).rejects.toMatchObject({ code: 'DUPLICATE_CONFLICT' });
  await until('it is heard', () =>
    app.bus.broadcast(new Registered('B')).then(() => heard.includes('secret-B@example.com')),
  );
  await settled(app);
  expect(batched).toEqual(Array(2).fill('secret-A@example.com businessId'));
});

it('never takes a store that is missing, another or emptied for an erasure', async () => {
  const { pool } = await freshDatabase();
  const personalData = { keys: postgresKeyStore(pool) };
  const { bus, namespace } = await startApp({ personalData });
  await bus.publish(new Registered('A'));
  const without = await startApp({ namespace });
  await expect(emailOf(without)).rejects.toThrow('key store');
  await expect(without.bus.publish(new Registered('B'))).rejects.toThrow('key store');
  await expect(startApp({ namespace, ...IN_REDIS })).rejects.toThrow('another one, or one that has been emptied');

  await pool.query('ALTER TABLE streambus_keys RENAME TO away; CREATE TABLE streambus_keys (LIKE away)');
  const seen: string[] = [];
  const reader = await startApp({
    namespace,
    personalData,
    providers: [group('mailing', { retry: { attempts: 1 } }, ({ email }) => seen.push(email), [Registered])],
  });
  await expect(emailOf(reader)).rejects.toMatchObject({ code: 'KEYS_UNAVAILABLE' });
  await until(
    'it is handed back',
    async () => (await figuresOf(reader.get(BusAdmin), 'mailing', 'customers')).handedBack > 0,
  );
  await pool.query('INSERT INTO streambus_keys SELECT * FROM away');
  expect(await until('it has run', () => seen[0])).toBe('secret-A@example.com');
});

it("brings older history under erasure by an import, and gives sealed lines the new namespace's keys", async () => {
  const { pool } = await freshDatabase();
  const personalData = { keys: postgresKeyStore(pool) };
  const line = JSON.stringify({
    topic: 'customers',
    type: 'registered',
    key: 'A',
    version: 1,
    data: new Registered('A'),
  });
  const [first, second] = [
    await startApp({ ...IN_REDIS, personalData }),
    await startApp({ ...IN_REDIS, personalData }),
  ];
  await first.get(BusAdmin).importLines([line]);
  expect(await first.get(BusAdmin).importLines([line])).toMatchObject({ existing: 1 });
  const exported = await linesOf(first.get(BusAdmin), 'customers');
  expect(exported.join()).not.toContain('secret-');
  await second.get(BusAdmin).importLines(exported);
  expect(await emailOf(second)).toBe('secret-A@example.com');
  await second.get(BusAdmin).erase('A');
  expect([await emailOf(first), await emailOf(second)]).toEqual(['secret-A@example.com', null]);

  // What has been erased moves on as null, and does not need the keys of the namespace that it left.
  const third = await startApp({ ...IN_REDIS, personalData });
  await third.get(BusAdmin).importLines(await linesOf(second.get(BusAdmin), 'customers'));
  await pool.query('DELETE FROM streambus_keys WHERE namespace <> $1', [third.namespace]);
  expect(await emailOf(await startApp({ ...IN_REDIS, personalData, namespace: third.namespace }))).toBeNull();
});

it('refuses personal data that could never be erased', async () => {
  @EventType('noted', { topic: 'notes', subject: 'customer' })
  class Noted {
    @Personal() text = 'secret';
  }
  const { bus } = await startApp(IN_REDIS);
  await expect(bus.publish(new Noted())).rejects.toThrow('has personal data, but no subject');
});

it('erases in the test kit too', async () => {
  const app = await Test.createTestingModule({ imports: [StreamBusTestingModule.forRoot()] }).compile();
  const test = app.get(TestBus);
  await test.deliver(new Registered('A'), new Registered('B'));
  await test.erase('A');
  expect([await emailOf({ get: app.get.bind(app) }), test.published(Registered)[1].email]).toEqual([
    null,
    'secret-B@example.com',
  ]);
});
