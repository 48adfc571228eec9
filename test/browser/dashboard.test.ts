import { expect, it } from '@jest/globals';
import { payments } from '../projecting/fixtures/projections.js';
import { connect } from '../support/app.js';
import { act, button, openPage, said, WIDTHS } from '../support/browser.js';
import { paid } from '../support/events.js';
import { until } from '../support/until.js';
import { startShop } from './fixtures/shop.js';
import { HOSTILE, HOSTILE_SHOWN } from '../support/cli.js';

async function search(page, text: string) {
  await until('the search has the focus', async () => {
    await page.keyboard.press('/');
    return page.getByRole('search').locator(':focus').isVisible();
  });
  await page.keyboard.type(`${text}\n`);
}

it('finds a failing order by key, shows its error and redrives it, all by keyboard', async () => {
  const { bus, url, billed, untilDead, repair } = await startShop();
  await bus.publishAll([paid('A1', 1), paid('A1', 2)]);
  await untilDead(1);
  const page = await openPage(url);
  await page.getByText('holds 1 key behind dead letters').waitFor();
  await search(page, 'A1');
  await page.getByText('Card declined', { exact: true }).waitFor();
  await page.getByText('behind the dead letter').waitFor();

  repair();
  expect(await act(page, 'Redrive')).toBe(
    'Run paid A1-1 of key A1 again in billing? The 1 event held behind will then run.',
  );
  await said(page, 'Redrove 1 dead letter.');
  await until(
    'both steps of both events are done',
    async () => (await page.getByText('done', { exact: true }).count()) === 4,
  );
  expect(billed).toEqual(['A1-1', 'A1-2']);
});

it('finds whatever it displays, scrolls to it, and leads on to later events', async () => {
  const { bus, url, untilDead } = await startShop();
  const receipts = await bus.publishAll(payments('A', 1, 70));
  await bus.schedule(paid('Later'), { delay: '1h' });
  await untilDead(1);
  const page = await openPage(url);
  for (const text of [receipts[19]!.id, `payments/${receipts[19]!.id}`, ' A-20 ']) {
    await search(page, text);
    await until('the match is in view', async () => {
      const match = page.locator('[aria-current=true]');
      const { y } = (await match.boundingBox())!;
      return (await match.textContent())!.includes('A-20') && y > 0 && y < 700 && page.url().includes('y=');
    });
  }
  await page.getByRole('link', { name: 'Later' }).click();
  await page.getByText('A-57').waitFor();
  const found = {
    ' A ': 'A-70',
    'Later-1': 'Scheduled, waiting',
    declined: 'has 1 dead letter with',
    totals: 'Projection totals',
  };
  for (const [text, shown] of Object.entries(found)) {
    await search(page, text);
    await page.getByText(shown).waitFor();
  }
});

it('keeps its filter, page, open details and scroll through a reload and Back', async () => {
  const { bus, billing, untilDead } = await startShop();
  await bus.publishAll(Array.from({ length: 60 }, (_, n) => paid(`K${n}`, 1, n < 5 ? 'VAT' : 'Card declined')));
  await untilDead(60);
  const page = await openPage(`${billing}&tab=Errors`);
  await page.getByRole('row', { name: 'Card declined 55' }).getByRole('link').click();
  await button(page, 'Next').click();
  await page.getByRole('row', { name: 'K45-1' }).getByText('Details').click();
  await page.getByText('"pence": 1').waitFor();
  await page.mouse.wheel(0, 100);
  const y = await until('the scroll is in the address', async () => {
    const scrolled = String(Math.round(await page.evaluate('scrollY')));
    return page.url().includes(`y=${scrolled}`) && Number(scrolled);
  });
  const expectSame = async () => {
    await page.getByText('"pence": 1').waitFor();
    await button(page, 'Skip matching').waitFor();
    await page.getByText('With exactly the error "Card declined"').waitFor();
    await until('it is scrolled as before', async () => Math.abs((await page.evaluate<number>('scrollY')) - y) < 2);
  };
  await page.reload();
  await expectSame();
  await page.getByRole('link', { name: 'Doctor' }).click();
  await page.getByText('eviction').first().waitFor();
  await page.goBack();
  await expectSame();
});

it('opens with the charts of the last day', async () => {
  const { namespace, url } = await startShop();
  const hoursAgo = (hours: number) => `${Date.now() - hours * 3_600_000} 0 0 0 5 0 0`;
  await connect().rpush(`${namespace}::samples`, hoursAgo(30), hoursAgo(20), hoursAgo(0.5));
  const page = await openPage(url);
  await page.getByRole('img', { name: 'Backlog over the last 20h' }).waitFor();
  await page.getByRole('link', { name: '1 hour' }).click();
  await page.getByRole('img', { name: 'Backlog over the last 30m' }).waitFor();
});

it.each(WIDTHS)('shows HTML and escape codes as plain text, and nothing off the screen, on %s', async (_, device) => {
  const { bus, billing, untilDead } = await startShop();
  await bus.publish(paid(HOSTILE, 1, `${HOSTILE}</script><b>bold</b>`));
  await untilDead(1);
  const page = await openPage(billing, device);
  const expectPlain = async () => {
    await page.getByText('Details').click();
    await page.getByText('"pence": 1').waitFor();
    expect((await page.locator('main').textContent())!.replaceAll('\n', '')).not.toMatch(/[\p{Cc}\p{Bidi_Control}]/u);
    expect(await page.locator('img').count()).toBe(0);
    const { x, width } = (await button(page, 'Skip').boundingBox())!;
    expect(x + width).toBeLessThan(device.viewport!.width);
  };
  await expectPlain();
  await page.getByRole('link', { name: HOSTILE_SHOWN, exact: true }).click();
  await page.getByRole('heading', { name: `Key ${HOSTILE_SHOWN} in payments` }).waitFor();
  await expectPlain();
});

it('asks for its token, and offers no change when read-only', async () => {
  const token = 'a-token-for-these-tests';
  const { bus, url, untilDead } = await startShop({ dashboard: { token, readOnly: true } });
  await bus.publish(paid('A'));
  await bus.schedule(paid('Later'), { delay: '1h' });
  await untilDead(1);
  const page = await openPage(url);
  for (const [typed, shown] of [
    ['wrong', "not this dashboard's token"],
    [token, 'Events a second'],
  ]) {
    await page.getByLabel('Token').fill(typed!);
    await page.keyboard.press('Enter');
    await page.getByText(shown!).waitFor();
  }
  const pages = { billing: 'declined', Scheduled: 'Later-1', Projections: 'time span applied', Doctor: 'eviction' };
  for (const [name, shown] of Object.entries(pages)) {
    await page.getByRole('navigation', { name: 'Pages' }).getByRole('link', { name }).click();
    await page.getByText(shown).first().waitFor();
    expect(await page.getByRole('button', { name: /Redrive|Skip|Pause|Cancel|Replay|Rebuild|repair/ }).count()).toBe(0);
  }
});
