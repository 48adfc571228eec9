import { expect } from '@jest/globals';
import { BusAdmin, EventStore, Projections } from 'nestjs-streambus';
import { connect, startApp, type TestApp } from '../support/app.js';
import { figuresOf } from '../support/groups.js';
import { freshDatabase } from '../support/postgres.js';
import { startRedis } from '../support/redis.js';
import { until } from '../support/until.js';
import { Account, Clicked, Paid } from './domain.js';
import { byAccount, readFixture, YEAR_MS } from './fixture.js';
import {
  CENTURY,
  checkout,
  groupsOf,
  hearing,
  Moved,
  optionsOf,
  Placed,
  projectionsOf,
  Registered,
  secondOptionsOf,
  Settled,
  Wallet,
} from './format-2-domain.js';
import { restore } from './image.js';
import { restoreTables } from './tables.js';

/** By this age every lease in the image has expired, and every wait of `SOON` has ended. */
const LEAST_AGE_MS = 120_000;

/**
 * Loads format-2.json into a Redis and a database of the test's own, as if it had been written two minutes and
 * `years` ago. `options` and `secondOptions` boot an application on its two namespaces.
 */
export async function restoreFormat2({ years = 0 } = {}) {
  const { writtenAt } = readFixture('format-2.json');
  const fixture = readFixture('format-2.json', writtenAt - Date.now() + LEAST_AGE_MS + years * YEAR_MS);
  const { url } = await startRedis();
  const redis = connect(url);
  const { pool, url: databaseUrl } = await freshDatabase({ max: 20 });
  await restore(redis, fixture.redis);
  await restoreTables(pool, fixture.postgres);
  // The image has rows, and not the sequence that numbered them.
  await pool.query(
    "SELECT setval(pg_get_serial_sequence('streambus_outbox', 'position'), max(position)) FROM streambus_outbox",
  );
  return { url, redis, databaseUrl, pool, options: optionsOf(url, pool), secondOptions: secondOptionsOf(url) };
}

const ENDED = { group: 'checkout', error: expect.stringContaining('"ended" of Checkout has ended') };

type Restored = Awaited<ReturnType<typeof restoreFormat2>>;
type Opened = Awaited<ReturnType<typeof open>>;

/** Boots today's library on the image, lets it finish the work there, and checks the outcome. */
export async function finishFormat2(restored: Restored): Promise<void> {
  const app = await open(restored);
  await checkAndReleaseWhatWaits(app);
  await finishSagas(app);
  await checkGroups(app);
  await checkProjections(app);
  await checkHistory(app);
  await checkSchedules(app);
  await checkOutbox(app, restored);
  const second = await startApp(restored.secondOptions);
  for (const each of [app, second]) await checkPersonalData(each);
  // The errors are of the breaker that is open in the image, and of the start for an instance that has ended.
  const errors = [...app.logs, ...second.logs].filter(({ level }) => level >= 50);
  expect(errors).toMatchObject([{ group: 'labels', error: 'The printer is away' }, ENDED, ENDED]);
}

async function open({ options, pool }: Restored) {
  const { billing: _renamed, ...makers } = groupsOf(pool);
  const handled: Record<string, string[]> = {};
  const announced: (string | null)[] = [];
  const groups = Object.entries(makers).map(([name, make]) => {
    const ids: string[] = (handled[name] = []);
    const made = make(({ id, page }) => void ids.push(id ?? page));
    return name === 'invoicing' ? hearing(made, ({ key }) => announced.push(key)) : made;
  });
  const app = await startApp({
    ...options,
    providers: [...groups, ...Object.values(projectionsOf(pool)), ...checkout({ currency: 'EUR' })],
  });
  return { ...app, admin: app.get(BusAdmin), handled, announced };
}

/** Waits until `check` passes, and otherwise fails as it does. */
async function eventually(check: () => unknown): Promise<void> {
  await until('the check passes', async () => (await check(), true), { timeoutMs: 20_000 }).catch(check);
}

async function exported(admin: BusAdmin, topic: string) {
  const events: any[] = [];
  for await (const line of admin.exportLines(topic)) events.push(JSON.parse(line));
  return events;
}

