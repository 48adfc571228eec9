import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from '@jest/globals';
import { Account } from '../event-store/fixtures/account.js';
import { payments } from '../projecting/fixtures/projections.js';
import { connect, startApp } from '../support/app.js';
import { projectRoot } from '../support/child.js';
import { paid } from '../support/events.js';
import { freshDatabase } from '../support/postgres.js';
import { startProxy } from '../support/proxy.js';
import { until } from '../support/until.js';
import { ARCHIVED, findings, startArchived } from './fixtures/archived.js';

it('copies the history that a topic had, and all that follows, into rows that SQL can read', async () => {
  const plain = await startApp();
  const [first] = await plain.bus.publishAll(payments('A', 1, 3));
  await plain.close();
  const { bus, pool, cool, topicStatus, namespace } = await startArchived({ namespace: plain.namespace });
  const occurredAt = new Date('2019-03-01T10:00:00.123Z');
  await bus.publish(paid('A', 4), { occurredAt, meta: { by: 'till' } });
  await cool();
  expect(await topicStatus()).toMatchObject({ archive: { events: 4, lag: 0 } });
  const { rows } = await pool.query(
    `SELECT id_ms || '-' || id_seq AS id, key, version::int, type, (data::jsonb->>'pence')::int AS pence, meta::jsonb->>'by' AS by, occurred_at
     FROM streambus_events WHERE namespace = $1 AND topic = 'payments' ORDER BY position`,
    [namespace],
  );
  expect(rows).toMatchObject([
    { id: first.id },
    {},
    { pence: 3 },
    { key: 'A', version: 4, type: 'paid', by: 'till', occurred_at: occurredAt },
  ]);
  expect(await connect().exists(`${namespace}:{${namespace}:payments}:index`)).toBe(0);
});

it('is copied by one process at a time, and by another when that stops', async () => {
  const one = await startArchived();
  const other = await startArchived({ namespace: one.namespace, database: one.database });
  for (let n = 1; n <= 20; n++) await Promise.all([one.bus.publish(paid('A', n)), other.bus.publish(paid('B', n))]);
  await one.close();
  await other.bus.publishAll(payments('A', 21, 30));
  await other.cool();
  const { rows } = await other.pool.query('SELECT position::int FROM streambus_events ORDER BY id_ms, id_seq');
  expect(rows.map(({ position }) => position)).toEqual(Array.from({ length: 50 }, (_, n) => n + 1));
});

it('goes on with what Redis can answer while Postgres is down, trims nothing uncopied, and says so', async () => {
  const proxy = await startProxy(await freshDatabase());
  const { bus, store, admin, cool, trim, topicStatus } = await startArchived({
    database: proxy.url,
    topics: { payments: { archive: true, retention: { maxLength: 2 } } },
  });
  await bus.publishAll([paid('cold', 1), ...payments('hot', 1, 2)]);
  await cool(2);
  proxy.cut();
  const unavailable = { code: 'ARCHIVE_UNAVAILABLE' };
  const [cold, hot] = await Promise.allSettled([bus.publish(paid('cold', 2)), bus.publishAll(payments('hot', 3, 6))]);
  expect([cold, hot]).toMatchObject([{ reason: unavailable }, { value: [{ version: 3 }, {}, {}, { version: 6 }] }]);
  await expect(store.load(Account, 'cold')).rejects.toMatchObject(unavailable);
  await expect(store.load(Account, 'unheard of')).rejects.toMatchObject(unavailable);
  expect(await trim()).toBeGreaterThanOrEqual(4);
  expect(await topicStatus()).toMatchObject({
    archive: { events: 3, lag: 4 },
    retentionHeldBy: { reader: 'the archive' },
  });
  expect((await findings(admin, 'archive')).map(({ message }) => message)).toContainEqual(
    expect.stringContaining('holds retention back'),
  );

  proxy.restore();
  await cool(2);
  expect(await bus.publish(paid('cold', 2))).toMatchObject({ version: 2 });
  expect(await store.load(Account, 'hot')).toMatchObject({ version: 6, state: { pence: 21 } });
});

it('refuses an archive that lacks what Redis has trimmed', async () => {
  const first = await startArchived();
  await first.bus.publishAll(payments('A', 1, 2));
  await first.cool();
  await first.close();
  const { bus, store, notReady } = await startArchived({ namespace: first.namespace });
  await expect(store.load(Account, 'A')).rejects.toMatchObject({ code: 'HISTORY_TRIMMED' });
  await expect(bus.publish(paid('A', 3))).rejects.toMatchObject({ code: 'HISTORY_TRIMMED' });
  expect(await until('it is not ready', notReady)).toContain('another database');
});

it('fails the boot when a topic is archived and the module has no archive', async () => {
  await expect(startApp({ topics: { payments: ARCHIVED } })).rejects.toMatchObject({
    code: 'INVALID_CONFIG',
    message: expect.stringContaining('"archive"'),
  });
});

it('works on after its table has been partitioned as the manual says', async () => {
  const { bus, store, pool, cool } = await startArchived();
  await bus.publishAll(payments('A', 1, 3));
  await cool();
  const [, sql] = /## A billion rows[^]*?```sql\n([^]*?)```/.exec(
    readFileSync(join(projectRoot, 'docs/archive.md'), 'utf8'),
  )!;
  await pool.query(sql.replaceAll('1830297600000', String(Date.now())));
  await bus.publishAll(payments('A', 4, 5));
  await cool();
  expect(await store.load(Account, 'A')).toMatchObject({ version: 5, state: { pence: 15 } });
  expect((await pool.query('SELECT DISTINCT tableoid FROM streambus_events')).rowCount).toBe(2);
});
