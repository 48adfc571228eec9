import { expect, it } from '@jest/globals';
import { UseGuards, UseInterceptors, UsePipes } from '@nestjs/common';
import fc from 'fast-check';
import { type BatchItem, ConsumerGroup, HandleBatch } from 'nestjs-streambus';
import { postgresLedger } from 'nestjs-streambus/postgres';
import { Runtime } from '../../libs/streambus/src/nest/runtime.js';
import { payments, rawFields } from '../projecting/fixtures/projections.js';
import { connect, startApp } from '../support/app.js';
import { paid, Paid, Refunded } from '../support/events.js';
import { aborted, expectNothingLeft, group } from '../support/groups.js';
import { freshDatabase } from '../support/postgres.js';
import { until } from '../support/until.js';
import { accounts, batchGroup, startPods } from './fixtures/flow.js';

const idsOf = (items) => items.map(({ event }) => event.paymentId);

it('fills batches to their size, with several events of a key in order', async () => {
  const batches: string[][] = [];
  const { bus } = await startPods(1, {
    providers: [batchGroup({}, { size: 50, wait: '1h' }, (items) => batches.push(idsOf(items)))],
  });
  const events = payments('A', 1, 100);
  for (const event of events.slice(0, 10)) await bus.publish(event);
  await bus.publishAll(events.slice(10));
  await until('all have run', () => batches.length === 2);
  expect(batches).toEqual(
    [events.slice(0, 50), events.slice(50)].map((part) => part.map(({ paymentId }) => paymentId)),
  );
});

it.each(['Redis', 'Postgres'])(
  'makes one dead letter of one poison event in 500, with the ledger in %s',
  async (where) => {
    const { pool } = await freshDatabase();
    await pool.query('CREATE TABLE rows (place serial, id text)');
    const attempts = new Set<number>();
    const ledger = where === 'Postgres' ? { store: postgresLedger(pool) } : {};
    const billing = batchGroup({ ledger }, { size: 500, wait: 20 }, async (items, { tx }) => {
      const poisoned = idsOf(items).includes('account 7-20');
      for (const { event, ctx } of items) if (event.paymentId !== 'account 7-20') attempts.add(ctx.attempt);
      if (tx || !poisoned) await (tx ?? pool).query('INSERT INTO rows (id) SELECT unnest($1::text[])', [idsOf(items)]);
      items[0].event.paymentId = 'changed';
      if (poisoned) throw new Error('Poison');
    });
    const { bus, figures, admin, namespace } = await startPods(1, { providers: [billing] });
    await bus.publishAll(Array.from({ length: 25 }, (_, n) => accounts(20, n + 1)).flat());
    await connect().xadd(`${namespace}:payments`, '*', ...rawFields(paid('account 1', 3)));
    await until('all else has run', async () => {
      const { succeeded, dead, duplicates } = await figures();
      return succeeded === 494 && dead === 1 && duplicates === 1;
    });
    expect(await figures()).toMatchObject({ failed: 3, waiting: 5 });
    expect(await admin.deadLetters('billing')).toMatchObject([{ businessId: 'account 7-20', attempts: 3 }]);
    expect([...attempts]).toEqual([1]);
    expect((await pool.query('SELECT count(*)::int, count(DISTINCT id)::int AS ids FROM rows')).rows).toEqual([
      { count: 494, ids: 494 },
    ]);
  },
);