/** Dead letters and paused groups wait for an operator, and so does what is behind them. */
async function checkAndReleaseWhatWaits({ admin, announced }: Opened) {
  const declined = { error: expect.stringContaining('declined'), stack: expect.stringContaining('/app/bank.js') };
  await eventually(async () =>
    expect(await admin.deadLetters('invoicing')).toMatchObject([
      { ...declined, businessId: 'held 1', holdsKey: true, waiting: 1 },
    ]),
  );
  expect(await admin.deadLetters('booking')).toMatchObject([{ ...declined, businessId: 'done 2', holdsKey: false }]);
  expect(await admin.deadLetters('checkout')).toMatchObject([{ key: 'dead', holdsKey: true, waiting: 1 }]);
  expect(await admin.deadLetters('invoicing', { key: 'held' })).toHaveLength(1);
  await eventually(() => expect(announced).toContain('held'));

  for (const name of ['invoicing', 'booking', 'checkout']) expect(await admin.redrive(name)).toBe(1);
  for (const [name, topic] of Object.entries({ mail: 'payments', audit: 'payments', reports: 'wallets' })) {
    expect(await figuresOf(admin, name, topic)).toMatchObject({ paused: true });
    await admin.resume(name);
  }
}

async function finishSagas({ bus, admin }: Opened) {
  expect(await admin.sagaInstance('checkout', 'open')).toMatchObject({
    ended: false,
    state: { notes: ['gift'] },
    deadlines: [{ name: 'payment' }],
  });
  expect(await admin.sagaInstance('checkout', 'ended')).toMatchObject({ ended: true });
  await bus.publishAll([new Placed('ended'), new Settled('ended'), new Settled('open'), new Placed('early')]);
  await eventually(async () => expect(await admin.deadLetters('checkout')).toMatchObject([{ key: 'ended' }]));
  await admin.skip('checkout', { key: 'ended' });
  await eventually(async () => {
    const outcomes = (await exported(admin, 'outcomes')).map(({ data }) => `${data.order}: ${data.outcome}`);
    expect(outcomes.toSorted()).toEqual([
      'dead: paid in EUR, fragile',
      'early: paid in EUR',
      'ended: paid in GBP',
      'late: expired',
      'open: paid in EUR, gift',
    ]);
    expect(await admin.sagaInstances('checkout')).toEqual([]);
  });
}

async function checkGroups({ admin, handled }: Opened) {
  await eventually(async () => {
    expect(handled.invoicing).toEqual(expect.arrayContaining(['scheduled 1', 'postponed 1', 'relayed 2']));
    for (const row of (await admin.status()).groups) {
      expect(row).toMatchObject({
        name: row.name,
        lag: 0,
        pending: 0,
        waiting: 0,
        dead: 0,
        heldKeys: 0,
        stuckKeys: 0,
        lost: 0,
      });
    }
  });
  const { analytics, ...withIds } = handled;
  const common = { retrying: '12', unknown: '1', scheduled: '1', postponed: '1', relayed: '12' };
  const behind = { ...common, done: '3', suspect: '1', skipped: '1', held: '123', pending: '123', foreign: '12' };
  const wallets = { cold: '123', idle: '1', warm: '123', busy: '123', new: '1' };
  expect(Object.fromEntries(Object.entries(withIds).map(([name, ids]) => [name, byAccount(ids)]))).toEqual({
    invoicing: { ...common, held: '13', pending: '12' },
    mail: behind,
    audit: behind,
    booking: { ...behind, done: '2' },
    statements: { cold: '23', busy: '123' },
    reports: wallets,
    labels: { a: '12', b: '1' },
    texts: { a: '2' },
    calls: { a: '2' },
    partner: { a: '12', b: '1' },
    importer: { old: '2' },
  });
  expect(analytics!.toSorted()).toEqual(['help', 'help', 'once']);
  expect(await figuresOf(admin, 'labels', 'parcels')).toMatchObject({ flow: null });
  await eventually(async () => {
    const clicks = (await admin.status()).topics.find(({ name }) => name === 'clicks')!;
    expect(clicks).toMatchObject({ length: 2, retentionHeldBy: null, removedOutside: 0 });
  });
}

async function checkProjections({ admin, get }: Opened) {
  const totals = {
    done: 3,
    suspect: 1,
    skipped: 1,
    held: 3,
    pending: 3,
    retrying: 2,
    scheduled: 1,
    postponed: 1,
    relayed: 2,
    foreign: 2,
  };
  const rebuilt = ['rebuild done', 'rebuild done', 'replay done'];
  const expected = {
    totals: [totals, rebuilt],
    books: [totals, rebuilt],
    copy: [totals, ['rebuild cancelled']],
    cache: [totals, []],
    removed: [totals, []],
    balances: [{ cold: 3, idle: 1, warm: 3, busy: 3, new: 1 }, []],
  };
  for (const [name, [documents, outcomes]] of Object.entries(expected)) {
    await eventually(async () => {
      const status = await admin.projections.statusOf(name);
      expect(status).toMatchObject({ name, state: 'live', lag: 0 });
      expect(status.jobs.map(({ kind, state }) => `${kind} ${state}`).toSorted()).toEqual(outcomes);
      const { items } = await get(Projections).view(name).list();
      expect(Object.fromEntries(items.map(({ id, value }) => [id, value]))).toEqual(documents);
    });
  }
}

