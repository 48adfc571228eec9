import { randomBytes } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from '@jest/globals';
import { EventStore, EventType } from 'nestjs-streambus';
import { postgresArchive, postgresSchema } from 'nestjs-streambus/postgres';
import pg from 'pg';
import { BRISK, connect, startApp } from '../support/app.js';
import { onCleanup } from '../support/cleanup.js';
import { paid } from '../support/events.js';
import { Account } from '../event-store/fixtures/account.js';
import { freshDatabase } from '../support/postgres.js';
import { until } from '../support/until.js';
import { projectRoot } from '../support/child.js';

function sqlUnder(heading: string): string {
  const page = readFileSync(join(projectRoot, 'docs/archive.md'), 'utf8');
  return /```sql\n([^]*?)```/.exec(page.slice(page.indexOf(`## ${heading}`)))![1]!;
}

it('keeps grants and views when the archive is partitioned under a running pod', async () => {
  const { pool, url } = await freshDatabase();
  const role = `app_${randomBytes(6).toString('hex')}`;
  await pool.query(`${postgresSchema('archive')} CREATE ROLE ${role};
    GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public TO ${role};
    CREATE VIEW report WITH (security_barrier) AS SELECT * FROM streambus_events`);
  const own = new pg.Pool({ connectionString: url, options: `-c role=${role}` });
  onCleanup(async () => {
    await own.end();
    await pool.query(`DROP OWNED BY ${role}; DROP ROLE ${role}`);
  });
  const { bus, get, namespace } = await startApp({
    timing: BRISK,
    archive: postgresArchive(own, { createTables: false }),
    topics: { payments: { archive: true, retention: { maxLength: 1 } } },
  });
  const { id } = await bus.publish(paid('A', 1));
  const bound = Number.parseInt(id) + 1;
  await pool.query(sqlUnder('A billion rows').replaceAll('1830297600000', String(bound)));

  await bus.publishAll([paid('A', 2), paid('B', 1)]);
  expect(await bus.publish(paid('A', 1))).toMatchObject({ id, duplicate: true });
  await until('Redis is trimmed', async () => (await connect().xlen(`${namespace}:payments`)) === 1);
  expect(await get(EventStore).load(Account, 'A')).toMatchObject({ version: 2 });
  expect((await pool.query('SELECT DISTINCT tableoid FROM streambus_events')).rowCount).toBe(2);
  expect((await pool.query('TABLE report')).rowCount).toBe(3);
  const { rows } = await pool.query("SELECT reloptions FROM pg_class WHERE relname = 'report'");
  expect(rows).toEqual([{ reloptions: ['security_barrier=true'] }]);
});

it('sums payloads that jsonb cannot hold', async () => {
  @EventType('noted', { topic: 'wallets', key: 'wallet' })
  class Noted {
    wallet = 'w';
    pence = 5;
    constructor(readonly note: string) {}
  }
  const { pool } = await freshDatabase();
  const { bus, namespace } = await startApp({ archive: postgresArchive(pool), topics: { wallets: { archive: true } } });
  await bus.publishAll(['a\0b', '\\u0000', '\\\0', '🙂'].map((note) => new Noted(note)));
  const sql = sqlUnder('Querying it').replace("'bank'", `'${namespace}'`).replace('2026-01-01', 'infinity');
  expect((await pool.query(sql)).rows).toEqual([{ key: 'w', sum: '20' }]);
});
