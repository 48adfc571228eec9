import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from '@jest/globals';
import { Account } from '../event-store/fixtures/account.js';
import { payments } from '../projecting/fixtures/projections.js';
import { connect, startApp } from '../support/app.js';
import { projectRoot } from '../support/child.js';
import { paid } from '../support/events.js';
import { ARCHIVED, startArchived } from './fixtures/archived.js';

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

it('refuses another database than the one that has the archive', async () => {
  const first = await startArchived();
  await first.bus.publishAll(payments('A', 1, 2));
  await first.close();
  await expect(startArchived({ namespace: first.namespace })).rejects.toMatchObject({
    code: 'INVALID_CONFIG',
    message: expect.stringContaining('Connect the right database'),
  });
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
  const now = Date.now();
  await pool.query(sql.replaceAll('1830297600000', `${now}`).replace('1861920000000', `${now + 3_600_000}`));
  await bus.publishAll(payments('A', 4, 5));
  await cool();
  expect(await store.load(Account, 'A')).toMatchObject({ version: 5, state: { pence: 15 } });
  expect((await pool.query('SELECT DISTINCT tableoid FROM streambus_events')).rowCount).toBe(2);
});
