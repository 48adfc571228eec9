import { describe, expect, it } from '@jest/globals';
import { BusAdmin, EventStore, SubjectErased } from 'nestjs-streambus';
import { postgresKeyStore } from 'nestjs-streambus/postgres';
import pg from 'pg';
import { firstValueFrom } from 'rxjs';
import { startArchived } from '../archive/fixtures/archived.js';
import { BRISK, connect, startApp } from '../support/app.js';
import { onCleanup } from '../support/cleanup.js';
import { group } from '../support/groups.js';
import { freshDatabase } from '../support/postgres.js';
import { startProxy } from '../support/proxy.js';
import { redisUrl, startRedis } from '../support/redis.js';
import { until } from '../support/until.js';
import { Customer, Registered } from './fixtures/customers.js';

const timing = { ...BRISK, keyTrustMs: 200 };
const IN_REDIS = { personalData: { keys: 'redis' as const }, timing };
const inPostgres = (pool) => ({ personalData: { keys: postgresKeyStore(pool) }, timing });
const emailOf = async ({ get }, customer = 'A') => (await get(EventStore).load(Customer, customer)).state.email;

function adminOf(namespace: string, pool) {
  const admin = BusAdmin.connect({ redis: redisUrl(), namespace, personalData: { keys: postgresKeyStore(pool) } });
  onCleanup(() => admin.close());
  return admin;
}

/** `backUp` gives the function that puts the key store back to that moment. */
const stores = {
  async redis() {
    const redis = connect();
    async function backUp(namespace: string) {
      const dump = await redis.dumpBuffer(`${namespace}::keys`);
      return () => redis.restore(`${namespace}::keys`, 0, dump, 'REPLACE');
    }
    return { options: IN_REDIS, backUp };
  },
  async postgres() {
    const { pool } = await freshDatabase();
    async function backUp() {
      await pool.query('CREATE TABLE keys AS TABLE streambus_keys; CREATE TABLE store AS TABLE streambus_key_store');
      return () =>
        pool.query(`DELETE FROM streambus_keys; INSERT INTO streambus_keys TABLE keys;
          UPDATE streambus_key_store SET erasures = (SELECT erasures FROM store)`);
    }
    return { options: inPostgres(pool), backUp };
  },
};

describe.each(['redis', 'postgres'] as const)('a key store in %s that goes back', (kind) => {
  async function start() {
    const { options, backUp } = await stores[kind]();
    const pod = await startApp(options);
    const other = await startApp({ ...options, namespace: pod.namespace });
    await pod.bus.publishAll([new Registered('A'), new Registered('B')]);
    return { pod, other, admin: other.get(BusAdmin), goBack: await backUp(pod.namespace) };
  }

  it('encrypts nothing more with a key that it has lost', async () => {
    const { pod, other, goBack } = await start();
    await pod.bus.publish(new Registered('C'));
    await goBack();
    await pod.bus.publish(new Registered('C', '2'));
    const emails: unknown[] = [];
    for await (const { event } of other.get(EventStore).read('customers', 'C', { fromVersion: 2 }))
      emails.push((event as Registered).email);
    expect(emails).toEqual(['secret-C@example.com']);
  });

  it('tells every pod of an erasure that follows a lost one', async () => {
    const { pod, admin, goBack } = await start();
    await admin.erase('B');
    expect(await emailOf(pod)).toBe('secret-A@example.com');
    await goBack();
    await admin.erase('A');
    expect(await emailOf(pod)).toBeNull();
  });

  it('erases a key that only a pod still has', async () => {
    const { pod, admin, goBack } = await start();
    await pod.bus.publish(new Registered('C'));
    expect(await emailOf(pod, 'C')).toBe('secret-C@example.com');
    await goBack();
    expect(await admin.erase('C')).toBe(false);
    await expect(emailOf(pod, 'C')).rejects.toMatchObject({ code: 'KEYS_UNAVAILABLE' });
  });
});

it('has an observer wait out an outage of the key store', async () => {
  const proxy = await startProxy((await freshDatabase()).url);
  const pool = new pg.Pool({ connectionString: proxy.url }).on('error', () => {});
  onCleanup(() => pool.end());
  const writer = await startApp(inPostgres(pool));
  await writer.bus.publish(new Registered('A'));
  const { bus, logs } = await startApp({ ...inPostgres(pool), namespace: writer.namespace });
  proxy.cut();
  const first = firstValueFrom(bus.observe(Registered, { from: 'start' }));
  await Promise.race([first, until('it waits', () => logs.some(({ msg }) => msg.includes('Reading for observers')))]);
  proxy.restore();
  expect((await first).event.email).toBe('secret-A@example.com');
});

describe('with an archive', () => {
  it('refuses keys in Redis, and names the remedy', async () => {
    await expect(startArchived(IN_REDIS)).rejects.toMatchObject({
      reason: 'bad-option',
      message: expect.stringContaining('streambus keys move'),
    });
  });

  it('misses no erasure when Redis is flushed, and still refuses another store', async () => {
    const [{ url: redis }, { pool, url: database }] = await Promise.all([startRedis(), freshDatabase()]);
    const heard = new Set<string>();
    const options = { ...inPostgres(pool), redis, database, topics: { customers: { archive: true } } };
    const pod = await startArchived(options);
    const shared = { ...options, namespace: pod.namespace };
    const eraser = await startArchived(shared);
    await pod.bus.publishAll(['A', 'B', 'C'].map((customer) => new Registered(customer)));
    for (const customer of ['A', 'B']) expect(await emailOf(pod, customer)).toContain('secret-');
    const client = connect(redis);
    await eraser.admin.erase('A');
    await client.flushall();
    await eraser.admin.erase('B');
    const emails = await Promise.all(['A', 'B', 'C'].map((customer) => emailOf(pod, customer)));
    expect(emails).toEqual([null, null, 'secret-C@example.com']);
    await until('the store is recorded again', () => client.hget(`${pod.namespace}::registry`, 'store:keys'));

    await Promise.all([pod.close(), eraser.close()]);
    await client.flushall();
    const wrong = inPostgres((await freshDatabase()).pool);
    await expect(startArchived({ ...shared, ...wrong })).rejects.toThrow('another one, or one that has been emptied');
    const providers = [group('cleaning', {}, ({ subject }) => heard.add(subject), [SubjectErased])];
    await startArchived({ ...shared, providers });
    await until('the application has heard of both', () => heard.size === 2);
  }, 60_000);
});

