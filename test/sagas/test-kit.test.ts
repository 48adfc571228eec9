import { expect, it } from '@jest/globals';
import { Test } from '@nestjs/testing';
import {
  Apply,
  BusAdmin,
  ConsumerGroup,
  Handle,
  OnDeadLetter,
  PermanentError,
  Projection,
  StreamBus,
} from 'nestjs-streambus';
import { postgresProjectionStore } from 'nestjs-streambus/postgres';
import { givenSaga, settle, StreamBusTestingModule, TestBus } from 'nestjs-streambus/testing';
import { startApp } from '../support/app.js';
import { Paid, paid } from '../support/events.js';
import { group } from '../support/groups.js';
import { seeded } from '../support/random.js';
import {
  Charged,
  ChargeRequested,
  checkout,
  Placed,
  RefundRequested,
  Shipped,
  ShipRequested,
} from './fixtures/checkout.js';

async function offline(providers, options = {}) {
  const imports = [StreamBusTestingModule.forRoot({ realistic: true, ...options })];
  const app = await (await Test.createTestingModule({ imports, providers }).compile()).init();
  return { bus: app.get(StreamBus), test: app.get(TestBus) };
}

it('checks a saga by given, when and then', async () => {
  const placed = givenSaga(checkout(), [new Placed('A')]);
  await placed.when(new Charged('A')).thenEvents([new ShipRequested('A')]);
  await placed.when(new Charged('A')).thenState({ paid: true });
  await placed.after('29m').thenDeadlines(['shipped']);
  await placed
    .when(new Charged('A'))
    .after('30m')
    .thenEvents([new ShipRequested('A'), new RefundRequested('A')]);
  await placed.when(new Shipped('A')).thenEnded();
  await expect(placed.after('30m').thenEvents([new RefundRequested('A')])).rejects.toThrow('deep-equal');
  await givenSaga(checkout({ before: () => Promise.reject(new Error('Bug')) }))
    .when(new Placed('A'))
    .thenThrows(/Bug/);
});

it('fires schedules, occurrences and retries in order, each at its time', async () => {
  const runs: string[] = [];
  const billing = group(
    'billing',
    { retry: { delay: '50m', maxDelay: '10h' } },
    ({ account }, { attempt, recordedAt }) => {
      runs.push(attempt > 1 ? 'retry' : `${account} ${recordedAt.toISOString().slice(11, 16)}`);
      if (account === 'flaky' && attempt === 1) throw new Error('Not now');
    },
  );
  const { bus, test } = await offline([billing], { now: '2030-01-01T01:30:00Z' });
  await bus.repeat('hourly', paid('hourly'), { cron: '0 * * * *' });
  await bus.schedule(paid('replaced'), { delay: '5m', name: 'reminder' });
  await bus.schedule(paid('flaky'), { delay: '10m', name: 'reminder' });
  await test.advance('90m');
  expect(runs).toEqual(['flaky 01:40', 'hourly 02:00', 'retry', 'hourly 03:00']);
  expect(test.now).toEqual(new Date('2030-01-01T03:00:00Z'));
});

it('holds a key behind a dead letter, announces it, and forgets business IDs by the clock', async () => {
  const [ran, announced]: string[][] = [[], []];
  @ConsumerGroup('billing')
  class Billing {
    @Handle(Paid) paid({ paymentId }) {
      if (announced.length === 0 && paymentId === 'A-1') throw new PermanentError('Declined');
      ran.push(paymentId);
    }
    @OnDeadLetter() dead({ businessId }) {
      announced.push(businessId);
    }
  }
  const { bus, test } = await offline([Billing]);
  await test.deliver(paid('A', 1), paid('A', 2), paid('B', 1));
  expect(test.deadLetters('billing')).toMatchObject([{ key: 'A', error: 'Declined', holdsKey: true, waiting: 1 }]);
  await test.redrive();
  await test.deliver(paid('B', 1));
  await test.advance('7d');
  await test.deliver(paid('B', 1));
  expect({ ran, announced }).toEqual({ ran: ['B-1', 'A-1', 'A-2', 'B-1'], announced: ['A-1'] });
  await expect(bus.publish(paid('C'), { tx: {}, unique: '1m' })).rejects.toThrow('do not combine');
});

