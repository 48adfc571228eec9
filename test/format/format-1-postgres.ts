import { expect } from '@jest/globals';
import { BusAdmin, Projections } from 'nestjs-streambus';
import { postgresOutbox } from 'nestjs-streambus/postgres';
import { Projectors } from '../../libs/streambus/src/nest/projecting/projectors.js';
import { connect, startApp } from '../support/app.js';
import { expectNothingLeft, figuresOf } from '../support/groups.js';
import { freshDatabase } from '../support/postgres.js';
import { startRedis } from '../support/redis.js';
import { until } from '../support/until.js';
import { inPostgres, ledgered, NAMESPACE, topics } from './domain.js';
import { readFixture } from './fixture.js';
import { restore } from './image.js';
import { restoreTables } from './tables.js';

/** Loads format-1-postgres.json into a database and a Redis of the test's own. That is 8.8, for XNACK. */
export async function restoreFormat1Postgres() {
  // As if it were two minutes old, since a previous generation is dropped after a while.
  const { lastId } = readFixture('format-1-postgres.json').redis[`${NAMESPACE}:payments`].value;
  const fixture = readFixture('format-1-postgres.json', Number.parseInt(lastId) - Date.now() + 120_000);
  const { url } = await startRedis({ flavour: '8.8' });
  const redis = connect(url);
  const { pool, url: databaseUrl } = await freshDatabase();
  await restore(redis, fixture.redis);
  await restoreTables(pool, fixture.postgres);
  const pending: any = await redis.xpending(`${NAMESPACE}:payments`, 'billing', '-', '+', 10);
  expect(pending.map(([, owner]) => owner)).toContain('');
  const options = { redis: url, namespace: NAMESPACE, topics, outbox: postgresOutbox(pool) };
  return { url, redis, databaseUrl, pool, options };
}

/** Boots today's library on the image, lets it finish the work there, and checks the outcome. */
export async function finishFormat1Postgres({
  redis,
  pool,
  options,
}: Awaited<ReturnType<typeof restoreFormat1Postgres>>) {
  const billed: string[] = [];
  const { get, logs } = await startApp({
    ...options,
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
}
