import { describe, expect, it } from '@jest/globals';
import { Projections } from 'nestjs-streambus';
import { payments, rawFields, sumTo, totals } from '../projecting/fixtures/projections.js';
import { connect, startApp } from '../support/app.js';
import { act, button, openPage, said, WIDTHS } from '../support/browser.js';
import { mountDashboard } from '../support/dashboard.js';
import { paid } from '../support/events.js';
import { aborted, figuresOf, group } from '../support/groups.js';
import { startProxy } from '../support/proxy.js';
import { redisUrl } from '../support/redis.js';
import { until } from '../support/until.js';
import { startShop } from './fixtures/shop.js';

describe.each(WIDTHS)('on %s', (_, device) => {
  it('dims what is not current, with its age in view, when Redis hangs', async () => {
    const proxy = await startProxy(redisUrl());
    const { bus, url, untilDead } = await startShop({ bus: { redis: proxy.url } });
    await bus.publish(paid('A'));
    await untilDead(1);
    const page = await openPage(url, { ...device, viewport: { ...device.viewport!, height: 400 } });
    await page.getByRole('cell', { name: 'live' }).last().scrollIntoViewIfNeeded();
    proxy.swallow();
    const notice = page.getByText(/Not current: read \d+s ago/);
    await notice.waitFor();
    const { y } = (await notice.boundingBox())!;
    expect([y >= 0 && y < 100, (await page.evaluate('scrollY')) !== 0]).toEqual([true, true]);
    expect(await page.getByText('live', { exact: true }).count()).toBe(0);
    expect(await page.locator('.tiles').evaluate((tiles) => getComputedStyle(tiles).opacity)).toBe('0.5');
    const opacityOf = (css: string) =>
      page
        .locator(css)
        .first()
        .evaluate((part) => getComputedStyle(part).opacity);
    expect([await opacityOf('aside nav a'), await opacityOf('.finding')]).toEqual(['0.5', '0.5']);
    proxy.cut();
    proxy.restore();
    await notice.waitFor({ state: 'detached' });
  });

  it('does not call an event cancelled whose handler has returned', async () => {
    const slow = group('slow', {}, (_event, ctx) => aborted(ctx).catch(() => {}));
    const { bus, admin, url } = await startShop({ providers: [slow] });
    await bus.publish(paid('A'));
    const page = await openPage(`${url}#page=group&name=slow&tab=Pending`, device);
    expect(await act(page, 'Cancel event')).toContain('one that returns all the same has succeeded');
    await said(page, /counts as done|Told slow to stop paid A-1/);
    await until('it has succeeded', async () => (await figuresOf(admin, 'slow')).succeeded === 1);
  });

  it('says what a replay is, and refuses a range that cannot be meant', async () => {
    const { bus, namespace } = await startApp();
    const receipts = await bus.publishAll(payments('A', 1, 30));
    const providers = [totals({ from: 'now', commutative: true })];
    const { app, origin } = await mountDashboard({ unprotected: true }, { namespace, providers });
    const page = await openPage(`${origin}/streambus/#page=projections`, device);
    await page.getByRole('img', { name: ': 0% of its time span applied' }).waitFor();
    for (const [from, to, refusal] of [
      ['2026-01-31T09:00', '', 'has no time zone'],
      ['2099-01-01T00:00Z', '', 'That range has no events'],
      ['20261226', '', 'so 20261226 is 1970-01-01'],
      ['1766692800', '', 'so 1766692800 is 1970-01-21'],
      ['2026-02-01T00:00Z', '2026-01-01T00:00Z', 'begins at 2026-02-01T00:00Z, after its end at 2026-01-01T00:00Z'],
    ]) {
      await page.getByLabel('From').fill(from!);
      await page.getByLabel('To', { exact: true }).fill(to!);
      await page.keyboard.press('Enter');
      await said(page, refusal!);
    }
    await page.getByLabel('From').fill(receipts[0]!.id);
    await page.getByLabel('To', { exact: true }).clear();
    await act(page, 'Dry run');
    await said(page, 'Queued the dry run');
    await page.getByRole('row', { name: /dry run.*from 20.*to the end.*30 read, 30 to apply/ }).waitFor();

    await page.getByLabel('Events a second').fill('1');
    await act(page, 'Replay');
    const running = page.getByRole('row', { name: /running/ });
    expect(await running.textContent()).not.toMatch(/ of \d|left/);
    await act(page, 'Replay');
    await said(page, 'A replay of totals is under way.');
    await act(page, 'Cancel job');
    await running.waitFor({ state: 'detached' });
    await page.getByLabel('Events a second').clear();
    await act(page, 'Replay');
    await page.getByRole('img', { name: '100% of its time span applied, in 1 range' }).waitFor();
    expect(await app.get(Projections).view('totals').get('A')).toBe(sumTo(30));
  });

  it('offers the rebuild that a failed one advises', async () => {
    const { bus, app, namespace, url } = await startShop();
    const receipts = await bus.publishAll(payments('A', 1, 3));
    await until('it has caught up', async () => (await app.get(Projections).view('totals').get('A')) === 6);
    await connect().xdel(`${namespace}:payments`, receipts[1]!.id);
    const page = await openPage(`${url}#page=projections`, device);
    await act(page, 'Rebuild');
    await act(page, 'Rebuild from oldest');
    await until('it is rebuilt', async () => (await app.get(Projections).view('totals').get('A')) === 4);
  });

  it('steps back from an emptied last page, and names dead letters that hold nothing, with their age', async () => {
    const { bus, admin, namespace, url, billing, untilDead } = await startShop({ billing: { onDead: 'continue' } });
    const old = [...rawFields(paid('Old')), 'meta', '{"businessId":"Old-1"}'];
    await connect().xadd(`${namespace}:payments`, `${Date.now() - 600_000}-0`, ...old);
    await bus.publishAll(Array.from({ length: 26 }, (_, n) => paid(`K${n}`)));
    await untilDead(27);
    const page = await openPage(billing, device);
    await page.getByText('Old-1').waitFor();
    await button(page, 'Next').focus();
    await page.keyboard.press('Enter');
    await page.getByText('K25-1').waitFor();
    expect(await page.evaluate('document.activeElement.textContent')).toBe('Next');
    for (const [place, key] of ['K24', 'K25'].entries()) {
      await page.getByLabel(`Select paid ${key}-1`).focus();
      await page.keyboard.press('Space');
      await page.getByText(`${place + 1} selected`).waitFor();
    }
    expect(await act(page, 'Skip selected')).toContain('(paid K24-1 of key K24, paid K25-1 of key K25)');
    await page.getByText('Old-1').waitFor();

    await admin.pause('billing');
    await bus.publish(paid('New'));
    await page.goto(url);
    await page
      .getByRole('link', { name: /has 25 dead letters, the first with: Card declined For \d.*Mend the cause/ })
      .waitFor();
    await page.getByRole('link', { name: /is paused, with 1 event to do/ }).waitFor();
    await page.getByRole('row', { name: /^(Group )?billing.*1\dm( \d+s)?$/ }).waitFor();
  });
});
