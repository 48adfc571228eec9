import { expect, it } from '@jest/globals';
import { Module, UseGuards } from '@nestjs/common';
import { CommandBus, CqrsModule } from '@nestjs/cqrs';
import { Test } from '@nestjs/testing';
import fc from 'fast-check';
import {
  BusAdmin,
  ConsumerGroup,
  EventStore,
  Handle,
  OnBroadcast,
  PermanentError,
  Projections,
  StreamBus,
  StreamBusModule,
} from 'nestjs-streambus';
import { StreamBusCqrsModule } from 'nestjs-streambus/cqrs';
import { postgresLedger } from 'nestjs-streambus/postgres';
import { settle, StreamBusTestingModule, TestBus } from 'nestjs-streambus/testing';
import { HeroesModule, Journal, KillDragon } from '../cqrs/fixtures/heroes.js';
import { Account, history, refunded } from '../event-store/fixtures/account.js';
import { startApp } from '../support/app.js';
import { onCleanup } from '../support/cleanup.js';
import { Clicked, Paid, paid } from '../support/events.js';
import { group } from '../support/groups.js';
import { redisUrl } from '../support/redis.js';
import { Totals } from './fixtures/totals.js';

async function compile(providers: any[] = [], { imports = [] as any[], ...options }: any = {}) {
  const app = await Test.createTestingModule({
    imports: [StreamBusTestingModule.forRoot(options), ...imports],
    providers,
  }).compile();
  onCleanup(() => app.close());
  return { app, bus: app.get(StreamBus), kit: app.get(TestBus), totals: app.get(Projections).view('totals') };
}

it('records valid events as readers get them, and runs nothing unasked', async () => {
  const handled: unknown[] = [];
  const { bus, kit, totals } = await compile([Totals, group('billing', {}, (event) => handled.push(event))]);
  await bus.publishAll([paid('A', 1, { gone: undefined }), new Clicked('home')]);
  expect(await bus.publish(paid('B'), { tx: {} })).toMatchObject({ topic: 'payments', outboxId: expect.any(String) });
  await expect(bus.publish(paid('A', 0.5))).rejects.toMatchObject({ code: 'INVALID_EVENT', path: 'pence' });

  expect(kit.published(Paid)).toEqual([paid('A', 1, {}), paid('B')]);
  expect(kit.published(Paid)[0]!.extra).toStrictEqual({});
  expect(kit.published().map((event) => event.constructor)).toEqual([Paid, Clicked, Paid]);
  expect([handled, await totals.get('A')]).toEqual([[], undefined]);
});

it('delivers each event once to groups and projections, with what handlers publish', async () => {
  const seen: unknown[] = [];
  const { bus, kit, totals } = await compile([
    Totals,
    group('billing', {}, ({ account }) => bus.publish(new Clicked(account))),
    group('clicks', {}, ({ page }, { meta }) => seen.push([page, meta.causationId]), [Clicked]),
  ]);
  await Promise.all([kit.deliver(paid('A', 1), paid('A', 2), paid('A', 1)), kit.deliver()]);
  await kit.deliver();
  expect(seen).toEqual([
    ['A', `payments/${+kit.now}-0`],
    ['A', `payments/${+kit.now}-1`],
  ]);
  expect(await totals.get('A')).toBe(3);
});

it("rejects with a handler's error, retries only that group on the next call, and passes a dead event", async () => {
  const runs: string[] = [];
  const { kit } = await compile(
    [
      group('steady', {}, ({ pence }) => runs.push(`steady ${pence}`)),
      group('flaky', {}, ({ pence }, { attempt }) => {
        runs.push(`flaky ${pence}.${attempt}`);
        if (pence === 1) throw attempt === 1 ? new RangeError('not yet') : new PermanentError('never');
      }),
    ],
    { realistic: false },
  );
  await expect(kit.deliver(paid('A', 1), paid('B', 2))).rejects.toThrow(RangeError);
  await expect(kit.deliver()).rejects.toThrow('never');
  await kit.deliver();
  expect(runs).toEqual(['steady 1', 'flaky 1.1', 'flaky 1.2', 'steady 2', 'flaky 2.1']);
});

