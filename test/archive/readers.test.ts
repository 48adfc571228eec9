import { expect, it } from '@jest/globals';
import { BusHealth, Projections } from 'nestjs-streambus';
import { firstValueFrom, take, toArray } from 'rxjs';
import { Projectors } from '../../libs/streambus/src/nest/projecting/projectors.js';
import { RecordedGroup } from '../../libs/streambus/src/ops/groups/recorded-group.js';
import { history, refunded } from '../event-store/fixtures/account.js';
import { payments, sumTo, totals } from '../projecting/fixtures/projections.js';
import { Paid, paid, Refunded } from '../support/events.js';
import { aborted, expectNothingLeft, figuresOf, group } from '../support/groups.js';
import { until } from '../support/until.js';
import { startArchived } from './fixtures/archived.js';

const upTo = (count) => Array.from({ length: count }, (_, n) => n + 1);

/** Accounts A and B have 600 payments each that only the archive has. */
async function coldHistory() {
  const first = await startArchived();
  const receipts = await first.bus.publishAll([
    ...payments('A', 1, 300),
    refunded('A', 'r1', 1),
    ...payments('B', 1, 600),
  ]);
  await first.bus.publishAll(payments('A', 301, 600).slice(0, 300));
  await first.cool();
  const join = (providers, options = {}) =>
    startArchived({ namespace: first.namespace, database: first.database, providers, ...options });
  return { ...first, receipts, join };
}

function recorder(options = {}, before: (event: Paid, ctx) => unknown = () => {}) {
  const seen: Record<string, number[]> = {};
  const provider = group('billing', { from: 'start', ...options }, async (event, ctx) => {
    await before(event, ctx);
    (seen[event.account] ??= []).push(event.pence);
  });
  return { seen, provider };
}

it('runs a new group through the archive and on into Redis, on two pods, in order and with retries', async () => {
  const { join, bus, admin, namespace } = await coldHistory();
  const { seen, provider } = recorder({}, ({ pence }, { attempt }) => {
    if (pence % 100 === 0 && attempt === 1) throw new Error('Once');
  });
  await Promise.all([join([provider]), join([provider]), bus.publishAll(payments('A', 601, 610))]);
  await until('all have run', () => seen.A?.length >= 610 && seen.B?.length >= 600);
  await expectNothingLeft(namespace, 'billing');
  expect(seen).toEqual({ A: upTo(610), B: upTo(600) });
  expect(await figuresOf(admin, 'billing')).toMatchObject({ lag: 0, pending: 0, succeeded: 1210 });
});

it('hands archived events back at a stop, and counts those that are left as lag', async () => {
  const { join, admin } = await coldHistory();
  let stuck = false;
  const { seen, provider } = recorder({}, ({ pence }, ctx) => pence === 50 && !stuck && ((stuck = true), aborted(ctx)));
  const pod = await join([provider], { shutdown: { drain: 1 } });
  await until('one is stuck', () => stuck);
  await pod.close();
  const { lag, waiting, pending, succeeded } = await figuresOf(admin, 'billing');
  expect(lag + waiting + pending + succeeded).toBeGreaterThanOrEqual(1200);
  await join([provider]);
  await until('all have run', () => seen.A?.length >= 600 && seen.B?.length >= 600);
  expect(seen).toEqual({ A: upTo(600), B: upTo(600) });
});

it('shows and redrives a dead letter that only the archive has', async () => {
  const { join, admin } = await coldHistory();
  let broken = true;
  const { seen, provider } = recorder({ retry: { attempts: 1 } }, ({ paymentId }) => {
    if (broken && paymentId === 'A-599') throw new Error('Broken');
  });
  await join([provider]);
  await until('the others have run', () => seen.A?.length === 598 && seen.B?.length === 600);
  const items = await until('it is dead', () => admin.deadLetters('billing').then((all) => all.length > 0 && all));
  expect(JSON.stringify(await admin.deadLetter('billing', items[0].id))).toContain('A-599');
  broken = false;
  await admin.redrive('billing', {});
  await until('it has run', () => seen.A.length === 600);
  expect(seen.A).toEqual(upTo(600));
});

it('backfills a type from the archive', async () => {
  const { join, admin, namespace } = await coldHistory();
  const first = await join([recorder().provider]);
  await until('all have run', async () => (await figuresOf(admin, 'billing')).succeeded === 1200);
  await first.close();
  const seen: string[] = [];
  await join([group('billing', {}, (event) => seen.push(event.refundId), [Paid, Refunded])]);
  await admin.backfill('billing', { type: 'refunded' });
  await until('it has run', () => seen.length > 0);
  await expectNothingLeft(namespace, 'billing');
  expect(seen).toEqual(['r1']);
});

