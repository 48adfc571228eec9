// An operator's change fails because Postgres is away, although Redis has made it. The operator repeats it.
import { expect, it } from '@jest/globals';
import { BusAdmin, PermanentError } from 'nestjs-streambus';
import { postgresArchive } from 'nestjs-streambus/postgres';
import pg from 'pg';
import { connect } from '../support/app.js';
import { onCleanup } from '../support/cleanup.js';
import { Clicked, Paid, paid, Refunded } from '../support/events.js';
import { figuresOf, group } from '../support/groups.js';
import { freshDatabase } from '../support/postgres.js';
import { startProxy } from '../support/proxy.js';
import { startRedis } from '../support/redis.js';
import { until } from '../support/until.js';
import { startArchived } from './fixtures/archived.js';

const AWAY = { code: 'ARCHIVE_UNAVAILABLE', message: expect.stringContaining('is in effect') };
const decline = () => Promise.reject(new PermanentError('Declined'));

/** A paused group with a dead letter, an event behind it and a type to backfill. No pod runs, so none saves a change. */
async function startOperating() {
  const { url: redis } = await startRedis();
  const old = await startArchived({ redis, topics: {}, providers: [group('billing', {}, decline)] });
  const { namespace, database } = old;
  const refund = new Refunded({ account: 'B', refundId: 'r', pence: 1 });
  const [, dead, waiting] = await old.bus.publishAll([refund, paid('A', 1), paid('A', 2)]);
  await until('it is dead', async () => (await old.admin.deadLetters('billing')).length === 1);
  await until('the next waits', async () => (await figuresOf(old.admin, 'billing')).waiting === 1);
  await old.close();
  const providers = [group('billing', {}, decline, [Paid, Refunded])];
  const pod = await startArchived({ redis, namespace, database, topics: {}, providers });
  await until('it lists the type', async () => (await figuresOf(pod.admin, 'billing')).types.length === 2);
  await pod.admin.pause('billing');
  await pod.close();

  const link = await startProxy(database);
  const pool = new pg.Pool({ connectionString: link.url }).on('error', () => {});
  const admin = BusAdmin.connect({ redis, namespace, archive: postgresArchive(pool) });
  onCleanup(() => pool.end());
  onCleanup(() => admin.close());
  return { admin, link, redis, ids: { dead: dead!.id, waiting: waiting!.id } };
}

it.each<[string, (admin: BusAdmin, ids) => Promise<unknown>, unknown]>([
  ['skip', (admin, { dead }) => admin.skip('billing', [dead]), 0],
  ['skip of all', (admin) => admin.skip('billing', {}), 0],
  ['redrive', (admin, { dead }) => admin.redrive('billing', [dead]), 0],
  ['cancel', (admin, { waiting }) => admin.cancel('billing', waiting), false],
  ['backfill', async (admin) => (await admin.backfill('billing', { type: 'refunded' })).queued, 0],
  ['removeType', (admin) => admin.removeType('billing', 'refunded').catch(unlessGone), 'gone'],
])('lets a repeated %s succeed only once the first one is saved', async (_, change, nothingLeft) => {
  const { admin, link, redis, ids } = await startOperating();
  link.cut();
  await expect(change(admin, ids)).rejects.toMatchObject(AWAY);
  await expect(change(admin, ids)).rejects.toMatchObject(AWAY);
  link.restore();
  expect(await until('it is repeated', async () => [await change(admin, ids)])).toEqual([nothingLeft]);
  await connect(redis).flushall();
  expect(await change(admin, ids)).toBe(nothingLeft);
});

it('makes a second change while the first is unsaved, and fails no call that has nothing to save', async () => {
  const { admin, link, ids } = await startOperating();
  link.cut();
  expect(await admin.skip('billing', [ids.waiting])).toBe(0);
  await expect(admin.cancel('billing', ids.waiting)).rejects.toMatchObject(AWAY);
  await expect(admin.skip('billing', [ids.dead])).rejects.toMatchObject(AWAY);
  expect(await admin.deadLetters('billing')).toEqual([]);
});

it('says that a change to several streams may be partial, and finishes it when it is repeated', async () => {
  const link = await startProxy(await freshDatabase());
  const { bus, admin } = await startArchived({
    database: link.url,
    topics: {},
    providers: [group('billing', {}, decline, [Paid, Clicked])],
  });
  await bus.publishAll([paid('A'), new Clicked('/')]);
  const letters = await until('both are dead', () => admin.deadLetters('billing').then((all) => all[1] && all));
  const skip = () =>
    admin.skip(
      'billing',
      letters.map(({ ref }) => ref),
    );
  link.cut();
  await expect(skip()).rejects.toThrow(/perhaps only in part.*Repeat the call/);
  link.restore();
  await until('it is repeated', async () => [await skip()]);
  expect(await admin.deadLetters('billing')).toEqual([]);
});

function unlessGone(error) {
  if (error.code !== 'NOT_FOUND') throw error;
  return 'gone';
}