it("runs guards, dedups by a handler's own business ID, and hands out tx", async () => {
  const seen: unknown[] = [];
  @ConsumerGroup('welcome', { ledger: { store: postgresLedger('no such pool') } })
  class Welcome {
    @Handle(Paid, { businessId: 'account' })
    @UseGuards({ canActivate: (context) => context.getArgByIndex(0).pence < 10 })
    paid({ pence }: Paid, { tx }) {
      seen.push([pence, tx]);
    }
  }
  const { kit } = await compile([Welcome], { tx: 'mine', realistic: false });
  await kit.deliver(paid('A', 1), paid('A', 2));
  await expect(kit.deliver(paid('B', 10))).rejects.toThrow(PermanentError);
  expect(seen).toEqual([[1, 'mine']]);
});

it('applies what a read waits for, and keeps none of the writes of an event that fails', async () => {
  const { app, bus, kit, totals } = await compile([Totals]);
  expect(await totals.get('A', { after: await bus.publish(paid('A', 2)) })).toBe(2);
  app.get(Totals).broken = true;
  await expect(kit.deliver(paid('A', 3))).rejects.toMatchObject({ code: 'APPLY_FAILED' });
  expect(await totals.get('A')).toBe(2);
  app.get(Totals).broken = false;
  await kit.deliver();
  expect(await totals.get('A')).toBe(5);
});

it('holds schedules until asked, and fires them in due order unless cancelled', async () => {
  const seen: string[] = [];
  const handler = ({ page }) => (seen.push(page), bus.cancel(last.scheduleId));
  const { bus, kit } = await compile([group('clicks', {}, handler, [Clicked])]);
  const last = await bus.schedule(new Clicked('last'), { at: '2999-01-01T00:00:00Z' });
  await bus.schedule(new Clicked('second'), { delay: '2h', unique: '1m' });
  expect(await bus.schedule(new Clicked('second'), { delay: 1, unique: '1m' })).toMatchObject({ duplicate: true });
  await bus.schedule(new Clicked('first'), { delay: '1h' });
  await kit.deliver();
  expect(kit.scheduled(Clicked).map(({ event }) => event.page)).toEqual(['first', 'second', 'last']);
  expect(kit.scheduled().at(-1)).toMatchObject({ scheduleId: last.scheduleId, dueAt: new Date('2999-01-01') });

  await kit.deliverScheduled();
  expect([seen, kit.scheduled()]).toEqual([['first', 'second'], []]);
});

it('records broadcasts for listeners, and feeds observers until it closes', async () => {
  const seen: string[] = [];
  class Cache {
    @OnBroadcast(Clicked) forget({ page }: Clicked) {
      seen.push(`heard ${page}`);
    }
  }
  const { app, bus, kit } = await compile([Cache]);
  expect([await bus.broadcast(new Clicked('a')), await bus.broadcast(paid('A'))]).toEqual([
    { receivers: 1 },
    { receivers: 0 },
  ]);
  await kit.deliver(new Clicked('b'));
  bus
    .observe(Clicked)
    .subscribe({ next: ({ event }) => seen.push(`now ${event.page}`), complete: () => seen.push('end') });
  bus.observe(Clicked, { from: 'start' }).subscribe(({ event }) => seen.push(`start ${event.page}`));
  await bus.publish(new Clicked('c'));
  await app.close();
  expect(kit.broadcasts(Clicked)).toEqual([new Clicked('a')]);
  expect(seen).toEqual(['heard a', 'start b', 'now c', 'start c', 'end']);
});

it('ends a delivery in which a handler feeds itself', async () => {
  const { bus, kit } = await compile([group('echo', {}, (event) => bus.publish(event), [Clicked])]);
  await expect(kit.deliver(new Clicked('a'))).rejects.toThrow(/publishes what it handles/);
});

