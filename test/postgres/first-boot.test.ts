// "Now" is a reader's first boot, whatever becomes of Postgres.
import { expect, it } from '@jest/globals';
import { postgresProjectionStore } from 'nestjs-streambus/postgres';
import pg from 'pg';
import { startArchived } from '../archive/fixtures/archived.js';
import { startProjecting, totals } from '../projecting/fixtures/projections.js';
import { startApp } from '../support/app.js';
import { onCleanup } from '../support/cleanup.js';
import { paid } from '../support/events.js';
import { group } from '../support/groups.js';
import { freshDatabase } from '../support/postgres.js';
import { startProxy } from '../support/proxy.js';
import { until } from '../support/until.js';

it('gives a group the events from its boot on, though it could not reach the archive then', async () => {
  const { bus, namespace, database } = await startArchived({ topics: {} });
  await bus.publish(paid('A', 1));
  const [proxy, ran] = [await startProxy(database), [] as number[]];
  proxy.cut();
  const providers = [group('billing', { from: 'now' }, ({ pence }) => ran.push(pence))];
  const late = await startArchived({ namespace, database: proxy.url, topics: {}, providers });
  await bus.publish(paid('A', 2));
  proxy.restore();
  await until('it is ready', () => late.notReady() === undefined);
  await bus.publish(paid('A', 3));
  expect(await until('the last has run', () => ran.includes(3) && ran)).toEqual([2, 3]);
});

it('gives a projection the events from its boot on, though it could not reach its store then', async () => {
  const { bus, namespace } = await startApp();
  await bus.publish(paid('A', 1));
  const proxy = await startProxy((await freshDatabase()).url);
  const pool = new pg.Pool({ connectionString: proxy.url }).on('error', () => {});
  onCleanup(() => pool.end());
  proxy.cut();
  const { read } = await startProjecting([totals({ from: 'now', store: postgresProjectionStore(pool) })], {
    namespace,
  });
  const after = await bus.publish(paid('A', 2));
  proxy.restore();
  expect(await read('totals', { after, timeout: '30s' })).toEqual({ A: 2 });
});

it('gives them to it again when its store has gone back to before that boot', async () => {
  const [{ bus, namespace }, { pool }] = await Promise.all([startApp(), freshDatabase()]);
  const deploy = () => startProjecting([totals({ from: 'now', store: postgresProjectionStore(pool) })], { namespace });
  await bus.publish(paid('A', 1));
  const first = await deploy();
  await first.read('totals', { after: await bus.publish(paid('A', 2)) });
  await first.close();
  await pool.query('DROP SCHEMA public CASCADE; CREATE SCHEMA public');
  const { read } = await deploy();
  expect(await read('totals', { after: await bus.publish(paid('A', 3)) })).toEqual({ A: 5 });
});
