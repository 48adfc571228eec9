import { expect, it } from '@jest/globals';
import { EventType, Personal, Projections } from 'nestjs-streambus';
import { payments, startProjecting, totals } from '../projecting/fixtures/projections.js';
import { connect, startApp } from '../support/app.js';
import { act, button, openPage, said, shoot } from '../support/browser.js';
import { HOSTILE, HOSTILE_SHOWN } from '../support/cli.js';
import { call, mountDashboard } from '../support/dashboard.js';
import { paid } from '../support/events.js';
import { latch } from '../support/groups.js';
import { until } from '../support/until.js';
import { startShop } from './fixtures/shop.js';

it('says that a skip of trimmed history leaves all of it out, and shows the projection as incomplete', async () => {
  const first = await startProjecting([totals()]);
  await first.caughtUp().then(first.close);
  const { bus, namespace } = await startApp({ namespace: first.namespace });
  await bus.publishAll(payments('A', 1, 40));
  await connect().xtrim(`${namespace}:payments`, 'MAXLEN', 15);
  const { origin } = await mountDashboard({ unprotected: true }, { namespace, providers: [totals()] });
  const page = await openPage(`${origin}/streambus/#page=projections`);
  const question = await act(page, 'Skip trimmed history', () =>
    connect().xtrim(`${namespace}:payments`, 'MAXLEN', 10),
  );
  expect(question).toMatch(/all 25 events that payments no longer has.*for good/);
  await said(page, 'would now leave out 30. Nothing was done.');
  await page.getByText('It lacks all 30 events').waitFor();
  await shoot(page, 'projection');
  await act(page, 'Skip trimmed history');
  await page.getByText('was made to skip history that has been trimmed').waitFor();
});

it('refuses a rollback once it would lead to another generation', async () => {
  const { bus, admin, url } = await startShop();
  await bus.publish(paid('A'));
  await admin.projections.rebuild('totals');
  const page = await openPage(`${url}#page=projections`);
  await act(page, 'Roll back to generation 1', async () => {
    await admin.projections.rebuild('totals');
    await admin.projections.rollback('totals');
  });
  await said(page, 'Generation 1 is no longer the one');
  expect((await admin.projections.statusOf('totals')).generation).toBe(2);
  expect(await button(page, 'Preview repair').count()).toBe(0);
});

it('opens exactly the letters of an error, says what follows, and records who skipped them and why', async () => {
  const dashboard = { unprotected: true, userOf: (request) => request.headers.cookie && HOSTILE };
  const { bus, admin, url, billing, untilDead } = await startShop({ dashboard });
  const long = `Charge ${crypto.randomUUID()} of ${crypto.randomUUID()} met a timeout`;
  const [first] = await bus.publishAll([
    paid('A', 1, 'timeout'),
    paid('A', 2),
    paid('B', 1, 'timeout again'),
    paid(crypto.randomUUID(), 1, long),
  ]);
  await untilDead(3);
  const page = await openPage(billing, { extraHTTPHeaders: { cookie: 'user=1' } });
  const cell = page.locator('.cause', { hasText: long });
  expect(await cell.evaluate((box) => box.scrollHeight <= box.clientHeight)).toBe(true);
  await page.getByRole('link', { name: 'Errors' }).click();
  await page.getByRole('link', { name: 'timeout', exact: true }).click();
  await page.getByText('1 dead letter', { exact: true }).waitFor();

  await button(page, 'Skip matching').click();
  await page.getByRole('dialog').waitFor();
  await page.goBack();
  await page.getByRole('dialog').waitFor({ state: 'detached' });
  await page.goForward();
  const question = await act(page, 'Skip matching', async () => {
    await page.getByLabel('Reason').fill('Refunded by hand: 5 €');
    await shoot(page, 'dialog');
    await button(page, 'Go back').focus();
  });
  expect(question).toContain('The 1 event held behind will then run.');
  await said(page, 'Skipped 1 dead letter.');
  expect((await admin.auditLog()).items).toMatchObject([
    { user: HOSTILE, via: 'dashboard', reason: 'Refunded by hand: 5 €', count: 1, events: [`payments/${first!.id}`] },
  ]);

  await admin.pause('billing');
  await page.goto(`${url}#page=trace&key=A-1`);
  await page.getByRole('link', { name: 'By whom' }).click();
  await page.getByText('Refunded by hand').waitFor();
  await page.getByText(HOSTILE_SHOWN).waitFor();
  expect([await page.getByRole('row').count(), await page.locator('img').count()]).toEqual([2, 0]);
  await page.getByRole('link', { name: 'Audit log' }).click();
  await page.getByRole('row', { name: /unnamed by api pause/ }).waitFor();
  await shoot(page, 'audit');
});

it('makes a preview only when asked, each time anew, and can stop waiting for one', async () => {
  const hold = latch();
  let isHeld = false;
  const { app, bus, admin, url } = await startShop({
    providers: [totals({ perKey: true }, () => isHeld && hold.opened)],
  });
  const view = app.get(Projections).view('totals');
  await view.get('A', { after: await bus.publish(paid('A')) });
  const page = await openPage(`${url}#page=projections`);
  await page.getByLabel('Key to repair').fill('A');
  await page.getByLabel('From').fill('2026-01-31T09:00Z');
  await button(page, 'Preview repair').click();
  await page.getByText('From 1 event of key A').waitFor();
  await view.get('A', { after: await bus.publish(paid('A', 2)) });
  await button(page, 'Preview repair').click();
  await page.getByText('From 2 events of key A').waitFor();

  await page.reload();
  expect(await page.getByLabel('From').inputValue()).toBe('2026-01-31T09:00Z');
  expect((await call(url, 'GET repairPlan', { name: 'totals', key: 'A' })).status).toBe(405);
  expect([(await admin.projections.statusOf('totals')).jobs, (await admin.auditLog()).items]).toEqual([[], []]);

  isHeld = true;
  await button(page, 'Preview repair').click();
  await button(page, 'Stop waiting').click();
  await button(page, 'Preview repair').click();
  await page.getByText(/has not made the preview in 10 s/).waitFor();
  hold.open();
}, 90_000);

it('does not call a token wrong before the server has answered', async () => {
  const token = 'a-token-for-these-tests';
  const page = await openPage((await startShop({ dashboard: { token } })).url);
  await page.getByLabel('Token').fill(token);
  const [asked, answer] = [latch(), latch()];
  await page.route('**/api/status*', async (route) => {
    if (route.request().headers()['x-streambus-token'] === token) {
      asked.open();
      await answer.opened;
    }
    await route.continue();
  });
  await page.keyboard.press('Enter');
  await asked.opened;
  expect(await page.getByRole('alert').count()).toBe(0);
  answer.open();
  await page.getByRole('heading', { name: 'Overview' }).waitFor();
});

it('tells an erased field from a null', async () => {
  @EventType('joined', { topic: 'members', key: 'id', subject: 'id' })
  class Joined {
    id = 'ann';
    note = null;
    @Personal() street = 'High Street';
  }
  const dashboard = { unprotected: true, showPersonalData: true };
  const { bus, admin, url } = await startShop({ dashboard, bus: { personalData: { keys: 'redis' } } });
  await bus.publish(new Joined());
  await admin.erase('ann');
  const page = await openPage(`${url}#page=trace&topic=members&key=ann`);
  await page.getByText('Details').click();
  const listing = page.getByRole('figure', { name: 'Erased, and so null' }).locator('pre');
  await until('it is listed', async () => (await listing.textContent()) === 'street');
});
