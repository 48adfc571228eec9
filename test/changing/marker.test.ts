import { Readable } from 'node:stream';
import { expect, it } from '@jest/globals';
import { Type } from 'class-transformer';
import { ValidateNested } from 'class-validator';
import {
  Aggregate,
  Apply,
  BusAdmin,
  ConsumerGroup,
  DurableSaga,
  EventStore,
  EventType,
  HandleBatch,
  On,
  OnBroadcast,
  OnDeadline,
  PermanentError,
  Personal,
  Projection,
  Projections,
  StartOn,
  SubjectErased,
} from 'nestjs-streambus';
import {
  postgresArchive,
  postgresKeyStore,
  postgresLedger,
  postgresOutbox,
  postgresProjectionStore,
} from 'nestjs-streambus/postgres';
import { Runtime } from '../../libs/streambus/src/nest/runtime.js';
import { linesOf } from '../archive/fixtures/archived.js';
import { drivers } from '../postgres/fixtures/drivers.js';
import { BRISK, connect, startApp } from '../support/app.js';
import { cliOf } from '../support/cli.js';
import { call, mountDashboard } from '../support/dashboard.js';
import { group } from '../support/groups.js';
import { freshDatabase } from '../support/postgres.js';
import { startRedis } from '../support/redis.js';
import { until } from '../support/until.js';

const [TEXT, NUMBER] = ['Zq9marker', 918273645];
const MARKER = new RegExp(`${TEXT}|${NUMBER}`, 'i');
const topic = 'people';

class Home {
  @Personal() street = `1 "${TEXT}" Road`;
  country = 'GB';
}

@EventType('noted', {
  topic,
  key: 'person',
  subject: 'person',
  schema: 2,
  upcast: { 1: ({ mail, ...rest }) => ({ ...rest, email: mail, phone: 'unknown' }) },
})
class Noted {
  @Personal() email = `${TEXT}+1@example.com`;
  @Personal() salary = NUMBER;
  @Personal() phone?: string;
  @Personal() nicknames = [`little ${TEXT}`];
  @Personal() invited = { [`${TEXT}@example.org`]: true };
  @ValidateNested() @Type(() => Home) homes = [new Home()];
  constructor(readonly person = 'ann') {}
}

/** As careless code quotes its input. */
const quoting = (event: Noted) =>
  `${JSON.stringify(event)} ${encodeURIComponent(event.email)} ${event.email?.toUpperCase()}`;

@Aggregate({ topic, snapshotEvery: 1, version: 1 })
class Person {
  all = '';
  @Apply(Noted) noted(event: Noted) {
    this.all = JSON.stringify(event);
  }
}

@ConsumerGroup('batches', { retry: { attempts: 1 }, onDead: 'continue' })
class Batches {
  @HandleBatch(Noted, { wait: 50 }) all(items) {
    throw new Error(items.map(({ event }) => quoting(event)).join());
  }
  @OnBroadcast(Noted) hear(event: Noted) {
    throw new Error(quoting(event));
  }
}

@DurableSaga('following')
class Following {
  @Personal() last: object | null = null;
  @Personal() later: string | null = null;
  @StartOn(Noted, 'person') @On(Noted, 'person') noted(event: Noted, ctx) {
    this.last = JSON.parse(JSON.stringify(event));
    if (ctx.meta.echo) ctx.publish(new Noted());
    ctx.deadline('later', 1);
  }
  @OnDeadline('later') passed() {
    this.later = JSON.stringify(this.last);
  }
}

@DurableSaga('failing', { keepsPersonalData: false, retry: { attempts: 1 } })
class Failing {
  @StartOn(Noted, 'person') noted(event: Noted) {
    throw new Error(quoting(event));
  }
}

function copying(name: string, options: object) {
  @Projection(name, { perKey: true, ...options })
  class Copying {
    @Apply(Noted) noted(event: Noted, { view }) {
      view.set(event.person, JSON.stringify(event));
    }
    @Apply(SubjectErased) erased({ subject }, { view }) {
      view.delete(subject);
    }
  }
  return Copying;
}

@Projection('stalling')
class Stalling {
  @Apply(Noted) noted(event: Noted) {
    throw new Error(quoting(event));
  }
}

async function everythingIn(url: string, pool): Promise<Record<string, string>> {
  const redis = connect(url);
  const keys = await redis.keys('*');
  const { rows } = await pool.query(`SELECT tablename FROM pg_tables WHERE schemaname = 'public'`);
  const fromHex = (text: string) => text.replaceAll(/\\x([\da-f]+)/g, (_, hex) => Buffer.from(hex, 'hex').toString());
  return Object.fromEntries(
    await Promise.all([
      ...keys.map(async (key) => [key, `${key} ${(await redis.dumpBuffer(key))?.toString()}`]),
      ...rows.map(async ({ tablename }) => [
        tablename,
        fromHex(JSON.stringify((await pool.query(`SELECT whole::text FROM ${tablename} AS whole`)).rows)),
      ]),
    ]),
  );
}

