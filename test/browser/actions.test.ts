import { describe, expect, it } from '@jest/globals';
import { totals } from '../projecting/fixtures/projections.js';
import { act, button, openPage, said, WIDTHS } from '../support/browser.js';
import { Clicked, paid } from '../support/events.js';
import { figuresOf, group } from '../support/groups.js';
import { until } from '../support/until.js';
import { startShop } from './fixtures/shop.js';

describe.each(WIDTHS)('on %s', (_, device) => {
  it('acts only on the dead letters that it has shown, under the filter in force', async () => {
    const { bus, admin, billing, untilDead } = await startShop();
    await bus.publishAll([paid('A', 1, 'VAT'), paid('B', 1, 'VAT'), paid('C', 1, 'declined')]);
    await untilDead(3);
    const page = await openPage(`${billing}&error=VAT`, device);
    await button(page, 'Skip matching').waitFor();
    await page.getByLabel('Error contains').fill('declined');
    await button(page, 'Skip matching').waitFor({ state: 'detached' });
    await page.getByLabel('Error contains').fill('VAT');

    const question = await act(page, 'Skip matching', () => admin.skip('billing', { key: 'A' }));
    expect(question).toContain('2 dead letters with "VAT" in the error');
    await said(page, 'now comes to 1. Nothing was done.');
    await untilDead(2);

    await page.getByText('1 dead letter', { exact: true }).waitFor();
    await act(page, 'Skip matching', async () => {
      await bus.publish(paid('Unseen', 1, 'VAT'));
      await untilDead(3);
    });
    await said(page, 'Skipped 1 dead letter.');
    expect((await admin.deadLetters('billing')).map(({ key }) => key)).toEqual(['C', 'Unseen']);
    await page.getByText('Unseen-1').waitFor();

    await act(page, 'Skip', async () => {
      await admin.redrive('billing', { key: 'Unseen' });
      await until('it has died again', async () => (await figuresOf(admin, 'billing')).deadTotal === 5);
    });
    await said(page, 'Nothing was done.');
    await untilDead(2);
  });

  it('acts once for a double click, and once for a reply that was lost', async () => {
    const { bus, billing, billed, untilDead, repair } = await startShop();
    await bus.publishAll(['A', 'B', 'C'].map((key) => paid(key)));
    await untilDead(3);
    repair();
    const page = await openPage(billing, device);
    const posts: string[] = [];
    await page.route('**/api/redrive*', async (route) => {
      const response = await route.fetch();
      await (posts.push(route.request().headers()['x-streambus-request']!) === 1
        ? route.abort()
        : route.fulfill({ response }));
    });
    const inDialog = button(page.getByRole('dialog'), 'Redrive');
    await button(page, 'Redrive').first().click();
    // Where the second half of a double click would land, if the dialog's button had come under the pointer.
    const hit = await inDialog.evaluate((element) => {
      const { x, y } = element.getBoundingClientRect();
      return {
        settling: document.documentElement.matches('.settling'),
        hit: document.elementFromPoint(x + 9, y + 9) === element,
      };
    });
    expect(hit.hit).toBe(!hit.settling);
    await inDialog.dblclick();
    await said(page, 'Redrove 1 dead letter.');
    await until('it is billed', () => billed.length > 0);
    await untilDead(2);
    expect(posts).toEqual([expect.any(String), posts[0]]);
    expect(await page.getByRole('dialog').count()).toBe(0);
  });

  it('keeps the event of an open dialog when the projection stalls on the next, and lists what was skipped', async () => {
    const failing = totals({}, ({ extra }) => {
      if (extra) throw new Error('No such currency');
    });
    const { bus, admin, url } = await startShop({ providers: [failing] });
    const [first, second] = await bus.publishAll([paid('A', 1, true), paid('B', 1, true)]);
    const page = await openPage(`${url}#page=projections`, device);
    const question = await act(page, 'Skip event', async () => {
      await admin.projections.skip('totals', first!.id);
      await page.getByText('B-1').waitFor();
    });
    expect(question).toBe('Skip paid A-1 of key A? totals will lack it until a rebuild.');
    await said(page, 'is not the next event');
    expect((await admin.projections.statusOf('totals')).error!.event).toBe(`payments/${second!.id}`);

    await act(page, 'Skip event');
    await said(page, 'Skipped paid B-1 of key B.');
    await page.getByText('Skipped, and not applied since').waitFor();
    await until('both are listed', async () =>
      (await page.locator('.event').allTextContents()).join().match(/A-1.*B-1/),
    );
    expect(await page.getByText('0 of 0').count()).toBe(0);
  });

  it('names the generation of a rollback, and offers none without one', async () => {
    const { bus, admin, url } = await startShop();
    await bus.publish(paid('A'));
    const page = await openPage(`${url}#page=projections`, device);
    await page.getByText('generation 1').waitFor();
    expect(await page.getByRole('button', { name: 'Roll' }).count()).toBe(0);
    await act(page, 'Rebuild');
    await act(page, 'Roll back to generation 1', () => admin.projections.rollback('totals'));
    await said(page, 'Readers of totals now see generation 1. Nothing was done.');
    await act(page, 'Roll forward to generation 2');
    await button(page, 'Roll back to generation 1').waitFor();
  });

  it('pauses, resumes, closes a breaker, and cancels a retry, a schedule and a recurring event', async () => {
    const mail = group(
      'mail',
      { breaker: { failures: 2, probeEvery: '1h' }, retry: { delay: '1h', maxDelay: '1h' } },
      () => {
        throw new Error('Mail is down');
      },
    );
    const { bus, admin, url } = await startShop({ providers: [mail] });
    await bus.publish(paid('A'));
    await until('it has failed', async () => (await figuresOf(admin, 'mail')).failed === 1);
    await bus.publish(paid('B'));
    await bus.schedule(paid('Later'), { delay: '1h' });
    await bus.repeat('nightly', new Clicked('/'), { cron: '0 2 * * *' });
    const page = await openPage(`${url}#page=group&name=mail&tab=Retrying`, device);
    await page.getByText('has its breaker open: Mail is down').waitFor();
    await act(page, 'Cancel event');
    await said(page, 'Cancelled paid A-1 of key A.');
    await act(page, 'Close breaker');
    await said(page, 'Closed the breaker of mail.');
    await act(page, 'Pause');
    await page.getByText('Group "mail" is paused').waitFor();
    await act(page, 'Resume');
    await page.getByRole('link', { name: 'Skipped' }).click();
    await page.getByRole('row', { name: /A-1.*cancelled/ }).waitFor();

    await page.getByRole('link', { name: 'Scheduled' }).click();
    expect(await act(page, 'Cancel event')).toContain('paid Later-1 of key Later');
    await page.getByRole('link', { name: 'Recurring (1)' }).click();
    await act(page, 'Stop');
    await said(page, 'Stopped nightly.');
    expect([await admin.recurring(), (await admin.scheduled()).items]).toEqual([[], []]);
    expect(await figuresOf(admin, 'mail')).toMatchObject({ paused: false, flow: null, cancelled: 1 });
  });
});
