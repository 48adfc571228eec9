import { expect, it } from '@jest/globals';
import { BusAdmin } from 'nestjs-streambus';
import { startApp } from '../support/app.js';
import { cliOf } from '../support/cli.js';
import { Paid, paid, Refunded } from '../support/events.js';
import { aborted, figuresOf, group } from '../support/groups.js';
import { until } from '../support/until.js';
import { startBilling } from './fixtures/billing.js';

it('pauses and resumes a group, and cancels its running event', async () => {
  const { bus, admin, run, json, reaches } = await startBilling((_, ctx) => aborted(ctx));
  await run('pause billing');
  const { id } = await bus.publish(paid('A'));
  expect(await figuresOf(admin, 'billing')).toMatchObject({ paused: true, lag: 1 });
  await run('resume billing');
  await reaches('pending', 1);
  expect((await run('pending billing')).stdout).toContain(`payments/${id}`);
  expect((await json(`cancel billing ${id} --yes`)).value).toEqual({ cancelled: true });
  await reaches('cancelled', 1);
});

it('shows and forgets a business ID', async () => {
  const { bus, run, json, reaches } = await startBilling(() => {});
  await bus.publish(paid('A'));
  await reaches('succeeded', 1);
  expect((await run('ledger show billing paid A-1')).stdout).toMatch(/payments +0 +done/);
  expect((await json('ledger forget billing paid A-1 -y')).value).toEqual({ forgotten: 1 });
  expect((await json('ledger show billing paid A-1')).value).toEqual([]);
});

it('backfills a new type, removes it again, and then removes the group', async () => {
  const { bus, namespace, close, json, reaches } = await startBilling(() => {});
  await bus.publish(new Refunded({ account: 'A', refundId: 'R1', pence: 1 }));
  await reaches('unhandled', 1);
  await close();

  const handled: unknown[] = [];
  const billing = group('billing', {}, (event) => handled.push(event.refundId), [Paid, Refunded]);
  const next = await startApp({ namespace, providers: [billing] });
  const backfill = await json('backfill billing --type refunded');
  expect(backfill).toMatchObject({ value: { read: 1, queued: 1 }, stderr: expect.stringContaining('1/1 events') });
  await until('it is handled', () => handled.includes('R1'));
  await next.close();

  expect((await json('group remove-type billing refunded --yes')).code).toBe(0);
  expect((await json('status')).value.groups).toMatchObject([{ types: ['paid'] }]);
  expect((await json('group remove billing --yes')).code).toBe(0);
  expect((await json('status')).value.groups).toEqual([]);
});

it('says what a removal loses, also if a renamed group is given by its first name', async () => {
  const providers = [
    group('invoicing', { formerly: 'billing', retry: { attempts: 1 } }, () => Promise.reject(new Error('No'))),
  ];
  const { bus, get, close, namespace } = await startApp({ providers });
  await bus.publish(paid('A'));
  await until('it is dead', async () => (await get(BusAdmin).deadLetters('invoicing')).length === 1);
  await close();
  const { code, stderr } = await cliOf(namespace).run('group remove billing');
  expect({ code, stderr }).toEqual({ code: 2, stderr: expect.stringContaining('1 dead letter') });
});