it('fills, rebuilds and replays a projection from the archive', async () => {
  const { join } = await coldHistory();
  const { get } = await join([totals()]);
  const read = async () => (await get(Projections).view('totals').list()).items.map(({ value }) => value);
  await get(Projectors).caughtUp(30_000);
  expect(await read()).toEqual([sumTo(600), sumTo(600)]);
  expect(await get(Projections).rebuild('totals')).toMatchObject({ applied: 1200 });
  expect(await get(Projections).replay('totals', { from: '-', to: '+' })).toMatchObject({ applied: 0, skipped: 1201 });
  expect(await read()).toEqual([sumTo(600), sumTo(600)]);
});

it('observes, tails and traces what only the archive has', async () => {
  const { bus, admin, receipts } = await coldHistory();
  const observed = await firstValueFrom(bus.observe(Paid, { from: 'start' }).pipe(take(1200), toArray()));
  expect(observed.at(-1)!.event).toEqual(paid('A', 600));
  const [stop, tailed] = [new AbortController(), [] as string[]];
  await admin.tail('payments', {
    from: '-',
    signal: stop.signal,
    onEvent: ({ id }) => {
      tailed.push(id);
      stop.abort();
    },
  });
  expect(tailed[0]).toBe(receipts[0].id);
  expect(JSON.stringify(await admin.trace('payments', 'B'))).toContain(receipts.at(-1)!.id);
});

it('moves a paused group back into the archive, and on to the end', async () => {
  const { join, admin, receipts, bus } = await coldHistory();
  const { seen, provider } = recorder({ from: 'now' });
  await join([provider]);
  await expect(admin.seek('billing', '-')).rejects.toThrow('is not paused');
  await admin.pause('billing');
  await admin.seek('billing', receipts.at(-2)!.id);
  expect(await figuresOf(admin, 'billing')).toMatchObject({ lag: 302 });
  await admin.resume('billing');
  await until('they have run', async () => (await figuresOf(admin, 'billing')).succeeded === 302);
  await admin.pause('billing');
  await bus.publish(paid('C', 1));
  await admin.seek('billing', '+');
  await admin.resume('billing');
  await bus.publish(paid('C', 2));
  await until('it has run', () => seen.C);
  expect(seen).toEqual({ A: upTo(600).slice(300), B: [599, 600], C: [2] });
});

it('gives handlers, projections and reads both times', async () => {
  const seen: any[] = [];
  const note = (_, { recordedAt, occurredAt }) => void seen.push({ recordedAt, occurredAt });
  const { bus, store, cool } = await startArchived({ providers: [group('billing', {}, note), totals({}, note)] });
  const occurredAt = new Date('2001-02-03T04:05:06Z');
  const ids = [(await bus.publish(paid('A', 1), { occurredAt })).id, (await bus.publish(paid('A', 2))).id];
  await until('both have run twice', () => seen.length === 4);
  await cool();
  const [first, second] = ids.map((id) => new Date(parseInt(id)));
  const times = [
    { recordedAt: first, occurredAt },
    { recordedAt: second, occurredAt: second },
  ];
  expect(await history(store, 'payments', 'A')).toMatchObject(times);
  expect(seen.toSorted((a, b) => a.occurredAt - b.occurredAt)).toMatchObject([times[0], times[0], times[1], times[1]]);

  await expect(bus.publish(paid('A', 3), { occurredAt: new Date(NaN) })).rejects.toThrow('occurredAt');
});

it('is ready again when another pod has taken the archived retry that it could not read', async () => {
  let failures = 0;
  const providers = [
    group(
      'billing',
      { retry: { delay: '1h', maxDelay: '1h' } },
      (_event, { attempt }) => attempt === 1 && ++failures && Promise.reject(new Error('Not now')),
    ),
  ];
  const { bus, get, env, admin, cool, namespace, database } = await startArchived({ providers });
  const trouble = () => get(BusHealth).readiness().problems['group billing'];
  await bus.publish(paid('A'));
  await until('it has failed', () => failures === 1);
  await cool();
  env.archive.ask = env.archive.read = () => Promise.reject(new Error('Postgres is away'));
  await until('its retry is made due', async () => (await RecordedGroup.find(env, 'billing')).hurry());
  await until('it is not ready', trouble);
  await startArchived({ providers, namespace, database });
  await until('the other pod has run it', async () => (await figuresOf(admin, 'billing')).succeeded === 1);
  await until('its group is ready', () => !trouble());
});