describe('the key store in Postgres', () => {
  it('works while the application holds its whole pool, and ends its own connections', async () => {
    const { pool } = await freshDatabase({ max: 1 });
    const held = await pool.connect();
    onCleanup(() => held.release());
    const pod = await startApp(inPostgres(pool));
    await pod.bus.publish(new Registered('A'));
    expect(await emailOf(pod)).toBe('secret-A@example.com');
    await pod.close();
    const others = 'SELECT FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()';
    // Sooner than a pool would end idle ones.
    await until('they have ended', async () => (await held.query(others)).rowCount === 0, { timeoutMs: 5_000 });
  });

  it('commits synchronously where the default is not to', async () => {
    const { pool } = await freshDatabase({ options: '-c synchronous_commit=off' });
    const { bus, get } = await startApp(inPostgres(pool));
    await pool.query(`ALTER TABLE streambus_keys ADD CHECK (current_setting('synchronous_commit') = 'on')`);
    await bus.publish(new Registered('A'));
    expect(await get(BusAdmin).erase('A')).toBe(true);
  });
});

describe('moving keys', () => {
  async function start(more = 0) {
    const { pool } = await freshDatabase();
    const old = await startApp(IN_REDIS);
    const { namespace } = old;
    const customers = ['A', 'B', ...Array.from({ length: more }, (_, n) => `n${n}`)];
    await Promise.all(customers.map((customer) => old.bus.publish(new Registered(customer))));
    await old.get(BusAdmin).erase('B');
    const boot = () => startApp({ ...inPostgres(pool), namespace });
    return { pool, old, namespace, boot, admin: adminOf(namespace, pool), hash: `${namespace}::keys` };
  }

  it('takes keys and erasures, leaves no secret behind, and shuts out pods with keys in Redis', async () => {
    const { old, boot, admin, hash, namespace } = await start();
    await expect(boot()).rejects.toThrow('streambus keys move');
    await connect().hdel(`${namespace}::registry`, 'store:keys');
    await expect(boot()).rejects.toThrow('streambus keys move');
    expect(await emailOf(old)).toBe('secret-A@example.com');
    await expect(old.get(BusAdmin).moveKeys()).rejects.toMatchObject({ reason: 'bad-option' });

    expect(await admin.moveKeys()).toEqual({ keys: 1, erased: 1 });
    expect(await admin.moveKeys()).toEqual({ keys: 0, erased: 0 });
    expect((await connect().hkeys(hash)).sort()).toEqual(['erasures', 'id', 'movedTo']);
    await expect(old.bus.publish(new Registered('C'))).rejects.toThrow('have been moved');
    const pod = await boot();
    expect([await emailOf(pod), await emailOf(pod, 'B')]).toEqual(['secret-A@example.com', null]);
    await pod.get(BusAdmin).erase('A');
    await expect(emailOf(old)).rejects.toThrow('have been moved');
  });

  it('goes on after it was cut short, to the same store alone', async () => {
    const { pool, boot, admin, namespace } = await start(1_000);
    await expect(boot()).rejects.toThrow('streambus keys move');
    await pool.query(
      `CREATE SEQUENCE room; ALTER TABLE streambus_keys ADD CONSTRAINT room CHECK (nextval('room') < 600)`,
    );
    await expect(admin.moveKeys()).rejects.toMatchObject({ code: 'KEYS_UNAVAILABLE' });
    const stored = async () => (await pool.query('SELECT FROM streambus_keys')).rowCount;
    expect(await stored()).toBeGreaterThan(0);
    await expect(boot()).rejects.toThrow('streambus keys move');
    await expect(adminOf(namespace, (await freshDatabase()).pool).moveKeys()).rejects.toThrow('Connect the right one');
    await pool.query('ALTER TABLE streambus_keys DROP CONSTRAINT room');
    await admin.moveKeys();
    expect(await stored()).toBe(1_002);
    expect(await emailOf(await boot(), 'n999')).toBe('secret-n999@example.com');
  });

  it('brings no erased key back from an old copy of Redis', async () => {
    const { boot, admin, namespace } = await start();
    const goBack = await (await stores.redis()).backUp(namespace);
    await admin.moveKeys();
    const pod = await boot();
    await pod.get(BusAdmin).erase('A');
    await pod.bus.publish(new Registered('A', '2'));
    await goBack();
    await admin.moveKeys();
    const emails: unknown[] = [];
    for await (const { event } of (await boot()).get(EventStore).read('customers', 'A'))
      emails.push((event as Registered).email);
    expect(emails).toEqual([null, 'secret-A@example.com']);
  });

  it('keeps both keys of a subject that has one in each store', async () => {
    const { pool, boot, admin, namespace, hash } = await start();
    await expect(boot()).rejects.toThrow('streambus keys move');
    await pool.query(`INSERT INTO streambus_keys VALUES ('other', $1, 'A', 'secret')`, [namespace]);
    await expect(admin.moveKeys()).rejects.toThrow('Subject "A" has one key in Redis and another in Postgres');
    expect(await connect().hexists(hash, 'subject A')).toBe(1);
  });
});
