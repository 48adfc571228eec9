import { expect, it } from '@jest/globals';
import { Aggregate, Apply, EventStore, EventType } from 'nestjs-streambus';
import { z } from 'zod';
import { connect, startApp, warnings } from '../support/app.js';
import { Paid } from '../support/events.js';
import { payments } from './fixtures/account.js';
import { nextMillisecond } from '../support/until.js';

/** The payments that a load has applied. One that takes a snapshot applies each more than once. */
const applied = new Set<number>();

/** An aggregate whose `value` is what `make` gives for the last event. */
function holding(make: (event: Paid) => unknown, options: { version?: number } = { version: 1 }) {
  @Aggregate({ topic: 'payments', snapshotEvery: 10, ...options })
  class Holder {
    pence = 0;
    value: any;
    @Apply(Paid) paid(event: Paid) {
      applied.add(event.pence);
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
  async function load(aggregate: new () => any, key = 'A', end?: { toVersion?: number; asOf?: number }) {
    applied.clear();
    return { ...(await store.load(aggregate, key, end)), applied: applied.size };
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
  expect(await load(holding(() => 'new', { version: 2 }))).toMatchObject({ applied: 12, state: { value: 'new' } });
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

it.each([{}, { version: 1 }])('ignores a snapshot of events that Redis has lost, with %j', async (options) => {
  const Holder = holding(() => 1, options);
  const { load, store, namespace, prefix } = await start();
  await load(Holder);
  await connect().del(`${namespace}:payments`, `${prefix}:index`);
  await nextMillisecond();
  await store.append('payments', 'A', payments('A', 12, 101));
  expect(await load(Holder)).toMatchObject({ applied: 12, state: { pence: 1278 } });
});

class Secretive {
  #pence = 1;
  get pence() {
    return this.#pence;
  }
}
/** What a minifier leaves of a #private field that only a method reads. */
const hidden = new WeakMap<object, number>();
const put = (object: object, map: typeof hidden, value: number) => map.set(object, value);
const take = (object: object, map: typeof hidden) => map.get(object);
class Lowered {
  constructor() {
    put(this, hidden, 1);
  }
  pence() {
    return take(this, hidden);
  }
}
/** Its text gives nothing away, but its getter does. */
class Noted {
  tag = {};
  constructor() {
    hidden.set(this.tag, 1);
  }
  get pence() {
    return hidden.get(this.tag);
  }
}
const CLOSED = Object.freeze({ name: 'closed' });
class Status {
  static readonly OPEN = new Status();
}

it.each([
  ['a #private field', () => new Secretive()],
  ['a compiled #private field', () => [{ inner: new Lowered() }]],
  ['a getter that reads a WeakMap', () => new Noted()],
  ['a shared constant', () => new Map([[1, CLOSED]])],
  ['a Proxy', () => new Proxy({}, {})],
  ['a Buffer', () => Buffer.from('a')],
  ['a regular expression', () => /a/g],
  ['a random number', () => Math.random()],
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
  expect(warnings(logs, /^Snapshots are off/)).toHaveLength(1);
});

it('takes no snapshot of a state that the next event would treat differently from its copy', async () => {
  @Aggregate({ topic: 'payments', snapshotEvery: 10 })
  class Running {
    tag = {};
    pence = 0;
    @Apply(Paid) paid({ pence }: Paid) {
      this.pence = (hidden.get(this.tag) ?? 0) + pence;
      hidden.set(this.tag, this.pence);
    }
  }
  const { load, store } = await start();
  await load(Running);
  await store.append('payments', 'A', payments('A', 1, 13));
  expect((await load(Running)).state.pence).toBe(91);
});

it('takes no snapshot of a constant that comes into the state after an earlier snapshot', async () => {
  const Holder = holding(({ pence }) => (pence > 12 ? CLOSED : null));
  const { load, store } = await start();
  await load(Holder);
  await store.append('payments', 'A', payments('A', 10, 13));
  await load(Holder);
  expect((await load(Holder)).state.value).toBe(CLOSED);
});

it('takes snapshots of classes that use `this` in ordinary ways', async () => {
  class Line {
    pence = 0;
    constructor(init: object) {
      Object.assign(this, init);
    }
    get twice() {
      const { pence } = this;
      return { pence: 2 * pence };
    }
    get now() {
      return performance.now();
    }
    self() {
      return this;
    }
  }
  const Holder = holding(({ pence }) => new Line({ pence }));
  const { load } = await start();
  await load(Holder);
  expect(await load(Holder)).toMatchObject({ applied: 0, state: { value: { twice: { pence: 24 } } } });
});

it('stores nothing without a version, and uses its snapshots in this process alone', async () => {
  const Holder = holding(() => [], {});
  const { load, namespace } = await start();
  await load(Holder);
  const [one, other] = [await load(Holder), await load(Holder)];
  expect([one.applied, other.applied, one.state.value === other.state.value]).toEqual([0, 0, false]);
  expect(await connect().keys(`${namespace}:*snapshots*`)).toEqual([]);
  expect((await (await start(namespace)).load(Holder)).applied).toBe(12);
});

it('tells apart nested classes with the same name and text, and then uses the snapshots of other keys', async () => {
  const currency = (code: string) =>
    class Amount {
      code() {
        return code;
      }
    };
  const [Pounds, Euros] = [currency('GBP'), currency('EUR')];
  const Holder = holding(({ account }) => (account === 'A' ? new Pounds() : new Euros()));
  const { load, store, namespace } = await start();
  for (const key of ['B', 'C']) await store.append('payments', key, payments(key, 12));
  for (const key of ['B', 'C']) await load(Holder, key);
  const other = await start(namespace);
  const loads = [await other.load(Holder, 'A'), await other.load(Holder, 'B'), await other.load(Holder, 'C')];
  expect(loads.map((loaded) => `${loaded.state.value.code()} ${loaded.applied}`)).toEqual([
    'GBP 12',
    'EUR 12',
    'EUR 0',
  ]);
});

it('gives earlier states as they were', async () => {
  const Holder = holding(() => 1);
  const { load, store } = await start();
  await load(Holder);
  await store.append('payments', 'A', payments('A', 2, 13));
  expect(await load(Holder, 'A', { toVersion: 11 })).toMatchObject({ version: 11, state: { pence: 66 } });
  expect(await load(Holder, 'A', { toVersion: 13 })).toMatchObject({ applied: 1, state: { pence: 91 } });
  expect(await load(Holder, 'A', { asOf: new Date(1) })).toMatchObject({ version: 0, state: { pence: 0 } });
});

it('takes snapshots of events with a Standard Schema', async () => {
  @EventType('tipped', { topic: 'tips', key: 'to', validate: z.object({ to: z.string() }) })
  class Tipped {
    to = 'A';
  }
  @Aggregate({ topic: 'tips', snapshotEvery: 1 })
  class Tips {
    count = 0;
    @Apply(Tipped) tipped() {
      applied.add(++this.count);
    }
  }
  const { load, bus } = await start();
  await bus.publish(new Tipped());
  await load(Tips);
  expect(await load(Tips)).toMatchObject({ applied: 0, state: { count: 1 } });
});
