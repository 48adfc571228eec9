import { expect, it } from '@jest/globals';
import { IsOptional, IsString } from 'class-validator';
import { Aggregate, Apply, BusAdmin, EventStore, EventType, Personal } from 'nestjs-streambus';
import { postgresKeyStore } from 'nestjs-streambus/postgres';
import { balancesOf, deposit, Moved, transfer, Wallet } from '../event-store/fixtures/wallets.js';
import { BRISK, connect, startApp } from '../support/app.js';
import { cliOf } from '../support/cli.js';
import { startCluster } from '../support/cluster.js';
import { paid } from '../support/events.js';
import { freshDatabase } from '../support/postgres.js';
import { startProxy } from '../support/proxy.js';
import { redisUrl, startRedis } from '../support/redis.js';
import { ask, startReplicated } from '../support/replication.js';
import { until } from '../support/until.js';
import { ARCHIVED, linesOf, startArchived } from './fixtures/archived.js';

const T1 = { command: { id: 'T1', input: { pence: 5 } } };
const asRepeat = (receipts) => receipts.map((receipt) => ({ ...receipt, duplicate: true }));

/** A deposit of 100 to "a", and transfers of 5 to "b" and of 2 from there to "c". */
async function startWithTransfers() {
  const app = await startApp();
  const [store, admin] = [app.get(EventStore), app.get(BusAdmin)];
  await deposit(store, 'a', 100);
  const receipts = await transfer(store, 'a', 'b', 5, T1);
  await transfer(store, 'b', 'c', 2);
  return { ...app, store, admin, receipts, lines: await linesOf(admin, 'wallets') };
}

async function importInto({ admin }, lines: string[]) {
  const rejected: string[] = [];
  const onRejected = ({ line, message }) => rejected.push(`${line}: ${message}`);
  return { ...(await admin.importLines(lines, { onRejected })), rejected };
}

it('knows a command and decides from cold keys and snapshots after Redis is lost', async () => {
  const redis = await startRedis();
  const { store } = await startArchived({ redis: redis.url, topics: { wallets: ARCHIVED } });
  await deposit(store, 'a', 100);
  for (let n = 0; n < 45; n++) await transfer(store, 'a', 'b', 1);
  const receipts = await transfer(store, 'a', 'b', 5, T1);
  await ask(redis, 'flushall');
  expect(await transfer(store, 'a', 'b', 5, T1)).toEqual(asRepeat(receipts));
  await expect(transfer(store, 'a', 'b', 51)).rejects.toThrow('Only 50');
  await transfer(store, 'b', 'a', 50);
  expect(await balancesOf(store, 'a', 'b')).toEqual([100, 0]);
});

it('knows a command from before its topic had an archive', async () => {
  const { namespace, receipts, close } = await startWithTransfers();
  await close();
  const { store } = await startArchived({ namespace, topics: { wallets: { archive: true } } });
  expect(await transfer(store, 'a', 'b', 5, T1)).toEqual(asRepeat(receipts));
});

it.each([false, true])('forgets a command after the dedup window (archive: %s)', async (archive) => {
  const { store } = await startArchived({ topics: { wallets: { archive, dedup: 50 } } });
  await deposit(store, 'a', 10);
  await transfer(store, 'a', 'b', 5, T1);
  await until('it runs again', async () => !(await transfer(store, 'a', 'b', 5, T1))[0]!.duplicate);
  expect(await balancesOf(store, 'a', 'b')).toEqual([0, 10]);
});

it('stores a transfer once whose reply is lost', async () => {
  const proxy = await startProxy(redisUrl());
  const store = (await startApp({ redis: proxy.url, timing: BRISK })).get(EventStore);
  await deposit(store, 'a', 10);
  const dropped = proxy.dropNextReply('"pence":-5');
  expect((await transfer(store, 'a', 'b', 5, T1)).map(({ duplicate }) => duplicate)).toEqual([false, false]);
  await dropped;
  expect(await balancesOf(store, 'a', 'b')).toEqual([5, 5]);
});

it('gives a repeat or a refusal only once what it rests on is as durable as a receipt', async () => {
  const { primary, replica } = await startReplicated();
  const { get } = await startApp({ redis: primary.url, durability: { replicas: 1 }, publishTimeout: '2s' });
  const store = get(EventStore);
  await deposit(store, 'a', 10);
  await ask(replica, 'replicaof', 'no', 'one');
  const unsure = { code: 'TIMEOUT', message: expect.stringContaining('a retry with its command ID is safe') };
  await expect(transfer(store, 'a', 'b', 5, T1)).rejects.toMatchObject(unsure);
  await expect(transfer(store, 'a', 'b', 5, T1)).rejects.toMatchObject({ code: 'TIMEOUT' });
  await expect(transfer(store, 'a', 'b', 6)).rejects.toMatchObject({ code: 'TIMEOUT' });
  await ask(replica, 'replicaof', '127.0.0.1', primary.port);
  const receipts = await until('it is confirmed', () => transfer(store, 'a', 'b', 5, T1));
  expect(receipts.map(({ duplicate }) => duplicate)).toEqual([true, true]);
  expect(await balancesOf(store, 'a', 'b')).toEqual([5, 5]);
});