/** Versions, business IDs and tokens go on from what is stored, in Redis or only in the archive. */
async function checkHistory({ admin, bus, get }: Opened) {
  const store = get(EventStore);
  expect(await store.load(Account, 'done')).toMatchObject({ state: { pence: 3 }, version: 3 });
  expect(await bus.publish(new Paid('done 1'))).toMatchObject({ duplicate: true, version: 1 });
  expect(await bus.publish(new Clicked('once'), { unique: CENTURY })).toMatchObject({ duplicate: true });
  expect(await bus.publish(new Clicked('once'))).toMatchObject({ version: 2 });

  expect(await store.load(Wallet, 'cold')).toMatchObject({ state: { pence: 3 }, version: 3 });
  expect(await store.load(Wallet, 'warm')).toMatchObject({ state: { pence: 3 }, version: 3 });
  expect(await bus.publish(new Moved('cold 1'))).toMatchObject({ duplicate: true, version: 1 });
  await expect(store.append('wallets', 'idle', [new Moved('idle 2')], { expectedVersion: 0 })).rejects.toMatchObject({
    code: 'VERSION_CONFLICT',
    actual: 1,
  });
  expect(await bus.publish(new Moved('cold 4'))).toMatchObject({ version: 4 });

  const wallets = await exported(admin, 'wallets');
  expect(wallets.map(({ key, version }) => `${key} ${version}`)).toEqual(wallets.map(({ data }) => data.id));
  expect(byAccount(wallets.map(({ data }) => data.id))).toEqual({
    cold: '1234',
    idle: '1',
    warm: '123',
    busy: '123',
    new: '1',
  });
  await eventually(async () => {
    const { topics } = await admin.status();
    expect(topics.find(({ name }) => name === 'wallets')).toMatchObject({ archive: { events: 12, lag: 0 }, length: 2 });
    expect(topics.find(({ name }) => name === 'spare')).toMatchObject({ partitions: 2 });
  });
  expect((await exported(admin, 'payments')).find(({ data }) => data.id === 'pending 1')).toMatchObject({
    meta: { till: '7' },
    occurredAt: '1999-12-31T00:00:00.000Z',
  });
}

async function checkSchedules({ admin, bus }: Opened) {
  expect(await bus.schedule(new Clicked('later'), { delay: CENTURY, unique: CENTURY })).toMatchObject({
    duplicate: true,
  });
  expect(await bus.cancel({ name: 'reminder' })).toBe(true);
  for (const [state, key] of [
    ['waiting', 'later'],
    ['refused', 'done'],
  ] as const) {
    const { items } = await admin.scheduled({ state });
    expect(items).toMatchObject([{ key }]);
    expect(await bus.cancel(items[0]!.scheduleId)).toBe(true);
  }

  const series = (await admin.recurring()).toSorted((a, b) => a.name.localeCompare(b.name));
  expect(series).toMatchObject([
    { name: 'often', everyMs: 30_000 },
    { name: 'yearly', timeZone: 'Europe/London' },
  ]);
  const occurrences = (await exported(admin, 'ticks')).flatMap(({ meta }) => meta?.businessId ?? []);
  expect(occurrences).toContainEqual(expect.stringMatching(/^often@/));
  expect(new Set(occurrences).size).toBe(occurrences.length);
  for (const { name } of series) expect(await bus.stopRepeating(name)).toBe(true);
}

async function checkOutbox({ bus, handled }: Opened, { pool }: Restored) {
  const tx = await pool.connect();
  await tx.query('BEGIN');
  await bus.publish(new Paid('relayed 3'), { tx });
  await tx.query('COMMIT');
  tx.release();
  await eventually(async () => {
    expect(handled.booking).toContain('relayed 3');
    expect((await pool.query('SELECT error FROM streambus_outbox')).rows).toEqual([
      { error: expect.stringContaining('DUPLICATE_CONFLICT') },
    ]);
  });
}

async function checkPersonalData({ bus, get }: TestApp) {
  async function emailsOf(customer: string) {
    const emails: unknown[] = [];
    for await (const { event } of get(EventStore).read('customers', customer)) emails.push((event as Registered).email);
    return emails;
  }
  await bus.publishAll([new Registered('kept'), new Registered('erased')]);
  expect(await emailsOf('kept')).toEqual(['kept@example.com', 'kept@example.com']);
  expect(await emailsOf('erased')).toEqual([null, 'erased@example.com']);
  expect(await get(BusAdmin).erase('kept')).toBe(true);
  expect(await emailsOf('kept')).toEqual([null, null]);
}
