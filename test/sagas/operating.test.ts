import { AsyncLocalStorage } from 'node:async_hooks';
import { describe, expect, it } from '@jest/globals';
import { Inject } from '@nestjs/common';
import { DurableSaga, EventType, On, PermanentError, StartOn } from 'nestjs-streambus';
import { givenSaga } from 'nestjs-streambus/testing';
import { SagaStates } from '../../libs/streambus/src/core/sagas/state.js';
import { Runtime } from '../../libs/streambus/src/nest/runtime.js';
import { toFormat3 } from '../../libs/streambus/src/redis/migrating/to-format-3.js';
import { Trimmer } from '../../libs/streambus/src/redis/retention/trimmer.js';
import { startArchived } from '../archive/fixtures/archived.js';
import { connect } from '../support/app.js';
import { until } from '../support/until.js';
import { startSaga, withSagaTools } from './fixtures/app.js';
import { Charged, checkout, Placed, Shipped } from './fixtures/checkout.js';

function movement(type: string, topic: string) {
  @EventType(type, { topic })
  class Movement {
    constructor(
      readonly orderId: string,
      readonly pence = 5,
    ) {}
  }
  return Movement;
}
const [Debited, Credited] = [movement('debited', 'debits'), movement('credited', 'credits')];

const sagaFindings = async (admin) =>
  (await admin.doctor()).findings.filter(({ check, level }) => check === 'sagas' && level !== 'ok');
const idsOf = async (admin, query) => (await admin.sagaInstances('checkout', query)).map(({ id }) => id);