const placesOf = (texts: Record<string, string>) => Object.keys(texts).filter((place) => MARKER.test(texts[place]));

it.each([false, true])(
  'leaves the marker nowhere after an erasure, with archive: %s',
  async (archived) => {
    const [{ url: redis }, { pool }] = await Promise.all([
      startRedis({ args: ['--rdbcompression', 'no'] }),
      freshDatabase(),
    ]);
    const stores = {
      redis,
      personalData: { keys: archived ? postgresKeyStore(pool) : ('redis' as const) },
      ...(archived && { archive: postgresArchive(pool) }),
    };
    const providers = [
      Batches,
      Following,
      Failing,
      Stalling,
      copying('in-redis', {}),
      copying('in-postgres', { store: postgresProjectionStore(pool) }),
      group(
        'dying',
        { onDead: 'continue', ledger: { store: postgresLedger(pool) } },
        (event) => Promise.reject(new PermanentError(quoting(event))),
        [Noted],
      ),
      group(
        'retrying',
        { retry: { for: '1h', delay: '1m', maxDelay: '1m' } },
        (event) => Promise.reject(quoting(event)),
        [Noted],
      ),
      group(
        'breaking',
        { order: 'none', breaker: { failures: 2 } },
        (event) => Promise.reject(new Error(quoting(event))),
        [Noted],
      ),
    ];
    const { bus, get, logs, namespace } = await startApp({
      ...stores,
      outbox: postgresOutbox(pool),
      providers,
      timing: { ...BRISK, keyTrustMs: 500 },
    });
    const [admin, projections] = [get(BusAdmin), get(Projections)];
    const older = {
      topic,
      type: 'noted',
      key: 'ann',
      version: 1,
      data: { person: 'ann', mail: `${TEXT}@example.com`, homes: [] },
    };
    expect(await admin.importLines([JSON.stringify(older)])).toMatchObject({ imported: 1 });
    await bus.publish(new Noted(), { meta: { echo: true }, businessId: 'first' });
    await bus.publish(new Noted(), { unique: '1h' });
    await bus.broadcast(new Noted());
    await bus.schedule(new Noted(), { delay: '1h' });
    await bus.schedule(Object.assign(new Noted(), { other: 1 }), { delay: 0, businessId: 'first' });
    await bus.repeat('yearly', new Noted(), { cron: '0 0 1 6 *' });
    await drivers[0].transaction(pool, (tx) =>
      bus.publish(Object.assign(new Noted(), { other: 1 }), { tx, businessId: 'first' }),
    );
    const after = await get(EventStore).execute(Person, 'ann', () => [new Noted()], {
      command: { id: 'c', input: new Noted() },
    });
    await until(
      'each group has had all',
      async () => (await Promise.all(['dying', 'batches'].map((name) => admin.deadLetters(name)))).flat().length === 10,
    );
    await until('the saga has failed', async () => (await admin.deadLetters('failing')).length > 0);
    await until('the deadline has passed', async () => (await admin.sagaInstance('following', 'ann')).state.later);
    await until(
      'the projection is stalled',
      async () => (await admin.projections.statusOf('stalling')).state === 'stalled',
    );
    await expect(projections.rebuild('stalling')).rejects.toMatchObject({ code: 'APPLY_FAILED' });
    expect((await get(EventStore).load(Person, 'ann')).state.all).toMatch(MARKER);
    for (const name of ['in-redis', 'in-postgres']) {
      await projections.view(name).get('ann', { after, timeout: '30s' });
      await projections.rebuild(name);
      await admin.projections.follow(
        name,
        (await admin.projections.submit(name, { kind: 'repair', key: 'ann', dryRun: true })).id,
      );
    }
    const exported = async () =>
      (await Readable.from(admin.exportSubject('ann')).toArray()).map((line) => JSON.parse(line).data);
    expect((await exported()).map(({ email }) => MARKER.test(email))).toEqual([true, true, true, true, true]);
    // Only the projections' own copies are readable, and so there is something for this search to find.
    expect(placesOf(await everythingIn(redis, pool))).toEqual(
      expect.arrayContaining([expect.stringContaining('in-redis'), expect.stringContaining('streambus_')]),
    );

    expect(await admin.erase('ann')).toBe(true);

    const { origin } = await mountDashboard({ unprotected: true, showPersonalData: true }, { bus: stores, namespace });
    const pages: [string, object][] = [
      ['status', {}],
      ['doctor', {}],
      ['scheduled', { state: 'waiting' }],
      ['scheduled', { state: 'refused' }],
      ['trace', { topic, key: 'ann' }],
      ...['dying', 'batches', 'failing', 'retrying', 'breaking'].flatMap((name) =>
        ['deadLetters', 'errors', 'retries', 'recent'].map((page): [string, object] => [
          page,
          { group: name, ...(page === 'deadLetters' && { filter: {} }) },
        ]),
      ),
      ...['following'].map((saga): [string, object] => ['sagaInstance', { saga, id: 'ann' }]),
    ];
    const replies = await Promise.all(pages.map(([page, input]) => call(`${origin}/streambus`, `GET ${page}`, input)));
    expect(pages.filter((_, place) => replies[place].status !== 200)).toEqual([]);
    expect(
      placesOf({
        ...(await everythingIn(redis, pool)),
        ...Object.fromEntries(logs.map((line) => [`log: ${JSON.stringify(line)}`, JSON.stringify(line)])),
        ...Object.fromEntries(pages.map((page, place) => [JSON.stringify(page), JSON.stringify(replies[place].body)])),
        export: (await linesOf(admin, topic)).join(),
        subject: JSON.stringify(await exported()),
        load: (await get(EventStore).load(Person, 'ann')).state.all,
      }),
    ).toEqual([]);
  },
  120_000,
);

