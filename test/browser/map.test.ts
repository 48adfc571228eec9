import { describe, expect, it } from '@jest/globals';
import { EventType } from 'nestjs-streambus';
import { startServices } from '../services/fixtures/services.js';
import { newNamespace, startApp } from '../support/app.js';
import { openPage, WIDTHS } from '../support/browser.js';
import { cliOf } from '../support/cli.js';
import { figuresOf, group } from '../support/groups.js';
import { until } from '../support/until.js';

async function openMap(namespace: string, options = {}) {
  const dashboard = cliOf(namespace).start('dashboard --port 0');
  const url = await until('it listens', () => /http:\S+\d/.exec(dashboard.stdout + dashboard.stderr)?.[0]);
  const page = await openPage(`${url}/#page=map`, options);
  const arrows = async () =>
    (await page.locator('.arrows > li').allInnerTexts()).map((text) => text.replaceAll(/\s+/g, ' '));
  await until('it is drawn', async () => (await arrows()).length > 0);
  return { page, arrows };
}

it('shows three services with lag and dead letters on their arrows, and leads to the group', async () => {
  const { namespace, admin, orders, billing, start } = await startServices();
  await billing.stop();
  await admin.handOver('notifications', 'mailer');
  const [mailer] = await Promise.all([start('mailer'), start('billing', 'handed-over')]);
  orders.send(['bad']);
  await until('it is dead', async () => (await figuresOf(admin, 'notifications', 'orders')).dead === 1);
  await mailer.stop();
  orders.send(['a', 'b']);

  const { page, arrows } = await openMap(namespace);
  const expected = [
    'orders order.placed notifications lag 2 1 dead mailer down',
    'orders order.placed totals lag 0 billing',
  ];
  await until('the figures are right', async () => (await arrows()).join() === expected.join()).catch(async () =>
    expect(await arrows()).toEqual(expected),
  );
  await page.getByRole('navigation', { name: 'Services' }).getByRole('link', { name: 'billing' }).click();
  await page.getByRole('heading', { name: 'billing', level: 1 }).waitFor();
  await until('only its arrow is left', async () => (await arrows()).join() === expected[1]);
  await page.goBack();
  await page
    .locator('.arrows')
    .getByRole('link', { name: /notifications/ })
    .click();
  await page.getByRole('heading', { name: 'notifications', level: 1 }).waitFor();
}, 120_000);

describe('with 30 services and 200 types', () => {
  const types = Array.from({ length: 200 }, (_, n) => {
    const made = Object.defineProperty(class {}, 'name', { value: `Happened${n}` });
    EventType(`area${n % 30}.something.happened-${n}`, { topic: `area${n % 30}` })(made);
    return made;
  });
  const publishedBy = (service: number) => types.filter((_, n) => n % 30 === service % 30);

  it('overlaps and cuts off nothing at any width, and finds a type', async () => {
    const namespace = newNamespace();
    for (let n = 0; n < 30; n++) {
      const providers = [
        group(
          `reader-${n}`,
          {},
          () => {},
          [1, 7, 13].flatMap((step) => publishedBy(n + step)),
        ),
      ];
      const { bus, close } = await startApp({ namespace, service: `service-${n}`, providers });
      await bus.publishAll(publishedBy(n).map((made) => new made()));
      await close();
    }
    for (const [, options] of WIDTHS) {
      const { page, arrows } = await openMap(namespace, options);
      expect(await arrows()).toHaveLength(90);
      if (process.env.SHOTS) await page.screenshot({ path: `${process.env.SHOTS}/map-${options.viewport!.width}.png` });
      const faults = await page.evaluate(
        () =>
          [...document.querySelectorAll('.arrows > li')].filter((arrow) => {
            const [from, way, to] = Array.from(arrow.children, (part) => part.getBoundingClientRect());
            return (
              from!.right > way!.left ||
              way!.right > to!.left ||
              to!.right > innerWidth ||
              arrow.scrollWidth > arrow.clientWidth + 1
            );
          }).length,
      );
      expect(faults).toBe(0);
      await page.getByLabel('Only this service, type or group').fill('happened-199');
      await until('three read it', async () => (await arrows()).length === 3);
    }
  }, 180_000);
});
