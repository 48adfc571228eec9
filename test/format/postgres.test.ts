import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from '@jest/globals';
import { BusAdmin, Projections } from 'nestjs-streambus';
import { postgresOutbox } from 'nestjs-streambus/postgres';
import { Projectors } from '../../libs/streambus/src/nest/projecting/projectors.js';
import { connect, startApp } from '../support/app.js';
import { projectRoot } from '../support/child.js';
import { expectNothingLeft, figuresOf } from '../support/groups.js';
import { freshDatabase } from '../support/postgres.js';
import { startRedis } from '../support/redis.js';
import { until } from '../support/until.js';
import { inPostgres, ledgered, NAMESPACE, POSTGRES_FIXTURE, topics } from './domain.js';
import { restore } from './image.js';
import { restoreTables } from './tables.js';

it("opens format 1's Postgres tables, a removed projection and entries released by XNACK", async () => {
  const fixture = JSON.parse(readFileSync(join(projectRoot, POSTGRES_FIXTURE), 'utf8'));
  const { url } = await startRedis({ flavour: '8.8' });
  const redis = connect(url);
  const { pool } = await freshDatabase();
  await restore(redis, fixture.redis);
  await restoreTables(pool, fixture.postgres);
  const pending: any = await redis.xpending(`${NAMESPACE}:payments`, 'billing', '-', '+', 10);
  expect(pending.map(([, owner]) => owner)).toContain('');

  const billed: string[] = [];
  const { get, logs } = await startApp({
    redis: url,
    namespace: NAMESPACE,
    topics,
    outbox: postgresOutbox(pool),
    providers: [
      ledgered(pool, ({ id }, { attempt }) => void billed.push(`${id}, attempt ${attempt}`)),
      inPostgres('totals', pool),
      inPostgres('removed', pool),
    ],
  });
  await until('all is billed', () => billed.length === 4);
  await expectNothingLeft(NAMESPACE, 'billing', { redis });
  for (const account of ['released', 'relayed']) {
    expect(billed.filter((run) => run.startsWith(account))).toEqual([1, 2].map((n) => `${account} ${n}, attempt 1`));
  }
  expect(await figuresOf(get(BusAdmin), 'billing')).toMatchObject({ succeeded: 6, duplicates: 1, lost: 0 });

  await get(Projectors).caughtUp(30_000);
  for (const name of ['totals', 'removed']) {
    const { items } = await get(Projections).view(name).list();
    expect(items).toEqual(['done', 'relayed', 'released'].map((id) => ({ id, value: 2 })));
  }
  const generations = await pool.query('SELECT projection, generation FROM streambus_generations ORDER BY 1, 2');
  expect(generations.rows.map(Object.values)).toEqual([
    ['removed', 2],
    ['totals', 1],
    ['totals', 2],
  ]);
  expect(await redis.keys('*:removed')).toEqual([]);
  expect((await pool.query('SELECT error FROM streambus_outbox')).rows).toEqual([
    { error: expect.stringContaining('DUPLICATE_CONFLICT') },
  ]);
  expect(logs.filter(({ level }) => level >= 50)).toEqual([]);
});
