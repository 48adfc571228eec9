import { expect, it } from '@jest/globals';
import { Apply, Projection } from 'nestjs-streambus';
import { payments, totals } from '../projecting/fixtures/projections.js';
import { connect } from '../support/app.js';
import { button, openPage, shoot } from '../support/browser.js';
import { Paid, paid, Refunded } from '../support/events.js';
import { figuresOf, group } from '../support/groups.js';
import { until } from '../support/until.js';
import { startScreens } from './fixtures/screens.js';
import { startShop } from './fixtures/shop.js';

const search = (page, url: string, text: string) => page.goto(`${url}#page=trace&key=${encodeURIComponent(text)}`);
const keyShown = (page, key: string) => page.getByRole('heading', { name: `Key ${key} in payments` }).waitFor();

it('finds an order past the dedup window, one that only a projection reads, and both meanings of a number', async () => {
  @Projection('refunds')
  class Refunds {
    @Apply(Refunded) refunded() {}
  }
  const { bus, url, namespace, untilDead } = await startShop({ providers: [Refunds] });
  await bus.publishAll([paid('Dead'), paid('1001'), new Paid({ account: 'Other', paymentId: '1001', pence: 1 })]);
  await bus.publish(new Refunded({ account: 'Kind', refundId: 'R7', pence: 1 }));
  await untilDead(3);
  const page = await openPage(url);
  for (const isForgotten of [false, true]) {
    if (isForgotten) await connect().del(`${namespace}:{${namespace}:payments}:dedup`);
    for (const [text, keys] of Object.entries({ 'Dead-1': ['Dead'], R7: ['Kind'], 1001: ['1001', 'Other'] })) {
      await search(page, url, text);
      for (const key of keys) await keyShown(page, key);
    }
  }
  await shoot(page, 'search');
});

it('searches on into the archive, and says how far it has come', async () => {
  const topics = { payments: { retention: { maxAge: 1 }, dedup: 1 } };
  const { bus, admin, url, redis, namespace } = await startScreens({ postgres: true, topics });
  await bus.publish(paid('Old'));
  for (let n = 0; n < 24; n++) await bus.publishAll(payments(`K${n}`, 1, 500));
  await until('it has left Redis', async () => (await admin.status()).topics[0]!.trimmed > 0, 60_000);
  await connect(redis.url).del(`${namespace}:{${namespace}:payments}:dedup`);
  const page = await openPage(url);
  await search(page, url, 'Nothing-1');
  await button(page, 'Search older events').click();
  await page.getByText('payments has no older event').waitFor();
  await search(page, url, 'Old-1');
  await until('it is found', async () => {
    if (await button(page, 'Search older events').isVisible()) await button(page, 'Search older events').click();
    return page.getByRole('heading', { name: 'Key Old in payments' }).isVisible();
  });
}, 120_000);

it('shows all that waits behind an order, page after page, and names the blocker', async () => {
  const { bus, url, untilDead } = await startShop();
  await bus.publishAll([...payments('A', 1, 16), ...payments('B', 1, 50)]);
  await untilDead(2);
  const page = await openPage(url);
  const versions = async () => (await page.locator('.version').allTextContents()).map((text) => Number(text.slice(1)));
  await search(page, url, 'A-1');
  await until('all 16 are shown', async () => (await versions()).length === 16);
  await page.getByText('behind the dead letter paid A-1, which fails: Card declined').first().waitFor();
  await search(page, url, 'B-1');
  await until('the first 25 are shown', async () => (await versions()).at(-1) === 25);
  await page.getByRole('link', { name: 'Later' }).click();
  await until('the rest follow the blocker', async () => (await versions()).slice(0, 2).join() === '1,26');
  expect(await page.getByRole('link', { name: 'Later' }).count()).toBe(0);
  await page.getByRole('link', { name: 'paid B-1' }).first().click();
  await until('it leads to the blocker', async () => (await versions()).at(-1) === 25);
});

it("finds a retry's and a stall's error, and pages through the retries", async () => {
  const mail = group('mail', { retry: { delay: '1h', maxDelay: '1h' } }, () =>
    Promise.reject(new Error('Mailbox full')),
  );
  const failing = totals({}, () => Promise.reject(new Error('No such currency')));
  const { bus, admin, url } = await startShop({ providers: [mail, failing] });
  await bus.publishAll(Array.from({ length: 50 }, (_, n) => paid(`K${n}`)));
  await until('all have failed', async () => (await figuresOf(admin, 'mail')).failed === 50);
  const page = await openPage(url);
  await search(page, url, 'currency');
  await page.getByText('Projection totals is stalled with that').waitFor();
  await search(page, url, 'mailbox');
  await page.getByRole('link', { name: /mail is retrying/ }).click();
  await page.getByRole('button', { name: 'Next', disabled: false }).click();
  await page.getByText('Page 2').waitFor();
  await until('the last 25 are shown', async () => (await page.getByRole('row').count()) === 26);
  expect(await button(page, 'Next').getAttribute('aria-disabled')).toBe('true');
});

it('filters schedules by a whole key, whatever spaces are around it, and gives intervals exactly', async () => {
  const { bus, url } = await startShop();
  const { scheduleId } = await bus.schedule(paid('Other'), { delay: '37h' });
  const key = scheduleId.split('@')[1]!.slice(0, 3);
  await bus.schedule(paid(key), { delay: '37h' });
  await bus.repeat('often', new Refunded({ account: 'A', refundId: 'R', pence: 1 }), { every: '90m' });
  const page = await openPage(`${url}#page=scheduled`);
  await page.getByLabel('A whole type, key or ID').fill(` ${key} `);
  await page.keyboard.press('Enter');
  await page.getByText('Other-1').waitFor({ state: 'detached' });
  await page.getByRole('row', { name: new RegExp(`${key}-1.*in 1d 1[23]h`) }).waitFor();
  expect(await button(page, 'Cancel event').count()).toBe(1);
  await page.getByRole('link', { name: /Recurring/ }).click();
  await page.getByText('every 1h 30m').waitFor();
});
