import { expect, it } from '@jest/globals';
import { PermanentError } from 'nestjs-streambus';
import { payments, rawFields, totals } from '../projecting/fixtures/projections.js';
import { Charged, checkout, Placed } from '../sagas/fixtures/checkout.js';
import { connect } from '../support/app.js';
import { act, openPage, said, shoot } from '../support/browser.js';
import { paid } from '../support/events.js';
import { figuresOf, group } from '../support/groups.js';
import { until } from '../support/until.js';
import { startScreens } from './fixtures/screens.js';

const ageOf = ({ since }: { since?: string }) => Date.now() - Date.parse(since!);
const LONG = 120_000;

it(
  'says that all is well, until a check cannot run or a projection lacks events',
  async () => {
    const { bus, admin, redis, start, agree } = await startScreens();
    await start([totals({}, ({ extra }) => extra && Promise.reject(new Error('No such currency')))]);
    const { page } = await agree([]);
    await page.getByText('Nothing needs attention.').waitFor();
    await shoot(page, 'well');

    for (const { id } of await bus.publishAll(['B', 'C', 'D'].map((key) => paid(key, 1, true)))) {
      await until('it is stalled', async () => (await admin.projections.statusOf('totals')).error?.event?.endsWith(id));
      await admin.projections.skip('totals', id);
    }
    await connect(redis.url).acl('SETUSER', 'default', '-info');
    const { of } = await agree(['skipped', 'not-checked', 'not-checked', 'not-checked']);
    expect(of('skipped').message).toContain('skip 3 events');
    await page.getByText('Nothing needs attention.').waitFor({ state: 'detached' });
  },
  LONG,
);

it(
  'shows an outage beside a dead letter, and then the age of a pause',
  async () => {
    const { bus, admin, redis, namespace, start, agree } = await startScreens();
    await start([
      group('billing', { retry: { delay: '1h', maxDelay: '1h' } }, ({ account }) => {
        throw account === 'Old' ? new PermanentError('Card declined') : new Error('Gateway timeout');
      }),
    ]);
    for (const n of [1, 2])
      await connect(redis.url).xadd(
        `${namespace}:payments`,
        `${Date.now() - 3_600_000}-${n}`,
        ...rawFields(paid('Old', n)),
      );
    await bus.publishAll(Array.from({ length: 300 }, (_, n) => paid(`K${n}`)));
    await until('all have failed', async () => (await figuresOf(admin, 'billing')).failed === 301);
    const { page, of } = await agree(['failing', 'dead-letters']);
    expect(of('failing').message).toContain('retrying 300 keys: Gateway timeout');
    await page.getByRole('link', { name: /is retrying/ }).click();
    await page
      .getByRole('row', { name: /Gateway timeout/ })
      .first()
      .waitFor();

    await admin.as({ user: 'ops', reason: 'Gateway is down' }).pause('billing');
    const paused = await agree(['paused', 'dead-letters']);
    expect(ageOf(paused.of('paused'))).toBeLessThan(LONG);
    await paused.page.getByRole('link', { name: /is paused/ }).click();
    await paused.page.getByRole('row', { name: /ops.*pause.*Gateway is down/ }).waitFor();
  },
  LONG,
);

it(
  'says what is at risk while Postgres is down, with its real age, and finds what Redis has',
  async () => {
    const topics = {
      payments: { retention: { maxAge: '1d' } },
      clicks: { archive: 'background', retention: { maxLength: 1 } },
    } as const;
    const { bus, link, namespace, redis, url, cli, agree } = await startScreens({ postgres: true, keys: true, topics });
    await bus.publish(paid('A'));
    await agree([]);
    link.cut();
    const client = connect(redis.url);
    for (let n = 0; n < 300; n++)
      await client.xadd(`${namespace}:clicks`, '*', 'type', 'clicked', 'data', '{"page":"/"}');
    const { page, of } = await agree(['archive-down', 'keys-down']);
    expect(of('archive-down')).toMatchObject({
      risk: expect.stringMatching(/Publishing to "payments" fails. New events of "clicks" are only in Redis: 300/),
      remedy: expect.stringContaining('Check Postgres'),
    });
    expect(ageOf(of('archive-down'))).toBeLessThan(LONG);
    await shoot(page, 'outage');
    const { value } = await cli.json('doctor', { env: { STREAMBUS_ARCHIVE: undefined, STREAMBUS_KEYS: undefined } });
    expect(value.findings[0].cause).toBe('archive-down');

    await page.goto(`${url}#page=trace&key=A-1`);
    await page.getByRole('heading', { name: 'Key A in payments' }).waitFor();
    await page.goto(`${url}#page=trace&key=Older`);
    await page.getByText('Of payments, only what Redis has was searched').waitFor();
    link.restore();
    await page.goto(url);
    await page.getByText('Nothing needs attention.').waitFor();
  },
  LONG,
);

