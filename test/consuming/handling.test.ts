import { createHash } from 'node:crypto';
import { expect, it } from '@jest/globals';
import { connect, startApp } from '../support/app.js';
import { Clicked, Paid, paid } from '../support/events.js';
import { expectNothingLeft, group, latch } from '../support/groups.js';
import { until } from '../support/until.js';

it('gives every group each event once, as an instance with its context', async () => {
  const seen: any[] = [];
  const record = (name: string) => group(name, {}, (event, ctx) => seen.push({ name, event, ctx }));
  const { bus, namespace } = await startApp({ providers: [record('billing'), record('mail')] });
  const { id } = await bus.publish(paid('A'), { meta: { till: 3 } });
  await expectNothingLeft(namespace, 'billing');
  await expectNothingLeft(namespace, 'mail');

  expect(seen.map(({ name }) => String(name)).toSorted()).toEqual(['billing', 'mail']);
  const { event, ctx } = seen.find(({ name }) => name === 'billing');
  expect(event).toBeInstanceOf(Paid);
  expect(ctx).toMatchObject({
    id,
    topic: 'payments',
    type: 'paid',
    key: 'A',
    version: 1,
    businessId: 'A-1',
    attempt: 1,
    meta: { till: 3 },
  });
  const input = JSON.stringify([namespace, 'billing', 'payments', 'paid', 'A-1']);
  expect(ctx.idempotencyKey).toBe(createHash('sha256').update(input).digest('hex'));
});

it('runs up to `concurrency` keys at once, and one event of a key at a time', async () => {
  const { opened, open } = latch();
  const running = new Set<string>();
  const order: Record<string, number[]> = {};
  let most = 0;
  const billing = group('billing', { concurrency: 4 }, async ({ account, pence }) => {
    if (running.has(account)) order.overlap = [pence];
    most = Math.max(most, running.add(account).size);
    await opened;
    (order[account] ??= []).push(pence);
    running.delete(account);
  });
  const { bus, namespace } = await startApp({ providers: [billing] });
  const counts = Array.from({ length: 50 }, (_, n) => n);
  await bus.publishAll('ABCDEFGH'.split('').flatMap((account) => counts.map((n) => paid(account, n))));
  await until('four are running', () => running.size === 4);
  open();
  await expectNothingLeft(namespace, 'billing');
  expect(most).toBe(4);
  expect(order).toEqual(Object.fromEntries('ABCDEFGH'.split('').map((account) => [account, counts])));
});

it("lets one key's events overlap with order 'none'", async () => {
  const { opened, open } = latch();
  let running = 0;
  const { bus, namespace } = await startApp({
    providers: [group('billing', { order: 'none' }, () => (running++, opened))],
  });
  await bus.publishAll([paid('A', 1), paid('A', 2), paid('A', 3)]);
  await until('all three run', () => running === 3);
  open();
  await expectNothingLeft(namespace, 'billing');
  expect(running).toBe(3);
});

it('handles another key at once while one is blocked with more followers than any prefetch', async () => {
  const { opened, open } = latch();
  const handled: string[] = [];
  const billing = group('billing', {}, async ({ paymentId }) => {
    if (paymentId === 'A-0') await opened;
    handled.push(paymentId);
  });
  const { bus, namespace } = await startApp({ providers: [billing] });
  const followers = Array.from({ length: 5000 }, (_, n) => paid('A', n));
  await bus.publishAll([...followers, paid('B')]);
  await until('B is handled', () => handled.length > 0);
  expect(handled).toEqual(['B-1']);
  open();
  await expectNothingLeft(namespace, 'billing');
  expect(handled.slice(1)).toEqual(followers.map(({ paymentId }) => paymentId));
});

it('passes the correlation on to events that a handler publishes', async () => {
  const metas: any[] = [];
  const billing = group('billing', {}, () => bus.publish(new Clicked('receipt')));
  const { bus } = await startApp({
    providers: [billing, group('stats', {}, (_, ctx) => metas.push(ctx.meta), [Clicked])],
  });
  const first = await bus.publish(paid('A', 1));
  const second = await bus.publish(paid('A', 2), { meta: { correlationId: 'checkout-7' } });
  await until('both follow-ups are handled', () => metas.length === 2);
  expect(metas).toEqual([
    { correlationId: `payments/${first.id}`, causationId: `payments/${first.id}` },
    { correlationId: 'checkout-7', causationId: `payments/${second.id}` },
  ]);
});

it('keeps order and dedup for entries that another program wrote', async () => {
  const handled: string[] = [];
  const billing = group('billing', {}, ({ paymentId }, ctx) => {
    if (paymentId === 'A-1' && ctx.attempt < 3) throw new Error('not yet');
    handled.push(paymentId);
  });
  const { bus, namespace } = await startApp({ providers: [billing] });
  const redis = connect();
  await redis.xadd(`${namespace}:payments`, '*', 'type', 'paid', 'data', JSON.stringify(paid('A', 1)));
  await bus.publish(paid('A', 2));
  await redis.xadd(`${namespace}:payments`, '*', 'data', JSON.stringify(paid('A', 2)), 'type', 'paid');
  await redis.xadd(`${namespace}:payments`, '*', 'type', 'paid', 'account', 'A', 'paymentId', 'A-3', 'pence', '3');
  await until('the last is handled', () => handled.includes('A-3'));
  await expectNothingLeft(namespace, 'billing');
  expect(handled).toEqual(['A-1', 'A-2', 'A-3']);
});
