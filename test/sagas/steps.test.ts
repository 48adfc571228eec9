import { expect, it } from '@jest/globals';
import { Inject, Logger } from '@nestjs/common';
import { IsDate } from 'class-validator';
import { DurableSaga, On, OnDeadline, PermanentError, StartOn } from 'nestjs-streambus';
import { ScheduleAdmin } from '../../libs/streambus/src/ops/scheduling/schedule-admin.js';
import { Runtime } from '../../libs/streambus/src/nest/runtime.js';
import { startApp } from '../support/app.js';
import { group } from '../support/groups.js';
import { until } from '../support/until.js';
import { startSaga } from './fixtures/app.js';
import { Charged, ChargeRequested, checkout, Placed, Shipped, ShipRequested } from './fixtures/checkout.js';

it('takes an instance through its steps, and leaves no deadline and no open instance', async () => {
  const { bus, admin, settled, stored, instance } = await startSaga({ providers: [checkout()] });
  await bus.publishAll([new Placed('A'), new Placed('B')]);
  await settled();
  await bus.publish(new Charged('A'));
  await settled();
  expect(await admin.sagaInstances('checkout')).toMatchObject([
    { id: 'A', state: { paid: true }, deadlines: [{ name: 'shipped' }] },
    { id: 'B', state: { paid: false } },
  ]);
  await bus.publishAll([new Shipped('A'), new Shipped('B')]);
  await settled();
  await bus.publish(new Charged('A'));
  await settled();

  expect(await stored('parcels')).toEqual(['ship-requested A', 'shipped A', 'shipped B']);
  expect(await instance('A')).toMatchObject({
    ended: true,
    deadlines: [],
    steps: [{ on: 'placed', published: ['charge-requested'] }, { methods: ['charged'] }, { on: 'shipped' }],
    unhandled: [{ on: 'charged' }],
  });
  expect((await admin.scheduled()).items).toEqual([]);
  expect((await admin.status()).sagas).toEqual([{ name: 'checkout', open: 0, oldestAt: null }]);
});

it('refunds at the deadline while shipping holds the key behind a dead letter', async () => {
  const charging = group('charging', {}, ({ orderId }) => bus.publish(new Charged(orderId)), [ChargeRequested]);
  const shipping = group('shipping', {}, () => Promise.reject(new PermanentError('No such address')), [ShipRequested]);
  const { bus, admin, settled, stored } = await startSaga({ providers: [checkout(), charging, shipping] });
  await bus.publish(new Placed('A'));
  await settled(true);
  expect(await admin.deadLetters('shipping')).toMatchObject([{ key: 'A', holdsKey: true }]);
  expect(await stored('charges')).toEqual(['charge-requested A', 'charged A', 'refund-requested A']);
});

it('holds only the instance whose step throws, with none of its effects, until a redrive', async () => {
  let broken = true;
  const before = (step, { sagaId }) =>
    broken && step === 'placed' && sagaId === 'A' && Promise.reject(new Error('Bug'));
  const { bus, admin, settled, stored, instance } = await startSaga({ providers: [checkout({ before })] });
  await bus.publishAll([new Placed('A'), new Placed('B')]);
  await settled();
  await bus.publish(new Charged('A'));
  await settled();
  expect(await stored('charges')).toEqual(['charge-requested B', 'charged A']);
  expect(await admin.deadLetters('checkout')).toMatchObject([{ key: 'A', attempts: 3, error: 'Bug', waiting: 1 }]);

  broken = false;
  await admin.redrive('checkout');
  await settled();
  expect((await instance('A')).steps.map(({ on }) => on)).toEqual(['placed', 'charged']);
});

it('does not repeat what a step has done when the rest of it fails', async () => {
  let runs = 0;
  const { bus, get, admin, settled, stored } = await startSaga({ providers: [checkout({ before: () => runs++ })] });
  const { schedules } = get(Runtime);
  const add = schedules.addWithinStream.bind(schedules);
  let failures = 2;
  schedules.addWithinStream = (events) => add(events).then(() => failures-- > 0 && Promise.reject(new Error('Cut')));
  await bus.publish(new Placed('A'));
  await settled();
  expect({ runs, failed: failures < 0, charges: await stored('charges') }).toEqual({
    runs: 1,
    failed: true,
    charges: ['charge-requested A'],
  });
  expect((await admin.scheduled()).items).toHaveLength(1);
});

it.each([
  ['1d', [['placed', 'charged']]],
  [0, [['placed']]],
])('applies an event that comes before the start if keepEarly is %s', async (keepEarly, methods) => {
  const { bus, settled, instance } = await startSaga({ providers: [checkout({ keepEarly })] });
  await bus.publish(new Charged('A'));
  await settled();
  await expect(instance('A')).rejects.toThrow('has not begun, and has 1 event waiting');
  await bus.publish(new Placed('A'));
  await settled();
  expect((await instance('A')).steps.map((step) => step.methods)).toEqual(methods);
});