it(
  'blames an open breaker, also in a trace, but not once the partner is back and Postgres down',
  async () => {
    const { bus, admin, link, url, start, agree } = await startScreens({ postgres: true });
    let isDown = true;
    await start([
      group('billing', { breaker: { failures: 2, probeEvery: 200 } }, async ({ account }) => {
        if (isDown) throw new Error('Partner is down');
        await bus.publish(new Placed(account));
      }),
    ]);
    await bus.publishAll([new Placed('first'), ...['A', 'B', 'C', 'D'].map((key) => paid(key))]);
    await agree(['breaker-open']);
    const page = await openPage(`${url}#page=trace&topic=payments&key=D`);
    await page.getByText(/the breaker is open, and the next probe is due at 20.*Partner is down/).waitFor();

    link.cut();
    isDown = false;
    const { of } = await agree(['archive-down', 'waits-for-archive']);
    expect(of('waits-for-archive').message).not.toContain('Partner');
    link.restore();
    await until('it has caught up', async () => (await figuresOf(admin, 'billing')).succeeded === 4, 60_000);
  },
  LONG,
);

it(
  'says that nobody runs a rebuild or a group whose application has gone',
  async () => {
    const { bus, admin, start, agree } = await startScreens();
    const app = await start([totals(), group('billing', {}, () => {})]);
    await bus.publishAll(payments('A', 1, 50));
    await until('it is live', async () => (await admin.projections.statusOf('totals')).state === 'live');
    await admin.projections.submit('totals', { kind: 'rebuild', rate: 1 });
    await until('it runs', async () => (await admin.projections.statusOf('totals')).jobs[0]!.state === 'running');
    await app.close();
    await bus.publish(paid('B'));
    const { page } = await agree(['no-consumer', 'job-abandoned']);
    await page.getByRole('link', { name: /Nobody runs the rebuild/ }).click();
    expect(await page.getByRole('row', { name: /rebuild.*interrupted/ }).textContent()).not.toContain('left');
  },
  LONG,
);

it(
  'shows stuck instances of a saga, and lets an operator move them on',
  async () => {
    const { bus, admin, url, start, agree } = await startScreens();
    await start([checkout({ before: (step) => step === 'charged' && Promise.reject(new PermanentError('No stock')) })]);
    await bus.publishAll(Array.from({ length: 60 }, (_, n) => new Placed(`o${n}`)));
    await until('all are open', async () => (await admin.status()).sagas?.[0]?.open === 60);
    await bus.publish(new Charged('o1'));
    const page = await openPage(`${url}#page=scheduled`);
    expect(await act(page, 'Cancel event')).toContain('its instance will never time out');
    await said(page, /Cancelled saga.deadline/);
    await agree(['saga-stuck']);

    await page.goto(`${url}#page=sagas`);
    for (const next of [2, 3]) {
      await page.getByRole('button', { name: 'Next', disabled: false }).click();
      await page.getByText(`Page ${next}`).waitFor();
    }
    await until('the last ten are shown', async () => (await page.getByRole('row').count()) === 11);
    await page.getByRole('link', { name: 'Stuck', exact: true }).click();
    await page.getByRole('row', { name: /o1 stuck.*but not while it is stuck/ }).waitFor();
    await shoot(page, 'sagas');
    await page
      .getByRole('row', { name: /was cancelled, and will not fire/ })
      .getByRole('link')
      .click();
    await act(page, 'Move deadline');
    await page.getByRole('heading', { name: /checkout o\d+ done/ }).waitFor();

    await page.goto(`${url}#page=trace&key=o1`);
    await page.getByRole('link', { name: 'Instance o1 of saga checkout' }).click();
    await page.getByRole('button', { name: 'Redrive' }).waitFor();
    await shoot(page, 'instance');
    expect(await act(page, 'End instance')).toContain('That drops 1 deadline, and 1 event');
    await page.getByRole('row', { name: /endSagaInstance.*id o1/ }).waitFor();

    await page.goto(`${url}#page=sagas&name=checkout&id=o7`);
    await act(page, 'End instance', () => admin.moveSagaDeadline('checkout', 'o7', 'shipped', { delay: '2h' }));
    await said(page, 'has had another step since it was shown');
  },
  LONG,
);
