import { expect, it } from '@jest/globals';
import { payments, totals } from '../projecting/fixtures/projections.js';
import { paid } from '../support/events.js';
import { until } from '../support/until.js';
import { findings, startArchived } from './fixtures/archived.js';

it('reports a Postgres that answers reads and refuses writes, until it takes one', async () => {
  const { bus, admin, pool } = await startArchived({ topics: {}, publishTimeout: '1s' });
  await bus.publish(paid('A'));
  await pool.query(`
    CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE read_only_sql_transaction; END $$;
    CREATE TRIGGER refuse BEFORE INSERT ON streambus_events EXECUTE FUNCTION refuse()`);
  await expect(bus.publish(paid('B'))).rejects.toMatchObject({ code: 'ARCHIVE_UNAVAILABLE' });
  const [finding] = await until('it is reported', async () => {
    const found = await findings(admin, 'archive');
    return found.length > 0 && found;
  });
  expect(finding).toMatchObject({ level: 'danger', cause: 'archive-down' });
  await pool.query('DROP TRIGGER refuse ON streambus_events');
  await until('it takes one', () => bus.publish(paid('B')));
  await until('all is well', async () => (await findings(admin, 'archive')).length === 0, 20_000);
});

it('finds nothing skipped in a projection that began with what a trim had left', async () => {
  const topics = { payments: { archive: false, retention: { maxLength: 5 } } };
  const first = await startArchived({ topics });
  await first.bus.publishAll(payments('A', 1, 300));
  await first.cool(100);
  const { namespace, database } = first;
  const { admin } = await startArchived({ namespace, database, topics, providers: [totals({ from: 'oldest' })] });
  await until('it has caught up', async () => (await admin.projections.statusOf('totals')).lag === 0);
  expect(await findings(admin, 'projections')).toEqual([]);
});