it("keeps each key's order through any failures, beside a single handler and on two pods", async () => {
  const step = fc.record({
    key: fc.constantFrom('A', 'B', 'C', 'D'),
    single: fc.nat(5).map((n) => n === 0),
    fails: fc.nat(7).map((n) => n === 0),
  });
  for (const steps of fc.sample(fc.array(step, { minLength: 80, maxLength: 120 }), { seed: 15, numRuns: 3 })) {
    const seen: number[] = [];
    const take = (items) => {
      if (items.some(({ event, ctx }) => steps[event.pence].fails && ctx.attempt === 1)) throw new Error('Once');
      seen.push(...items.map(({ event }) => event.pence));
    };
    const retry = { delay: 1, maxDelay: 5 };
    const providers = [
      batchGroup({ retry }, { size: 7 }, take),
      group('billing', { retry }, (event, ctx) => take([{ event, ctx }]), [Refunded]),
    ];
    const { bus, namespace } = await startPods(2, { providers });
    await bus.publishAll(
      steps.map(({ key, single }, n) =>
        single ? new Refunded({ account: key, refundId: `${n}`, pence: n }) : paid(key, n),
      ),
    );
    await expectNothingLeft(namespace, 'billing');
    const byKey = (places) => places.toSorted((a, b) => steps[a].key.localeCompare(steps[b].key));
    expect(byKey(seen)).toEqual(byKey([...steps.keys()]));
  }
});

it('hands a running batch back at a stop, at no cost', async () => {
  let running = 0;
  const first = await startPods(1, {
    shutdown: { drain: 1 },
    providers: [
      batchGroup({}, { size: 10, wait: '1h' }, (items, ctx) => ((running = items.length), aborted(ctx as any))),
    ],
  });
  await first.bus.publishAll(payments('A', 1, 10));
  await until('it runs', () => running === 10);
  await first.close();
  const attempts: number[] = [];
  await startApp({
    namespace: first.namespace,
    providers: [batchGroup({}, {}, (items) => attempts.push(...items.map(({ ctx }) => ctx.attempt)))],
  });
  await until('all have run', () => attempts.length === 10);
  expect(attempts).toEqual(Array(10).fill(1));
});

it('narrows a batch that times out, and goes on after one that backs off', async () => {
  let calls = 0;
  const billing = batchGroup({ timeout: 100, retry: { attempts: 1 } }, { size: 4, wait: 50 }, (items, ctx) => {
    if (++calls === 1) ctx.backOff(50);
    return idsOf(items).includes('account 2-1') && aborted(ctx as any);
  });
  const { bus, figures, admin } = await startPods(1, { providers: [billing] });
  await bus.publishAll(accounts(4));
  await until('all have ended', async () => (await figures()).succeeded + (await figures()).dead === 4);
  expect(await admin.deadLetters('billing')).toMatchObject([
    { key: 'account 2', error: expect.stringContaining('timeout') },
  ]);
});

it('gives guards, interceptors and pipes the items, and probes each event', async () => {
  const seen: string[] = [];
  @ConsumerGroup('billing')
  class Enhanced {
    @UseGuards({ canActivate: (host) => !idsOf(host.getArgByIndex(0)).includes('account 3-1') })
    @UseInterceptors({ intercept: (_, next) => (seen.push('intercepted'), next.handle()) })
    @UsePipes({ transform: (items) => items.toReversed() })
    @HandleBatch(Paid, { size: 4, wait: '1h' })
    handle(items: BatchItem<Paid>[]) {
      seen.push(idsOf(items).join());
    }
  }
  const { bus, figures, get } = await startPods(1, { providers: [Enhanced] });
  const probed = new Set<string>();
  get(Runtime).env.probes.push({ aroundHandler: (_, { key }, handle) => (probed.add(key!), handle()) });
  await bus.publishAll(accounts(4));
  await until('the refused one is dead', async () => (await figures()).dead === 1);
  expect([seen, probed.size]).toEqual([['intercepted', 'account 1-1,account 0-1', 'intercepted', 'account 2-1'], 4]);
});

it.each([
  [{ delivery: 'at-most-once', retry: undefined }, 'at-most-once'],
  [{ rateLimit: { max: 1, per: 1, by: 'key' } }, 'rateLimit'],
])('fails the boot for a batch handler with %j', async (options: any, name) => {
  await expect(startApp({ providers: [batchGroup(options, {}, () => {})] })).rejects.toThrow(
    new RegExp(`@HandleBatch on Batches.handle.*${name}`),
  );
});