it("replaces the bus of a whole application, @nestjs/cqrs's too", async () => {
  const real = StreamBusModule.forRoot({ redis: redisUrl(), namespace: 'never-used' });
  @Module({ imports: [real, CqrsModule.forRoot(), StreamBusCqrsModule.forRoot({ group: 'game' }), HeroesModule] })
  class AppModule {}
  const app = await Test.createTestingModule({ imports: [AppModule] })
    .overrideModule(real)
    .useModule(StreamBusTestingModule.forRoot())
    .compile();
  onCleanup(() => app.close());
  await app.init();
  await app.get(CommandBus).execute(new KillDragon('H', 'D'));
  await app.get(TestBus).deliver();
  expect(app.get(Journal).steps).toEqual(['H killed D', 'drop for H', 'H found']);
});

it('refuses bad wiring, and what needs Redis', async () => {
  const miswired = await Test.createTestingModule({
    imports: [StreamBusTestingModule.forRoot()],
    providers: [group('billing', { concurrency: 0 }, () => {})],
  }).compile();
  await expect(miswired.init()).rejects.toThrow(/concurrency/);
  const { app, totals } = await compile();
  await expect(totals.get('A')).rejects.toMatchObject({ code: 'NOT_FOUND' });
  await expect(app.get(Projections).rebuild('totals')).rejects.toThrow('Projections.rebuild needs Redis');
  await expect(app.get(BusAdmin).status()).rejects.toThrow('BusAdmin.status needs Redis');
  await expect(settle(app)).rejects.toThrow(/call TestBus.deliver/);
});

it('accepts, drops and refuses the same appends as Redis', async () => {
  const real = await startApp();
  const { app } = await compile();
  const step = fc.record({
    events: fc.array(fc.tuple(fc.constantFrom('x', 'y', 'z'), fc.constantFrom(1, 1, 1, 2)), { maxLength: 3 }),
    expectedVersion: fc.constantFrom<any>('publish', 'any', 0, 1, 2),
  });
  for (const [run, steps] of fc.sample(fc.array(step, { maxLength: 5 }), { seed: 4, numRuns: 150 }).entries()) {
    const key = `key-${run}`;
    const [expected, actual] = await Promise.all(
      [real.app, app].map(async (side) => {
        const store = side.get(EventStore);
        const outcomes: unknown[] = [];
        for (const { events, expectedVersion } of steps) {
          const made = events.map(([id, pence]) => refunded(key, `${key}-${id}`, pence));
          const call =
            expectedVersion === 'publish'
              ? side.get(StreamBus).publishAll(made)
              : store.append('payments', key, made, { expectedVersion });
          outcomes.push(await call.then((all) => all.map((one) => ({ ...one, id: '' })), String));
        }
        const stored = await history(store, 'payments', key, { fromVersion: 2 });
        return [
          outcomes,
          await store.load(Account, key),
          stored.map((one) => ({ ...one, id: '', recordedAt: 0, occurredAt: 0 })),
        ];
      }),
    );
    expect(actual).toEqual(expected);
  }
});

it("fails as production does unless it is told not to, and redrives a key's dead letters in their order", async () => {
  const [seen, broken] = [[] as number[], { is: true }];
  const handle = ({ pence }) => (broken.is ? Promise.reject(new PermanentError('not yet')) : seen.push(pence));
  const { bus, kit } = await compile([group('billing', { onDead: 'continue' }, handle)]);
  await kit.deliver(paid('A', 1), paid('A', 2), paid('A', 3));
  broken.is = false;
  expect([await kit.redrive(), seen]).toEqual([3, [1, 2, 3]]);
  await expect(bus.publishAll([new Clicked('/'), paid('A', 1, 'changed')])).rejects.toThrow('another payload');
  expect(kit.published(Clicked)).toHaveLength(1);
});
