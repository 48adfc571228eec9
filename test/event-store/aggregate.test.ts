import { describe, expect, it } from '@jest/globals';
import { IsInt } from 'class-validator';
import { Aggregate, Apply, EventStore, EventType } from 'nestjs-streambus';
import { newNamespace, startApp } from '../support/app.js';
import { Clicked, Paid, paid } from '../support/events.js';
import { Account, history, payments, refunded } from './fixtures/account.js';

const startStore = async () => (await startApp()).get(EventStore);

describe('load', () => {
  it('gives a new instance at version 0 for a key without events', async () => {
    expect(await (await startStore()).load(Account, 'A')).toStrictEqual({ state: new Account(), version: 0 });
  });

  it('counts in its version the events that it does not apply', async () => {
    @Aggregate({ topic: 'payments' })
    class Takings {
      count = 0;
      @Apply(Paid) paid() {
        this.count++;
      }
    }
    const store = await startStore();
    await store.append('payments', 'A', [...payments('A', 2), refunded('A', 'r', 1)]);
    expect(await store.load(Takings, 'A')).toEqual({ state: { count: 2 }, version: 3 });
  });
});

describe('a changed schema', () => {
  @EventType('priced', { topic: 'prices' })
  class PricedInPounds {
    constructor(readonly pounds: unknown) {}
  }
  @EventType('priced', { topic: 'prices', schema: 2, upcast: { 1: ({ pounds }) => ({ pence: pounds * 100 }) } })
  class Priced {
    @IsInt() pence = 250;
  }
  @Aggregate({ topic: 'prices' })
  class OldPrice {
    @Apply(PricedInPounds) priced() {}
  }
  @Aggregate({ topic: 'prices' })
  class Price {
    all: number[] = [];
    @Apply(Priced) priced({ pence }: Priced) {
      this.all.push(pence);
    }
  }

  it('is lifted for new code, and fails old code rather than mislead it', async () => {
    const store = await startStore();
    await store.append('prices', 'A', [new PricedInPounds(2), new Priced()]);
    expect((await store.load(Price, 'A')).state.all).toEqual([200, 250]);
    await expect(store.load(OldPrice, 'A')).rejects.toMatchObject({
      code: 'UNKNOWN_EVENT',
      message: expect.stringMatching(/Version 2 of key "A".*schema 2/),
    });
  });

  it('fails a load and a read at an event that no longer validates', async () => {
    const store = await startStore();
    await store.append('prices', 'A', [new PricedInPounds('two')]);
    await expect(store.load(Price, 'A')).rejects.toMatchObject({ code: 'INVALID_EVENT', path: 'pence' });
    await expect(history(store, 'prices', 'A')).rejects.toMatchObject({ code: 'INVALID_EVENT', path: 'pence' });
  });
});

describe('execute', () => {
  it('decides again from the new state when another writer came between', async () => {
    const store = await startStore();
    const seen: number[] = [];
    const receipts = await store.execute(Account, 'A', async ({ pence }) => {
      if (seen.push(pence) === 1) await store.append('payments', 'A', [paid('A', 7)]);
      return [refunded('A', 'r', pence)];
    });
    expect(seen).toEqual([0, 7]);
    expect(receipts).toMatchObject([{ version: 2 }]);
  });

  it.each([1, 3])('gives up with the conflict after %i attempts', async (attempts) => {
    const store = await startStore();
    const decide = async (_: Account, version: number) => {
      await store.append('payments', 'A', [paid('A', version)]);
      return [refunded('A', 'r', 1)];
    };
    await expect(store.execute(Account, 'A', decide, { attempts })).rejects.toMatchObject({
      code: 'VERSION_CONFLICT',
      actual: attempts,
    });
  });

  it('passes on a refusal, stores nothing for no events, and answers a repeat with the first receipts', async () => {
    const store = await startStore();
    const refusal = new Error('no');
    await expect(store.execute(Account, 'A', () => Promise.reject(refusal))).rejects.toBe(refusal);
    expect(await store.execute(Account, 'A', () => [])).toEqual([]);
    const [first] = await store.execute(Account, 'A', () => [paid('A')]);
    expect(await store.execute(Account, 'A', () => [paid('A')])).toEqual([{ ...first, version: 1, duplicate: true }]);
  });

  it('gets 200 concurrent commands of one process through in two attempts each', async () => {
    const store = await startStore();
    await Promise.all(payments('A', 200).map((event) => store.execute(Account, 'A', () => [event], { attempts: 3 })));
    expect(await store.load(Account, 'A')).toEqual({ state: { pence: 20_100 }, version: 200 });
  });
});

describe('wiring', () => {
  const failsBoot = (message: RegExp, options = {}) =>
    expect(startApp(options)).rejects.toMatchObject({
      code: 'INVALID_CONFIG',
      message: expect.stringMatching(message),
    });

  it.each([[{ retention: { maxLength: 10 } }], [{ stream: 'legacy' }]])(
    'fails the boot on a topic with %j',
    (options) => failsBoot(/@Aggregate/, { topics: { payments: options } }),
  );

  it('fails the boot for an event of another topic', async () => {
    @Aggregate({ topic: 'payments' })
    class Stray {
      @Apply(Clicked) clicked() {}
    }
    await failsBoot(new RegExp(`${Stray.name}.clicked.*"clicks"`));
  });

  it('fails the boot for an asynchronous method', async () => {
    @Aggregate({ topic: 'payments' })
    class Slow {
      @Apply(Paid) async paid() {}
    }
    await failsBoot(new RegExp(`${Slow.name}.paid is asynchronous`));
  });

  it('fails the boot for a bad option, and every later load', async () => {
    @Aggregate({ topic: 'payments', snapshotEvery: 0 })
    class Odd {}
    await failsBoot(/Odd.*snapshotEvery/, { namespace: newNamespace() });
    await expect((await startStore()).load(Odd, 'A')).rejects.toMatchObject({ code: 'INVALID_CONFIG' });
  });

  it('refuses a class that is no aggregate', async () => {
    await expect((await startStore()).load(Date, 'A')).rejects.toThrow('Date is not an aggregate');
  });
});