describe.each([
  ['in Redis', startSaga],
  ['with an archive', async (options) => withSagaTools(await startArchived({ topics: {}, ...options }))],
])('%s', (_, start: typeof startSaga) => {
  it('leaves an instance stuck and not moved on when a stream refuses its share, and publishes only the rest on a redrive', async () => {
    const credit = { businessId: 'taken' };
    @DurableSaga('checkout')
    class Paying {
      moved = false;
      @StartOn(Placed, 'orderId') placed() {}
      @On(Charged, 'orderId') charged({ orderId }, ctx) {
        this.moved = true;
        ctx.publish(new Debited(orderId));
        ctx.publish(new Credited('fee'));
        ctx.publish(new Credited(orderId), credit);
        ctx.end();
      }
    }
    const { bus, admin, settled, stored, instance } = await start({ providers: [Paying] });
    await bus.publish(new Credited('other', 1), credit);
    await bus.publish(new Placed('A')).then(() => settled());
    await bus.publish(new Charged('A')).then(() => settled());
    const stuck = { stored: ['debits debited'], notStored: ['credits credited', 'credits credited'] };
    for (let round = 0; round < 2; round++) {
      expect(await admin.sagaInstances('checkout', { stuck: true })).toMatchObject([
        { id: 'A', ended: false, state: { moved: false }, stuck },
      ]);
      expect([await idsOf(admin, {}), await stored('credits')]).toEqual([['A'], ['credited other']]);
      await admin.redrive('checkout').then(() => settled());
    }
    expect(await sagaFindings(admin)).toMatchObject([
      { message: expect.stringMatching(/1 instance stuck.*Stored: debits debited/) },
    ]);

    credit.businessId = 'free';
    await admin.redrive('checkout').then(() => settled());
    expect([await stored('debits'), await stored('credits')]).toEqual([
      ['debited A'],
      ['credited other', 'credited fee', 'credited A'],
    ]);
    expect(await instance('A')).toMatchObject({ ended: true, steps: [{ on: 'placed' }, { on: 'charged' }] });
    expect(await sagaFindings(admin)).toEqual([]);
  });

  it('ends an instance behind its dead letter, once, and refuses an unknown ID', async () => {
    const before = (step, { sagaId }) => (step === 'charged' || sagaId === 'B') && Promise.reject(new Error('Bug'));
    const { bus, admin, settled, instance } = await start({ providers: [checkout({ before })] });
    await bus.publishAll([new Placed('A'), new Placed('B')]).then(() => settled());
    await bus.publish(new Charged('A')).then(() => settled());
    expect(await admin.sagaInstances('checkout', { stuck: true })).toMatchObject([
      { id: 'B', waiting: true },
      { id: 'A', stuck: { reason: 'Bug', deadLetter: expect.stringMatching(/^saga\.checkout\//) } },
    ]);
    const outcomes = await Promise.all(['A', 'A', 'B'].map((id) => admin.endSagaInstance('checkout', id)));
    expect(outcomes.filter(Boolean)).toHaveLength(2);
    await admin.redrive('checkout', { key: 'A' }).then(() => settled());
    expect(await instance('A')).toMatchObject({
      ended: true,
      steps: [{ on: 'placed' }, { on: 'ended by an operator' }],
    });
    expect([await idsOf(admin, {}), (await admin.scheduled()).items]).toEqual([[], []]);
    for (const act of [
      () => admin.endSagaInstance('checkout', 'C'),
      () => admin.moveSagaDeadline('checkout', 'A', 'shipped', { delay: 0 }),
    ])
      await expect(act()).rejects.toMatchObject({ code: 'NOT_FOUND' });
  });

  it('lets a running step decide again after an operator has ended its instance', async () => {
    const before = (step) => step === 'charged' && admin.endSagaInstance('checkout', 'A');
    const { bus, admin, settled, instance } = await start({ providers: [checkout({ before })] });
    await bus.publish(new Placed('A')).then(() => settled());
    await bus.publish(new Charged('A')).then(() => settled());
    expect(await instance('A')).toMatchObject({ ended: true, state: { paid: false }, unhandled: [{ on: 'charged' }] });
  });

  it('says that a deadline was cancelled, does not fire it before a later event, and fires it once it is moved', async () => {
    const { bus, admin, settled, stored, instance } = await start({ providers: [checkout()] });
    await bus.publishAll([new Placed('A'), new Placed('B')]).then(() => settled());
    await admin.pause('checkout');
    await admin.moveSagaDeadline('checkout', 'A', 'shipped', { delay: 1_000 });
    const [{ scheduleId, dueAt }] = (await admin.scheduled()).items;
    expect(await admin.cancelSchedule(scheduleId)).toBe(true);
    await until('it would have been due', () => Date.now() > Date.parse(dueAt));
    await admin.resume('checkout');
    await bus.publish(new Charged('A')).then(() => settled());
    expect(await instance('A')).toMatchObject({
      ended: false,
      deadlines: [{ lost: 'cancelled' }],
      stuck: { reason: /cancelled/ },
    });
    expect([await idsOf(admin, { stuck: true }), await idsOf(admin, { overdue: true })]).toEqual([['A'], ['A']]);
    expect(await sagaFindings(admin)).toHaveLength(1);

    const at = new Date(Date.now() + 300);
    await Promise.all([1, 2].map(() => admin.moveSagaDeadline('checkout', 'A', 'shipped', { at })));
    await until('it has ended', async () => (await instance('A')).ended);
    await settled();
    expect((await stored('charges')).filter((line) => line.startsWith('refund'))).toEqual(['refund-requested A']);
  });

  it('says that a deadline was skipped, and goes on with what waited behind it', async () => {
    const Failing = checkout({ within: 1 });
    Failing.prototype.late = () => Promise.reject(new Error('Bug')) as never;
    const { bus, admin, settled, instance } = await start({ providers: [Failing] });
    await bus.publish(new Placed('A'));
    await until('it is a dead letter', async () => (await admin.deadLetters('checkout')).length);
    await bus.publish(new Charged('A')).then(() => settled());
    await admin.skip('checkout', {}).then(() => settled());
    expect(await admin.sagaInstances('checkout', { stuck: true })).toMatchObject([
      { state: { paid: true }, deadlines: [{ lost: 'skipped' }] },
    ]);
    expect((await instance('A')).stuck).toEqual({ reason: 'Its deadline "shipped" was skipped, and will not fire.' });
  });

  it('pages through the open, the overdue and the waiting, over partitions', async () => {
    const { bus, admin, settled } = await start({
      providers: [checkout()],
      topics: { 'saga.checkout': { partitions: 3 } },
    });
    const ids = Array.from({ length: 40 }, (_1, n) => `${['é', 'Z', 'a'][n % 3]}${n}`);
    await bus
      .publishAll([...ids.map((id) => new Placed(id)), ...ids.map((id) => new Shipped(`early ${id}`))])
      .then(() => settled());
    await admin.pause('checkout');
    for (const id of ids.slice(0, 9))
      await admin.moveSagaDeadline('checkout', id, 'shipped', { at: '2020-01-01T00:00:00Z' });
    async function all(query) {
      const found: string[] = [];
      for (let page = await admin.sagaInstances('checkout', { ...query, limit: 7 }); page.length > 0;) {
        found.push(...page.map(({ id }) => id));
        page = await admin.sagaInstances('checkout', { ...query, limit: 7, cursor: page.at(-1)!.cursor });
      }
      return found.toSorted();
    }
    expect(await all({})).toEqual(ids.toSorted());
    expect(await all({ overdue: true })).toEqual(ids.slice(0, 9).toSorted());
    expect(await all({ waiting: true })).toEqual(ids.map((id) => `early ${id}`).toSorted());
    expect(await sagaFindings(admin)).toMatchObject([{ message: expect.stringContaining('9 instances overdue') }]);
    await expect(admin.sagaInstances('checkout', { cursor: 'soon' })).rejects.toMatchObject({ code: 'INVALID_RANGE' });
  });

  it('keeps its instances through a rename', async () => {
    const first = await start({ providers: [checkout()] });
    await first.bus.publish(new Placed('A')).then(() => first.settled());
    await first.close();
    const Renamed = checkout();
    DurableSaga('purchase', { formerly: 'checkout' })(Renamed);
    const { namespace, database } = first as any;
    const { bus, admin, settled, stored } = await start({
      providers: [Renamed],
      namespace,
      ...(database && { database }),
    });
    await bus.publish(new Charged('A')).then(() => settled());
    expect(await admin.sagaInstances('purchase')).toMatchObject([{ id: 'A', state: { paid: true } }]);
    expect([await stored('charges'), (await admin.status()).sagas![0]!.name]).toEqual([
      ['charge-requested A', 'charged A'],
      'purchase',
    ]);
  });
});

it.each([
  [undefined, 1, 1],
  [true, 2, 0],
  ['ignore', 1, 0],
])('deals with a start for an ended ID as restart: %s says', async (restart, starts, dead) => {
  const { bus, admin, settled, stored } = await startSaga({ providers: [checkout({ restart })] });
  for (const event of [new Placed('A'), new Shipped('A'), new Charged('A'), new Placed('A')])
    await bus.publish(event).then(() => settled());
  const charges = (await stored('charges')).filter((line) => line === 'charge-requested A');
  expect([charges.length, (await admin.deadLetters('checkout')).length]).toEqual([starts, dead]);
  expect(await admin.sagaInstances('checkout')).toMatchObject(starts === 2 ? [{ state: { paid: false } }] : []);
});

it('holds the instance of an event that it cannot read, so that its deadline does not pass it', async () => {
  const { bus, admin, settled, stored, namespace } = await startSaga({ providers: [checkout()] });
  await bus.publishAll([new Placed('A'), new Charged('A')]).then(() => settled());
  await connect().xadd(
    `${namespace}:parcels`,
    '*',
    'type',
    'shipped',
    'data',
    '{"orderId":"A"}',
    'meta',
    '{"schema":2}',
  );
  await admin.moveSagaDeadline('checkout', 'A', 'shipped', { delay: 5 });
  await until('it is stuck', async () => (await idsOf(admin, { stuck: true })).length);
  expect(await stored('charges')).not.toContain('refund-requested A');
});

it('stores nothing that comes from what was injected, until a step changes it', async () => {
  @DurableSaga('checkout')
  class Billing {
    @Inject('FEE') injectedLater = 0;
    count = 30;
    label: string;
    url: string;
    left: number;
    seen: unknown[] = [];
    constructor(
      @Inject('TOKEN') readonly token: string,
      @Inject('FEE') readonly fee: number,
      @Inject('CONFIG') config,
    ) {
      [this.label, this.url, this.left] = [`Bearer ${token}`, config.get('url'), config.tries];
    }
    @StartOn(Placed, 'orderId') @On(Charged, 'orderId') step() {
      this.seen.push([
        this.token.length,
        this.fee,
        this.injectedLater,
        this.label.length,
        this.url.length,
        --this.left,
      ]);
    }
  }
  const providersOf = (token, fee, url) => [
    Billing,
    { provide: 'TOKEN', useValue: token },
    { provide: 'FEE', useValue: fee },
    { provide: 'CONFIG', useValue: { get: () => url, tries: 3 } },
  ];
  const first = await startSaga({ providers: providersOf('secret', 30, 'a') });
  await first.bus.publish(new Placed('A')).then(() => first.settled());
  await first.close();
  const { bus, settled, instance } = await startSaga({
    providers: providersOf('new secret', 45, 'bb'),
    namespace: first.namespace,
  });
  await bus.publish(new Charged('A')).then(() => settled());
  const seen = [
    [6, 30, 30, 13, 1, 2],
    [10, 45, 45, 17, 2, 1],
  ];
  expect((await instance('A')).state).toEqual({ count: 30, left: 1, seen });
  await givenSaga(Billing, [new Placed('A')], { inject: ['t', 1, { get: () => '', tries: 3 }] }).thenState({
    left: 2,
    fee: 1,
  });
});

it('keeps what a step has set to the injected value, and gives each instance its own copy of injected data', async () => {
  @DurableSaga('checkout')
  class Quote {
    fee: number;
    todo: string[];
    speed: string;
    constructor(@Inject('CONFIG') private readonly config) {
      [this.fee, this.todo, this.speed] = [config.fee, config.steps, config.get('fast') ? 'fast' : 'slow'];
    }
    @StartOn(Placed, 'orderId') placed() {
      this.fee = this.config.fee;
      this.todo.shift();
    }
    @On(Charged, 'orderId') charged() {}
  }
  const steps = ['pay', 'ship'];
  const providersOf = (fee) => [Quote, { provide: 'CONFIG', useValue: { fee, steps, get: () => true } }];
  const first = await startSaga({ providers: providersOf(30) });
  await first.bus.publishAll([new Placed('A'), new Placed('B')]).then(() => first.settled());
  await first.bus.publish(new Charged('A')).then(() => first.settled());
  await first.close();
  const { bus, settled, instance } = await startSaga({ providers: providersOf(45), namespace: first.namespace });
  await bus.publish(new Charged('B')).then(() => settled());
  for (const id of 'AB') expect((await instance(id)).state).toEqual({ fee: 30, todo: ['ship'] });
  expect(steps).toEqual(['pay', 'ship']);
});

it('keeps a field that only equals an injected value, though the constructor needs that value', () => {
  class Billing {
    count = 30;
    label: string;
    constructor(fee: number) {
      this.label = fee.toFixed(2);
    }
  }
  const opened = new SagaStates(Billing, { args: [30] }).open({ fields: { count: 7 } }, { holdsInjected: true });
  expect(opened.store()).toEqual({ fields: { count: 7 } });
});

it('runs an early event in its own context, and names it when it fails', async () => {
  const tenant = new AsyncLocalStorage();
  let isBroken = true;
  @DurableSaga('checkout')
  class Early {
    seen: unknown[] = [];
    @StartOn(Placed, 'orderId') @On(Charged, 'orderId') step(event) {
      if (isBroken && event instanceof Charged) throw new PermanentError('broken');
      this.seen.push(tenant.getStore());
    }
  }
  const context = { capture: () => undefined, run: (meta, next) => tenant.run(meta.tenant, next) };
  const { bus, admin, settled, instance } = await startSaga({ providers: [Early], context });
  await bus.publish(new Charged('A'), { meta: { tenant: 'early' } }).then(() => settled());
  await bus.publish(new Placed('A'), { meta: { tenant: 'start' } });
  const { reason } = await until('it is stuck', async () => (await instance('A')).stuck);
  expect(reason).toMatch(/event that came before this start has failed.*broken/);
  isBroken = false;
  await admin.redrive('checkout');
  await until('it has started', async () => (await instance('A')).state.seen);
  expect((await instance('A')).state).toEqual({ seen: ['start', 'early'] });
});

it('lists the instances of format 2 by their deadlines', async () => {
  const { bus, get, admin, settled, namespace } = await startSaga({ providers: [checkout()] });
  await bus.publishAll([new Placed('A'), new Placed('B')]).then(() => settled());
  await admin.pause('checkout');
  await admin.moveSagaDeadline('checkout', 'B', 'shipped', { delay: 0 });
  await connect().del(`${namespace}:{${namespace}:saga.checkout}:due-instances`);
  await toFormat3(get(Runtime).env);
  expect(await idsOf(admin, { overdue: true })).toEqual(['B']);
});

it('keeps an early event from retention until it can no longer be applied', async () => {
  const topics = { 'saga.checkout': { retention: { maxLength: 1 } } };
  const { bus, get, admin, settled, instance } = await startSaga({ providers: [checkout()], topics });
  const trim = () => new Trimmer(get(Runtime).env).runOnce(new AbortController().signal);
  await bus.publish(new Charged('A')).then(() => settled());
  for (const event of [new Placed('B'), new Shipped('B')]) await bus.publish(event).then(() => settled());
  await trim();
  await bus.publish(new Placed('A')).then(() => settled());
  expect(await instance('A')).toMatchObject({ state: { paid: true }, unhandled: [] });

  const brief = await startSaga({ providers: [checkout({ keepEarly: 1 })] });
  await brief.bus.publish(new Charged('A')).then(() => brief.settled());
  await until('it is no longer listed', async () => {
    await brief.bus.publish(new Placed(`other ${Math.random()}`));
    return (await idsOf(brief.admin, { waiting: true })).length === 0;
  });
  expect(await idsOf(admin, { waiting: true })).toEqual([]);
});
