import { inspect } from 'node:util';
import { expect, it } from '@jest/globals';
import { BadRequestException, Logger } from '@nestjs/common';
import { Aggregate, Apply, EventStore } from 'nestjs-streambus';
import { pino } from 'pino';
import { connect, startApp, warnings } from '../support/app.js';
import { Paid } from '../support/events.js';
import { payments } from './fixtures/account.js';

let applied = 0;

/** An aggregate whose `value` is what `make` gives for the last event. */
function holding(make: (event: Paid) => unknown, version = 1) {
  @Aggregate({ topic: 'payments', snapshotEvery: 10, version })
  class Holder {
    pence = 0;
    value: any;
    @Apply(Paid) paid(event: Paid) {
      applied++;
      this.pence += event.pence;
      this.value = make(event);
    }
  }
  return Holder;
}

async function start(namespace?: string) {
  const app = await startApp({ namespace });
  const store = app.get(EventStore);
  if (!namespace) await store.append('payments', 'A', payments('A', 12));
  async function load(aggregate: ReturnType<typeof holding>) {
    applied = 0;
    return { ...(await store.load(aggregate, 'A')), applied };
  }
  return { ...app, store, load, prefix: `${app.namespace}:{${app.namespace}:payments}` };
}

class Money {
  constructor(readonly pence: bigint) {}
}

it('restores dates, maps, nested classes and shared references exactly, without the events', async () => {
  const Holder = holding((event) => {
    const money = Object.freeze(new Money(BigInt(event.pence)));
    const value: any = {
      at: new Date(5),
      byId: new Map([[1, money]]),
      all: new Set([money]),
      event,
      list: [NaN, -0, undefined],
    };
    return Object.assign(value, { self: value, bare: Object.create(null) });
  });
  const { load } = await start();
  const fromEvents = await load(Holder);
  const restored = await load(Holder);
  expect([fromEvents.applied, restored.applied, restored.version]).toEqual([12, 0, 12]);
  expect(restored.state).toStrictEqual(fromEvents.state);
  const { value } = restored.state;
  expect(value.self).toBe(value);
  expect(value.all.has(value.byId.get(1))).toBe(true);
  expect(value.byId.get(1)).toBeInstanceOf(Money);
  expect(Object.isFrozen(value.byId.get(1))).toBe(true);
});

it('applies only later events, in another process too, and is untouched by changes to a loaded state', async () => {
  const Holder = holding(() => new Date(1));
  const { load, store, namespace } = await start();
  (await load(Holder)).state.pence = -1;
  await store.append('payments', 'A', payments('A', 2, 13));
  expect(await (await start(namespace)).load(Holder)).toMatchObject({ applied: 2, version: 14, state: { pence: 105 } });
});

it('reads the events once in a process that has not met a nested class', async () => {
  const Holder = holding(() => new Money(1n));
  const { load, namespace } = await start();
  await load(Holder);
  const other = await start(namespace);
  expect([(await other.load(Holder)).applied, (await other.load(Holder)).applied]).toEqual([12, 0]);
});

it('reads the events after the version has changed', async () => {
  const { load } = await start();
  await load(holding(() => 'old'));
  expect(await load(holding(() => 'new', 2))).toMatchObject({ applied: 12, state: { value: 'new' } });
});

it.each([
  ['garbage', () => 'garbage'],
  ['cut short', (text: string) => text.slice(0, -8)],
  ['given another version', (text: string) => text.replace(' 12 ', ' 11 ')],
])('reads the events when the snapshot is %s', async (_, damage) => {
  const Holder = holding(() => 1);
  const { load, prefix } = await start();
  await load(Holder);
  const [redis, key] = [connect(), `${prefix}:snapshots:Holder`];
  await redis.hset(key, 'A', damage((await redis.hget(key, 'A'))!));
  expect(await load(Holder)).toMatchObject({ applied: 12, state: { pence: 78 } });
});

it('ignores a snapshot of events that Redis has lost', async () => {
  const Holder = holding(() => 1);
  const { load, store, namespace, prefix } = await start();
  await load(Holder);
  await connect().del(`${namespace}:payments`, `${prefix}:index`);
  await store.append('payments', 'A', payments('A', 12, 101));
  expect(await load(Holder)).toMatchObject({ applied: 12, state: { pence: 1278 } });
});

class Secretive {
  #pence = 1;
  get pence() {
    return this.#pence;
  }
}
class Status {
  static readonly OPEN = new Status();
}

it.each([
  ['a #private field', () => new Secretive()],
  ['a function', () => () => 1],
  ['a symbol', () => Symbol('open')],
  ['a constant of its class', () => Status.OPEN],
  ['a getter', () => Object.defineProperty({}, 'now', { get: Date.now, enumerable: true })],
  ['a WeakMap', () => new WeakMap()],
  ['a URL', () => new URL('https://example.com')],
])('takes no snapshot of a state with %s, and says so once', async (_, make) => {
  const Holder = holding(make);
  const { load, logs } = await start();
  expect([(await load(Holder)).applied, (await load(Holder)).applied]).toEqual([12, 12]);
  expect(logs.filter(({ msg }) => msg.startsWith('Snapshots are off'))).toHaveLength(1);
});

it("uses snapshots of code that leads into Node's modules and other packages, in another process too", async () => {
  const make = () =>
    holding(({ pence }) => (pence < 0 ? new Logger().log(inspect(pino())) : new BadRequestException().message));
  const { load, namespace, logs } = await start();
  await load(make());
  expect(await (await start(namespace)).load(make())).toMatchObject({ applied: 0, state: { value: 'Bad Request' } });
  expect(warnings(logs, /Snapshots/)).toEqual([]);
});