it('says false while the subject has an event in plain text, or under the key of another namespace', async () => {
  const { pool, url } = await freshDatabase();
  const options = { personalData: { keys: postgresKeyStore(pool) }, timing: { keyTrustMs: 300 } };
  const [{ bus, get, namespace }, other] = [await startApp(options), await startApp(options)];
  const [redis, stream] = [connect(), `${namespace}:${topic}`];
  const add = (data: object, meta = {}) =>
    redis.xadd(stream, '*', 'type', 'noted', 'data', JSON.stringify(data), 'meta', JSON.stringify(meta));
  await bus.publishAll(['old', 'plain', 'foreign', 'clean'].map((person) => new Noted(person)));
  await other.bus.publish(new Noted('foreign'));
  const [line] = await linesOf(other.get(BusAdmin), topic);
  await add(JSON.parse(line).data, JSON.parse(line).meta);
  await add({ person: 'old', mail: 'old@example.com' });
  await add({ person: 'clean' });
  const erase = (subject: string) => get(BusAdmin).erase(subject);
  expect([await erase('clean'), await erase('old'), await erase('foreign')]).toEqual([true, false, false]);

  const id = await add({ person: 'plain', homes: [{ street: 'Low Street' }] }, { schema: 2 });
  const { code, stdout } = await cliOf(namespace).run(['erase', 'plain', '--keys', url, '--yes']);
  expect([code, stdout]).toEqual([1, expect.stringContaining(`${topic}/${id}`)]);
  const imported = await cliOf(namespace).run('import --file -', { input: line });
  expect([imported.code, imported.stderr]).toEqual([1, expect.stringContaining('--keys')]);
  const subject = await cliOf(other.namespace).run(['export', '--subject', 'foreign', '--keys', url]);
  expect(JSON.parse(subject.stdout).data).toEqual(JSON.parse(JSON.stringify(new Noted('foreign'))));
});

it('says false while a schedule or a recurring event from before the marking has the subject in plain text', async () => {
  const { bus, get, logs, namespace } = await startApp({
    personalData: { keys: 'redis' },
    timing: { keyTrustMs: 300 },
  });
  const unmarked = (person: string) => ({
    topic,
    type: 'noted',
    key: person,
    data: JSON.stringify(new Noted(person)),
    meta: '{"schema":2}',
  });
  await bus.publishAll(['ann', 'bob', 'cy'].map((person) => new Noted(person)));
  await bus.schedule(new Noted('cy'), { delay: '1h' });
  await get(Runtime).schedules.add({ ...unmarked('ann'), due: { delayMs: 3_600_000 } });
  await bus.repeat('yearly', new Noted('bob'), { cron: '0 0 1 6 *' });
  const key = `${namespace}::{series}`;
  const series = JSON.parse((await connect().hget(key, 'yearly'))!);
  await connect().hset(key, 'yearly', JSON.stringify({ ...series, event: unmarked('bob') }));

  const erase = (subject: string) => get(BusAdmin).erase(subject);
  expect([await erase('ann'), await erase('bob'), await erase('cy')]).toEqual([false, false, true]);
  expect(JSON.stringify(logs)).toMatch(/Schedule people:0@.*Recurring event \\"yearly/);
});
