import { expect, it } from '@jest/globals';
import { BusAdmin } from 'nestjs-streambus';
import { postgresArchive } from 'nestjs-streambus/postgres';
import { ARCHIVED, startArchived } from '../archive/fixtures/archived.js';
import { Account } from '../event-store/fixtures/account.js';
import { payments, sumTo } from '../projecting/fixtures/projections.js';
import { onCleanup } from '../support/cleanup.js';
import { startCluster } from '../support/cluster.js';
import { paid } from '../support/events.js';
import { group } from '../support/groups.js';
import { until } from '../support/until.js';

it('archives, reads through and restores on a Cluster', async () => {
  const cluster = await startCluster();
  const options = { redis: cluster.redis, topics: { payments: { ...ARCHIVED, partitions: 4 } } };
  const first = await startArchived(options);
  const accounts = 'ABCDEFGH'.split('');
  await first.bus.publishAll(accounts.flatMap((account) => payments(account, 1, 5)));
  await first.cool();
  await first.close();
  const client = cluster.connect();
  await client.ping();
  await Promise.all(client.nodes('master').map((node) => node.flushall()));

  const admin = BusAdmin.connect({
    redis: cluster.redis,
    namespace: first.namespace,
    archive: postgresArchive(first.pool),
  });
  onCleanup(() => admin.close());
  await admin.restore();
  let pence = 0;
  const providers = [group('billing', { from: 'start' }, (event) => (pence += event.pence))];
  const { bus, store } = await startArchived({
    ...options,
    namespace: first.namespace,
    database: first.database,
    providers,
  });
  expect(await bus.publishAll(accounts.map((account) => paid(account, 6)))).toMatchObject(
    accounts.map(() => ({ version: 6 })),
  );
  expect(await store.load(Account, 'H')).toMatchObject({ state: { pence: sumTo(6) } });
  await until('the group has all', () => pence === 8 * sumTo(6));
});
