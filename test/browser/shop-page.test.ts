import { expect, it } from '@jest/globals';
import { order } from '../shop/orders.js';
import { startShop } from '../shop/shop.js';
import { newNamespace } from '../support/app.js';
import { button, openPage } from '../support/browser.js';
import { HOSTILE } from '../support/cli.js';
import { freePort } from '../support/redis.js';
import { until } from '../support/until.js';

const column = (page, place: number) => page.locator(`#orders td:nth-child(${place})`).allTextContents();
const arrived = async (page) =>
  (await page.locator('#arrived li').allTextContents()).map((text) => text.split(':')[0]).toReversed();

it('shows its own order at once though its feed says nothing, and pages through the newest first', async () => {
  const shop = await startShop({ STREAMBUS_NAMESPACE: newNamespace() });
  const ids = Array.from({ length: 12 }, (_, n) => `P${10 + n}`);
  for (const id of ids) await shop.call('/orders', order(id, 1, { country: 'Peru' }));
  const page = await openPage(shop.url);
  await page.route('**/orders/live', (route) => route.abort());
  await page.reload();

  await page.getByLabel('Ship to').fill(HOSTILE);
  const [listed] = await Promise.all([page.waitForResponse(/orders\?/), button(page, 'Place the order').click()]);
  expect((await listed.json()).items[0].value.country).toBe(HOSTILE);
  await until('it is the first row', async () => (await column(page, 3))[0] === HOSTILE);
  expect(await page.title()).toBe('The shop');

  const shows = (expected: string[]) =>
    until(`it shows ${expected.join()}`, async () => (await column(page, 2)).join() === expected.join());
  await page.getByLabel('Only this country').fill('Peru');
  await shows(ids.toReversed().slice(0, 10));
  await button(page, 'Older').click();
  await shows(['P11', 'P10']);
  expect([await page.locator('#total').textContent(), await button(page, 'Older').isDisabled()]).toEqual(['12', true]);
});

it('misses and doubles no order through a stop before its first event, and through a kill', async () => {
  const env = { STREAMBUS_NAMESPACE: newNamespace(), PORT: String(await freePort()) };
  const other = await startShop({ STREAMBUS_NAMESPACE: env.STREAMBUS_NAMESPACE });
  const placed: string[] = [];
  const place = async () => other.call('/orders', order(placed[placed.push(`N${placed.length}`) - 1]!, 1));
  const first = await startShop(env);
  const page = await openPage(first.url);
  const hasAll = () => until('all have arrived', async () => (await arrived(page)).length >= placed.length);
  await until('the list is loaded', async () => (await column(page, 2)).length === 3);

  first.child.signal('SIGINT');
  expect(await first.child.exited).toEqual({ code: 0, signal: null });
  for (let n = 0; n < 3; n++) await place();
  const second = await startShop(env);
  await hasAll();

  const placing = (async () => {
    while (placed.length < 30) await place();
  })();
  await until('some are placed', () => placed.length > 10);
  await Promise.all([second.child.kill(), placing]);
  // Its start waits for the lease of what the killed pod held, but it serves before that.
  startShop(env).catch(() => {});
  await hasAll();
  await place();
  await until('the list has the last', async () => (await column(page, 2))[0] === placed.at(-1));
  expect(await arrived(page)).toEqual(placed);
}, 120_000);