it('runs a projection with its own tables, and fails it without a transaction', async () => {
  @Projection('rows', { store: postgresProjectionStore('POOL') })
  class Rows {
    setup(generation, tx) {
      return tx.query(`CREATE ${generation}`);
    }
    drop() {}
    activate(tx, generation) {
      return tx.query(`VIEW ${generation}`);
    }
    @Apply(Paid) paid({ paymentId }, { tx }) {
      return tx.query(`INSERT ${paymentId}`);
    }
  }
  const statements: string[] = [];
  await (await offline([Rows], { tx: { query: (sql) => statements.push(sql) } })).test.deliver(paid('A'));
  expect(statements).toEqual(['CREATE 1', 'VIEW 1', 'INSERT A-1']);
  await expect((await offline([Rows])).test.deliver(paid('A'))).rejects.toThrow('needs a database');
});

/** Plays a generated flow, and gives every run by group and key. `rest` waits for all retries, schedules and deadlines. */
async function play(seed: number, start) {
  const runs: Record<string, string[]> = {};
  let repaired = false;
  function misbehave(name: string, key: string, what: string, attempt: number) {
    (runs[`${name} ${key}`] ??= []).push(`${what} #${attempt}`);
    const fate = seeded(`${seed} ${name} ${key} ${what}`).below(12);
    if (fate === 0 && !repaired) throw new PermanentError('Never');
    if ((fate === 1 && !repaired) || (fate < 5 && attempt < 3)) throw new Error('Not now');
  }
  const acting = (name: string, events, act, options = {}) =>
    group(
      name,
      { retry: { attempts: 3 }, ...options },
      (event, { key, type, businessId, attempt }) => {
        misbehave(name, key!, businessId ?? type, attempt);
        return act(event);
      },
      events,
    );
  const random = seeded(seed);
  const { bus, now, rest, deadLetters, release } = await start([
    checkout({
      before(step, { sagaId, attempt, deadline, recordedAt }) {
        // From now, since a redrive comes days later only by the test kit's clock.
        if (step === 'placed') deadline('shipped', 36_000_000 + now() - recordedAt.getTime());
        misbehave('checkout', sagaId, step, attempt);
      },
    }),
    acting(
      'charging',
      [ChargeRequested, RefundRequested],
      (event) => event instanceof ChargeRequested && bus.publish(new Charged(event.orderId)),
    ),
    acting('shipping', [ShipRequested], ({ orderId }) =>
      bus.schedule(new Shipped(orderId), { delay: orderId.endsWith('3') ? '20h' : '1h' }),
    ),
    acting('billing', [Paid], () => {}),
  ]);
  for (let n = 1; n <= 12; n++) {
    await bus.publishAll([new Placed(`order ${n}`), paid(`account ${random.below(3)}`, random.below(6))]);
    const name = random.pick([undefined, 'reminder']);
    await bus.schedule(paid(`account ${random.below(3)}`, 10 + n), {
      delay: `${100 + 10 * random.below(9) + n / 100}m`,
      name,
    });
  }
  await rest();
  const dead: Record<string, string[]> = {};
  const names = ['billing', 'charging', 'shipping', 'checkout'];
  for (const name of names)
    dead[name] = (await deadLetters(name))
      .map(({ key, type, attempts, waiting }) => `${key} ${type} ${attempts} ${waiting}`)
      .toSorted();
  repaired = true;
  for (const name of names) await release(name, random.pick(['redrive', 'redrive', 'skip'])).then(rest);
  return { runs, dead };
}

it.each([1, 2, 3, 4, 5, 6])(
  'gives the same effects as Redis, key by key, with seed %i',
  async (seed) => {
    const onTestBus = await play(seed, async (providers) => {
      const { bus, test } = await offline(providers);
      return {
        bus,
        now: () => test.now.getTime(),
        rest: () => test.advance('2d'),
        deadLetters: (name) => test.deadLetters(name),
        release: (name, action) => test[action](name),
      };
    });
    const onRedis = await play(seed, async (providers) => {
      const { app, bus, get } = await startApp({ providers });
      const admin = get(BusAdmin);
      const rest = () => settle(app, { skipDelays: true, timeout: '50s' });
      return {
        bus,
        now: Date.now,
        rest,
        deadLetters: (name) => admin.deadLetters(name),
        release: (name, action) => admin[action](name, {}),
      };
    });
    expect(Object.values(onTestBus.dead).flat().length).toBeGreaterThan(0);
    expect(onRedis).toEqual(onTestBus);
  },
  90_000,
);
