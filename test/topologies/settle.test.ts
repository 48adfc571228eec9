import { expect, it } from '@jest/globals';
import { Projections } from 'nestjs-streambus';
import { settle, throwawayNamespace } from 'nestjs-streambus/testing';
import { startApp } from '../support/app.js';
import { startCluster } from '../support/cluster.js';
import { paid } from '../support/events.js';
import { group } from '../support/groups.js';
import { ask } from '../support/replication.js';
import { Totals } from '../testing/fixtures/totals.js';

it('settles and drops on a Cluster', async () => {
  const { redis, nodes } = await startCluster();
  const throwaway = throwawayNamespace(redis);
  const { app, bus, get, close } = await startApp({
    redis,
    namespace: throwaway.namespace,
    topics: { payments: { partitions: 4 } },
    providers: [Totals, group('billing', {}, () => {})],
  });
  for (const account of 'ABCDEF') await bus.schedule(paid(account), { at: '2999-01-01T00:00:00Z' });
  await settle(app, { timeout: '15s', skipDelays: true });
  expect((await get(Projections).view('totals').list()).items).toHaveLength(6);
  await close();
  await throwaway.drop();
  expect(await Promise.all(nodes.map((node) => ask(node, 'dbsize')))).toEqual([0, 0, 0]);
});
