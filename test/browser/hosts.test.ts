import { expect, it } from '@jest/globals';
import { startApp } from '../support/app.js';
import { act, button, openPage } from '../support/browser.js';
import { paid } from '../support/events.js';
import { until } from '../support/until.js';
import { startShop } from './fixtures/shop.js';
import { postgresProjectionStore } from 'nestjs-streambus/postgres';
import { latest } from '../projecting/fixtures/projections.js';
import { checkout, Placed } from '../sagas/fixtures/checkout.js';
import { startChild } from '../support/child.js';
import { startCluster } from '../support/cluster.js';
import { freshDatabase } from '../support/postgres.js';

it.each(['Express', 'Fastify'])('works in %s behind a guard', async (platform) => {
  const { bus, namespace } = await startApp();
  const host = startChild('test/dashboard/fixtures/host.ts', {
    args: [JSON.stringify({ platform, namespace, guarded: true })],
  });
  const { origin } = await host.waitFor('it listens', (message) => message.origin);
  await bus.publish(paid('A'));
  const page = await openPage(`${origin}/v/admin/bus#page=group&name=billing&tab=Dead+letters`, {
    extraHTTPHeaders: { user: 'alice' },
  });
  await act(page, 'Redrive all');
  await page.getByRole('link', { name: 'Recently completed' }).click();
  await page.getByText('A-1').waitFor();
  await page.setExtraHTTPHeaders({});
  await page.context().setExtraHTTPHeaders({ user: 'nobody' });
  await page.getByText('The server answered 403.').first().waitFor();
});

it('works with several pods and partitions on a Cluster', async () => {
  const cluster = await startCluster();
  const bus = { redis: cluster.redis, topics: { payments: { partitions: 6 } } };
  const first = await startShop({ bus });
  const second = await startShop({ bus, namespace: first.namespace });
  const receipts = await first.bus.publishAll(Array.from({ length: 30 }, (_, n) => paid(`K${n}`)));
  await first.untilDead(30);
  for (const pod of [first, second]) pod.repair();
  const page = await openPage(`${first.billing}&tab=Consumers`);
  await until(
    'both pods are in every partition',
    async () => (await page.getByRole('cell', { name: 'live' }).count()) === 12,
  );
  await page.getByRole('link', { name: 'Dead letters', exact: true }).click();
  expect(await act(page, 'Redrive all')).toBe('Run 30 dead letters again in billing?');
  await until('all are billed', () => first.billed.length + second.billed.length === 30);
  await page.goto(`${first.url}#page=trace&key=${receipts[7]!.id}`);
  await page.locator('[aria-current=true]').getByText('done').first().waitFor();
});

it.each(['Postgres', 'memory'])('repairs, rebuilds and rolls back a projection in %s', async (where) => {
  const store = where === 'memory' ? 'memory' : postgresProjectionStore((await freshDatabase()).pool);
  let bonus = 0;
  const providers = [latest({ store, perKey: true }, ({ pence }) => pence + bonus)];
  const { bus, admin, url } = await startShop({ providers });
  await bus.publishAll([paid('A', 7), paid('B', 7)]);
  await until('it has caught up', async () => (await admin.projections.get('latest', 'B')) === 7);
  bonus = 100;
  const page = await openPage(`${url}#page=projections`);
  await page.getByLabel('Key to repair').fill('A');
  await page.keyboard.press('Enter');
  await page.getByRole('figure', { name: 'A after the repair' }).getByText('107').waitFor();
  await act(page, 'Repair');
  await page.getByText('1 document changed').waitFor();
  expect([await admin.projections.get('latest', 'A'), await admin.projections.get('latest', 'B')]).toEqual([107, 7]);
  await act(page, 'Rebuild');
  await act(page, 'Roll back to generation 1');
  await button(page, 'Roll forward to generation 2').waitFor();
  expect(await admin.projections.get('latest', 'B')).toBe(7);
});

it("shows a saga's open instances, with their deadlines and steps", async () => {
  const { bus, url } = await startShop({ providers: [checkout()] });
  await bus.publish(new Placed('order 1'));
  const page = await openPage(`${url}#page=sagas`);
  await page
    .getByRole('row', { name: /order 1.*shipped in (29|30)m/ })
    .getByRole('link')
    .click();
  await page.getByRole('row', { name: /placed placed charge-requested/ }).waitFor();
});
