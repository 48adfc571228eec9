import { expect, it } from '@jest/globals';
import { processesKey } from '../../libs/streambus/src/redis/namespace/keys.js';
import { payments, totals } from '../projecting/fixtures/projections.js';
import { connect } from '../support/app.js';
import { paid } from '../support/events.js';
import { freshDatabase } from '../support/postgres.js';
import { startProxy } from '../support/proxy.js';
import { until } from '../support/until.js';
import { findings, startArchived } from './fixtures/archived.js';
import { startBackedUp } from './fixtures/backups.js';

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
  await until('all is well', async () => (await findings(admin, 'archive')).length === 0, { timeoutMs: 20_000 });
});

it('reports no outage that only an old backup of Redis remembers', async () => {
  const [{ redis, backUp, goBack }, link] = [await startBackedUp(), await startProxy(await freshDatabase())];
  const { bus, admin, namespace } = await startArchived({ redis, database: link.url, topics: {} });
  const client = connect(redis);
  const isNoted = () => client.exists(`${namespace}::archive-outage`);
  const lease = async () => (await client.hvals(processesKey(namespace))).join();
  await bus.publish(paid('A'));
  link.cut();
  await until('the outage is noted', isNoted);
  await backUp();
  const before = await lease();
  link.restore();
  await until('it is over', async () => !(await isNoted()) && (await lease()) !== before);
  await goBack();
  await until('all is well', async () => !(await isNoted()) && (await findings(admin, 'archive')).length === 0);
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