it('never fires a deadline that was cancelled after it had come due', async () => {
  const fired: string[] = [];
  @DurableSaga('checkout')
  class Timers {
    @StartOn(Placed, 'orderId') placed(_event, ctx) {
      ctx.deadline('cancelled', '1h');
      ctx.deadline('moved', '1h');
    }
    @On(Charged, 'orderId') async charged(_event, ctx) {
      const { env } = get(Runtime);
      await new ScheduleAdmin(env).hurry((await admin.scheduled()).items[0].dueAt);
      await until('both have come due', async () => (await admin.scheduled()).items.length === 0);
      ctx.cancelDeadline('cancelled');
      ctx.deadline('moved', '2h');
    }
    @OnDeadline('cancelled') @OnDeadline('moved') late() {
      fired.push('late');
    }
  }
  const { bus, get, admin, settled, instance } = await startSaga({ providers: [Timers] });
  await bus.publish(new Placed('A'));
  await settled();
  await bus.publish(new Charged('A'));
  await settled();
  expect({ fired, passed: (await instance('A')).unhandled.length }).toEqual({ fired: [], passed: 2 });
  await settled(true);
  expect(fired).toEqual(['late']);
});

it('keeps open instances through a change of the class', async () => {
  const first = await startSaga({ providers: [checkout()] });
  await first.bus.publishAll([new Placed('A'), new Placed('B')]);
  await first.settled();
  await first.close();

  @DurableSaga('checkout', { retry: { attempts: 2, delay: 1 } })
  class Changed {
    reminders = 0;
    @IsDate() chargedAt?: Date;
    gone: string | undefined = 'default';
    constructor(@Inject('LIMITS') private readonly limits) {}
    @StartOn(Placed, 'orderId') placed() {}
    @On(Charged, 'orderId') charged(_event, ctx) {
      this.reminders +=
        this.limits.step() + (this.chargedAt ? this.chargedAt.getUTCFullYear() : 0) + (this.gone ? 0 : 10_000);
      [this.chargedAt, this.gone] = [ctx.occurredAt, undefined];
    }
  }
  const providers = [Changed, { provide: 'LIMITS', useValue: { step: () => 1 } }];
  const { bus, admin, settled, instance } = await startSaga({ providers, namespace: first.namespace });
  const occurredAt = '2020-01-01T00:00:00.000Z';
  await bus.publishAll([new Charged('A'), new Charged('A')], { occurredAt });
  await settled();
  await settled(true);
  expect((await instance('A')).state).toEqual({ paid: false, reminders: 12_022, chargedAt: occurredAt });
  expect((await admin.deadLetters('checkout')).map(({ error }) => error)).toEqual(
    Array(2).fill('Changed has no @OnDeadline("shipped"). Deploy a version that has, or skip this entry.'),
  );
});

it.each([
  ['no instance ID', () => undefined, () => {}, 'The correlation of Faulty.placed gives no instance ID'],
  ['a Set', 'orderId', (saga) => (saga.seen = new Set()), 'The state of Faulty cannot be stored: "seen" is a Set'],
  ['a helper', 'orderId', (saga) => (saga.log = new Logger()), '"log" holds a Logger, which would lose its methods'],
  ['a plain event', 'orderId', (_saga, ctx) => ctx.publish({}), 'is not an event'],
  [
    'an unknown deadline',
    'orderId',
    (_saga, ctx) => ctx.deadline('shiped', '1h'),
    'Faulty has no @OnDeadline("shiped")',
  ],
])('makes a dead letter at once for %s', async (_what, correlate, act, error) => {
  @DurableSaga('checkout')
  class Faulty {
    @StartOn(Placed, correlate as never) placed(_event, ctx) {
      act(this, ctx);
    }
  }
  const { bus, admin, settled } = await startSaga({ providers: [Faulty] });
  await bus.publish(new Placed('A'));
  await settled();
  expect(await admin.deadLetters('checkout')).toMatchObject([{ attempts: 1, error: expect.stringContaining(error) }]);
});

it('fails the boot by name for bad wiring', async () => {
  @DurableSaga('a')
  class NoStart {}
  @DurableSaga('a')
  class NoCorrelation {
    @StartOn(Placed, undefined as never) placed() {}
  }
  class Unmarked {
    @On(Placed, 'orderId') placed() {}
  }
  @DurableSaga('a')
  class BadField {
    seen = new Map();
    @StartOn(Placed, 'orderId') placed() {}
  }
  const faults = [
    [[NoStart], 'NoStart can never begin'],
    [[NoCorrelation], 'The correlation of @StartOn on NoCorrelation.placed'],
    [[Unmarked], 'Add @DurableSaga'],
    [[BadField], 'The state of BadField cannot be stored'],
    [[checkout({ order: 'none' })], 'no option "order"'],
    [[checkout(), group('checkout', {}, () => {})], 'Give the saga a name of its own'],
  ] as const;
  for (const [providers, message] of faults)
    await expect(startApp({ providers: [...providers] })).rejects.toThrow(message);
});

it("refuses to import a saga's history, whose steps would be carried out again", async () => {
  const { admin } = await startSaga({ providers: [checkout()] });
  const line = { topic: 'saga.checkout', type: 'saga.step', key: 'A', version: 1, data: {} };
  expect(await admin.importLines([JSON.stringify(line)])).toEqual({ imported: 0, existing: 0, rejected: 1 });
});