it('transfers on a Cluster', async () => {
  const store = (await startApp({ redis: (await startCluster()).redis })).get(EventStore);
  await deposit(store, 'a', 100);
  await Promise.all(
    Array.from({ length: 20 }, (_, n) => transfer(store, 'a', `w${n % 3}`, 5, { command: { id: n % 10, input: 5 } })),
  );
  expect(await balancesOf(store, 'a')).toEqual([50]);
});

it('copies whole appends to an archive in the background', async () => {
  const { store, pool, copied } = await startArchived({ topics: { payments: { archive: 'background' } } });
  await pool.query(`
    CREATE TABLE ends (events bigint);
    CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO ends VALUES (NEW.events); RETURN NEW; END';
    CREATE TRIGGER note AFTER UPDATE ON streambus_streams FOR EACH ROW EXECUTE FUNCTION note()`);
  const large = (n) => Object.assign(paid('A', n), { extra: 'x'.repeat(700_000) });
  await store.append(
    'payments',
    'A',
    Array.from({ length: 12 }, (_, n) => large(n + 1)),
  );
  await copied();
  expect((await pool.query('SELECT DISTINCT events::int FROM ends WHERE events > 0')).rows).toEqual([{ events: 12 }]);
});

it('exports and imports an append whole, once, and with its command', async () => {
  const source = await startWithTransfers();
  const target = await startArchived({ topics: {} });
  const { lines, receipts } = source;
  expect(await linesOf(source.admin, 'wallets', { from: receipts[1]!.id, to: receipts[1]!.id })).toEqual(
    lines.slice(1, 3),
  );
  expect(await linesOf(source.admin, 'wallets', { to: receipts[0]!.id })).toEqual(lines.slice(0, 3));
  expect(await importInto(target, lines.slice(0, 3))).toEqual({ imported: 3, existing: 0, rejected: [] });
  expect(await importInto(target, lines)).toEqual({ imported: 2, existing: 3, rejected: [] });

  const essence = (all) => all.map((text) => text.replace(/"(recordedAt)":[^,]*,|^\{"id":[^,]*,/g, ''));
  expect(essence(await linesOf(target.admin, 'wallets'))).toEqual(essence(lines));
  expect((await transfer(target.store, 'a', 'b', 5, T1)).map(({ duplicate }) => duplicate)).toEqual([true, true]);
  expect(await balancesOf(target.store, 'a', 'b', 'c')).toEqual([95, 3, 2]);
});

it.each<[string, (lines: string[]) => string[]]>([
  ['ends within it', (lines) => lines.slice(0, 2)],
  ['lacks its first line', (lines) => [lines[0]!, lines[2]!]],
  ['has its second line damaged', (lines) => [lines[0]!, lines[1]!, lines[2]!.slice(0, 50)]],
  ['has half of it and half of the next', (lines) => [lines[0]!, lines[1]!, lines[4]!]],
  [
    'has a gap before one of its keys',
    (lines) => lines.slice(0, 3).map((text) => text.replace('"b","version":1', '"b","version":2')),
  ],
])('stores nothing of an append in a file that %s', async (_, damage) => {
  const lines = damage((await startWithTransfers()).lines);
  const target = await startApp();
  const { imported, rejected } = await importInto({ admin: target.get(BusAdmin) }, lines);
  expect([imported, rejected.length]).toEqual([1, lines.length - 1]);
  expect(rejected[0]).toMatch(/^2: .*append/);
  expect(await balancesOf(target.get(EventStore), 'a', 'b', 'c')).toEqual([100, 0, 0]);
});

it('exports one key as a history of its own, and refuses to import a transfer into partitions', async () => {
  const source = await startWithTransfers();
  const target = await startApp({ topics: { wallets: { partitions: 16 } } });
  const admin = target.get(BusAdmin);
  await expect(admin.importLines(source.lines.slice(0, 3))).rejects.toThrow(/Line 2: .*without partitions/);
  expect(await importInto({ admin }, await linesOf(source.admin, 'wallets', { key: 'b' }))).toMatchObject({
    imported: 2,
  });
  expect(await balancesOf(target.get(EventStore), 'a', 'b')).toEqual([100, 3]);
});

it('traces the events of an append together, and finds them by their command', async () => {
  const { admin, namespace, receipts } = await startWithTransfers();
  const events = [
    { id: receipts[0]!.id, type: 'moved', key: 'a', version: 2 },
    { id: receipts[1]!.id, type: 'moved', key: 'b', version: 1 },
  ];
  expect((await admin.trace('wallets', 'b')).events[0]!.append).toEqual({ commandId: 'T1', size: 2, events });
  expect(await admin.trace('wallets', 'T1')).toMatchObject({ key: 'a', foundByBusinessId: 'T1' });
  const { stdout } = await cliOf(namespace).run('trace wallets b');
  expect(stdout).toContain('Stored by command "T1" together with moved (key "a" #2)');
  expect(stdout).toContain('Stored together with moved (key "c" #1)');
});

it('decides from personal fields with the context, and erases them', async () => {
  @EventType('named', { topic: 'wallets', key: 'wallet', subject: 'wallet' })
  class Named {
    @IsString() wallet = 'owner';
    @Personal() @IsOptional() @IsString() name = 'Very Secret';
  }
  @Aggregate({ topic: 'wallets' })
  class Owner {
    name: unknown;
    @Apply(Named) named({ name }: Named) {
      this.name = name;
    }
  }
  const { url: database, pool } = await freshDatabase();
  const context = { capture: () => ({ tenant: 't1' }), run: (_, next) => next() };
  const { store, admin, namespace } = await startArchived({
    database,
    context,
    personalData: { keys: postgresKeyStore(pool) },
    topics: {},
  });
  const keys = { owner: [Owner, 'owner'], wallet: [Wallet, 'a'] } as const;
  const open = () =>
    store.transact(keys, () => [new Named(), new Moved('a', 1)], { command: { id: 'open', input: new Named() } });
  const receipts = await open();
  const names: unknown[] = [];
  const look = () => store.transact(keys, ({ owner }) => (names.push(owner.name), []));
  await look();
  const lines = await linesOf(admin, 'wallets');
  expect(lines.map((line) => JSON.parse(line))).toMatchObject(
    [1, 2].map((place) => ({ append: { place }, meta: { tenant: 't1' } })),
  );
  expect(JSON.stringify([lines, await connect().hgetall(`${namespace}:{${namespace}:wallets}:dedup`)])).not.toContain(
    'Secret',
  );
  await admin.erase('owner');
  await look();
  expect([names, await open()]).toEqual([['Very Secret', null], asRepeat(receipts)]);
});

it('goes on with no key whose history in the topic is another, and leaves the commands that the topic remembers', async () => {
  const { lines } = await startWithTransfers();
  const target = await startApp();
  const [store, admin] = [target.get(EventStore), target.get(BusAdmin)];
  await deposit(store, 'b', 1);
  const { imported, rejected } = await importInto({ admin }, lines);
  expect([imported, await balancesOf(store, 'a', 'b', 'c')]).toEqual([1, [100, 1, 0]]);
  expect(rejected.join()).toMatch(/another event as version 1 of key "b".*are not those of the file/);

  const other = await startApp();
  const own = () =>
    other.get(EventStore).execute(Wallet, 'z', () => [new Moved('z', 1)], { command: { id: 'T1', input: 'own' } });
  const receipts = await own();
  expect(await importInto({ admin: other.get(BusAdmin) }, lines)).toMatchObject({ imported: 5 });
  expect(await own()).toEqual(asRepeat(receipts));
});

it("loads a key again once another program's entry is deleted as the error says", async () => {
  const redis = await startRedis();
  const { store, pool, namespace, admin } = await startArchived({ redis: redis.url, topics: {} });
  await deposit(store, 'a', 10);
  await ask(
    redis,
    'xadd',
    `${namespace}:wallets`,
    '*',
    'type',
    'moved',
    'data',
    '{"wallet":"a","pence":5}',
    'key',
    'a',
  );
  const { message } = await until('it fails', () =>
    store.load(Wallet, 'a').then(
      () => undefined,
      (error) => error,
    ),
  );
  const [id, ms, sequence] = /(\d+)-(\d+)/.exec(message)!;
  await pool.query('DELETE FROM streambus_events WHERE id_ms = $1 AND id_seq = $2', [ms, sequence]);
  await until('Redis has had it', () => ask(redis, 'xdel', `${namespace}:wallets`, id));
  await transfer(store, 'a', 'b', 1);
  await ask(redis, 'flushall');
  await transfer(store, 'a', 'b', 1);
  expect([await balancesOf(store, 'a', 'b'), (await linesOf(admin, 'wallets')).length]).toEqual([[8, 2], 5]);
});
