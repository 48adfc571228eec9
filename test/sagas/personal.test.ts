import { describe, expect, it } from '@jest/globals';
import { Test } from '@nestjs/testing';
import { BusAdmin, DurableSaga, EventType, On, Personal, StartOn } from 'nestjs-streambus';
import { givenSaga, settle, StreamBusTestingModule, TestBus } from 'nestjs-streambus/testing';
import { startApp } from '../support/app.js';
import { latch } from '../support/groups.js';

@EventType('joined', { topic: 'deals', key: 'deal', subject: 'person' })
class Joined {
  deal = 'D';
  @Personal() city: string | null = 'London';
  constructor(
    readonly role: 'buyer' | 'seller',
    readonly person: string,
  ) {}
}

@EventType('looked', { topic: 'deals', key: 'deal' })
class Looked {
  deal = 'D';
}

function deal(during = async () => {}) {
  const states: object[] = [];
  @DurableSaga('deal')
  class Deal {
    @Personal() buyer: string | null = '';
    @Personal() seller: string | null = '';
    @Personal() cities: (string | null)[] | null = [];
    @Personal() summary: string | null = null;
    branch = 'London-2';

    @StartOn(Joined, 'deal') @On(Joined, 'deal') joined({ role, city }: Joined) {
      this[role] = city;
      this.cities?.push(city);
    }

    @On(Looked, 'deal') async looked() {
      states.push(structuredClone(this));
      this.summary = `${this.buyer} and ${this.seller}`;
      await during();
    }
  }
  return { Deal, states };
}

async function onRedis(providers) {
  const { app, bus, get } = await startApp({ providers, personalData: { keys: 'redis' }, timing: { keyTrustMs: 300 } });
  const deliver = (...events) => bus.publishAll(events).then(() => settle(app, { timeout: '30s' }));
  return { deliver, erase: (subject) => get(BusAdmin).erase(subject) };
}

async function inKit(providers) {
  return (await Test.createTestingModule({ imports: [StreamBusTestingModule.forRoot()], providers }).compile()).get(
    TestBus,
  );
}

describe.each([
  ['on Redis', onRedis],
  ['in the test kit', inKit],
])('%s', (_, start) => {
  it.each([
    ['ann', { buyer: null, seller: 'London' }],
    ['bob', { buyer: 'London', seller: null }],
  ])("erases %s's fields and those that the two share, though their values are the same", async (subject, own) => {
    const { Deal, states } = deal();
    const bus = await start([Deal]);
    await bus.deliver(new Joined('buyer', 'ann'), new Joined('seller', 'bob'), new Looked());
    await bus.erase(subject);
    await bus.deliver(new Looked());
    expect(states).toEqual([
      { buyer: 'London', seller: 'London', cities: ['London', 'London'], summary: null, branch: 'London-2' },
      { ...own, cities: null, summary: null, branch: 'London-2' },
    ]);
  });
});

it('does not bring back a value that was erased during a step', async () => {
  const [begun, gate] = [latch(), latch()];
  const { Deal, states } = deal(() => (begun.open(), gate.opened));
  const bus = await onRedis([Deal]);
  await bus.deliver(new Joined('buyer', 'ann'));
  const looking = bus.deliver(new Looked());
  await begun.opened;
  await bus.erase('ann');
  gate.open();
  await looking.then(() => bus.deliver(new Looked()));
  expect(states[1]).toMatchObject({ buyer: null, cities: null, summary: null });
});

it('shows marked fields to givenSaga, and runs a saga that says it keeps none', async () => {
  @DurableSaga('counting', { keepsPersonalData: false })
  class Counting {
    count = 0;
    @StartOn(Joined, 'deal') joined() {
      this.count++;
    }
  }
  const history = [new Joined('buyer', 'ann')];
  await expect(givenSaga(deal().Deal, history).thenState({ buyer: 'London' })).resolves.toBeUndefined();
  await expect(givenSaga(Counting, history).thenState({ count: 1 })).resolves.toBeUndefined();
});
