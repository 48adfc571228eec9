import { describe, expect, it } from '@jest/globals';
import { Test } from '@nestjs/testing';
import { EventStore, type TopicOptions } from 'nestjs-streambus';
import { StreamBusTestingModule } from 'nestjs-streambus/testing';
import { startArchived } from '../archive/fixtures/archived.js';
import { startApp } from '../support/app.js';
import { onCleanup } from '../support/cleanup.js';
import { paid } from '../support/events.js';
import { Account, history } from './fixtures/account.js';
import { balancesOf, deposit, Frozen, keysOf, Moved, transfer, Wallet } from './fixtures/wallets.js';

const STORES: Record<string, (wallets?: TopicOptions) => Promise<EventStore>> = {
  'in Redis': async (wallets = {}) => (await startApp({ topics: { wallets } })).get(EventStore),
  // With the default patience, since a thousand keys take a while on a busy machine.
  'with an archive': async (wallets = {}) => (await startArchived({ topics: { wallets } })).store,
  async 'in the test kit'(wallets = {}) {
    const imports = [StreamBusTestingModule.forRoot({ topics: { wallets } })];
    const app = await (await Test.createTestingModule({ imports }).compile()).init();
    onCleanup(() => app.close());
    return app.get(EventStore);
  },
};

const asRepeat = (receipts) => receipts.map((receipt) => ({ ...receipt, duplicate: true }));

describe.each(Object.entries(STORES))('%s', (_, start) => {
  it('stores the events of several keys together, and gives decide their states and versions', async () => {
    const store = await start();
    await deposit(store, 'a', 10);
    const seen: unknown[] = [];
    const receipts = await store.transact(
      keysOf('a', 'b'),
      ({ from, to }, versions) => (
        seen.push([from.pence, to.pence, versions]),
        [new Moved('a', -3), new Moved('b', 3), new Moved('a', -1)]
      ),
      { meta: { by: 'till' } },
    );
    expect(seen).toEqual([[10, 0, { from: 1, to: 0, freeze: 0 }]]);
    expect(receipts.map(({ version }) => version)).toEqual([2, 1, 3]);
    expect(await balancesOf(store, 'a', 'b')).toEqual([6, 3]);
    expect((await history(store, 'wallets', 'b')).map(({ id, meta }) => [id, meta])).toEqual([
      [receipts[1]!.id, { by: 'till' }],
    ]);
  });

  it('decides again when a key that it only read has changed', async () => {
    const store = await start();
    await deposit(store, 'a', 10);
    await transfer(store, 'a', 'b', 1);
    let freezing;
    const meanwhile = () => (freezing ??= store.append('wallets', 'freeze', [new Frozen()]));
    await expect(transfer(store, 'a', 'b', 1, { meanwhile })).rejects.toThrow('Frozen');
    expect(await balancesOf(store, 'a', 'b')).toEqual([9, 1]);
  });

  it('lets only one of two commands pass that each read what the other writes', async () => {
    const store = await start();
    await Promise.all([deposit(store, 'a', 5), deposit(store, 'b', 5)]);
    const spend = (wallet) =>
      store.transact(keysOf('a', 'b'), ({ from, to }) => (from.pence + to.pence < 8 ? [] : [new Moved(wallet, -8)]));
    expect((await Promise.all([spend('a'), spend('b')])).flat()).toHaveLength(1);
  });

  it('shows decide only states of one moment, while transfers race', async () => {
    const store = await start();
    await deposit(store, 'a', 100);
    const sums = new Set<number>();
    const move = async (from, to) => {
      for (let n = 0; n < 25; n++)
        await transfer(store, from, to, 1 + (n % 3)).catch(({ message }) => expect(message).toMatch(/^Only/));
    };
    const audit = async () => {
      for (let n = 0; n < 50; n++)
        await store.transact(keysOf('a', 'b'), ({ from, to }) => (sums.add(from.pence + to.pence), []), {
          attempts: 1,
        });
    };
    await Promise.all([move('a', 'b'), move('a', 'b'), move('b', 'a'), audit()]);
    expect([...sums]).toEqual([100]);
  });

  it('names the key when it runs out of attempts', async () => {
    const store = await start();
    await deposit(store, 'a', 10);
    const meanwhile = () => store.execute(Wallet, 'b', () => [new Moved('b', 1)]);
    await expect(transfer(store, 'a', 'b', 1, { meanwhile, attempts: 5 })).rejects.toMatchObject({
      code: 'VERSION_CONFLICT',
      key: 'b',
      expected: 4,
      actual: 5,
      message: expect.stringMatching(/all 5 attempts.*Key "b"/),
    });
    expect(await balancesOf(store, 'a', 'b')).toEqual([10, 5]);
  });

  it('takes one key under two names, and a thousand keys', async () => {
    const store = await start();
    await deposit(store, 'a', 999);
    expect((await transfer(store, 'a', 'a', 5)).map(({ version }) => version)).toEqual([2, 3]);
    const staff = Array.from({ length: 999 }, (_1, n) => `w${n}`);
    const keys = Object.fromEntries(['a', ...staff].map((key) => [key, [Wallet, key] as const]));
    const pay = () =>
      store.transact(keys, () => [new Moved('a', -999), ...staff.map((key) => new Moved(key, 1))], {
        command: { id: 'payroll', input: null },
      });
    const receipts = await pay();
    expect(await pay()).toEqual(asRepeat(receipts));
    expect(await balancesOf(store, 'a', 'w0', 'w998')).toEqual([0, 1, 1]);
  });

  it('refuses with the remedy what it could not store as one, and stores nothing', async () => {
    const store = await start();
    const first = new Moved('a', 1);
    const many = Object.fromEntries(Array.from({ length: 1_001 }, (_1, n) => [n, [Wallet, n]]));
    const cases: [keys: any, events: object[], code: string, remedy: RegExp][] = [
      [{ a: [Wallet, 'a'], b: [Account, 'b'] }, [first], 'INVALID_CONFIG', /in one topic, or use a saga/],
      [keysOf('a', 'b'), [first, new Moved('c', 1)], 'INVALID_EVENT', /"c", which was not loaded.*add that key/],
      [{ from: [Wallet, 'a'], to: [Wallet, ''] }, [first], 'INVALID_EVENT', /The key for "to" is empty/],
      [keysOf('a', 'b'), [first, new Frozen()], 'INVALID_EVENT', /give its @EventType a "key"/],
      [keysOf('a', 'b'), [first, paid('a')], 'INVALID_EVENT', /belongs to topic "payments"/],
      [keysOf('a', 'b'), [first, new Moved('b', 0.5)], 'INVALID_EVENT', /At index 1/],
      [keysOf('a', 'b'), Array.from({ length: 1_001 }, () => first), 'EVENT_TOO_LARGE', /at most 1000 events/],
      [many, [], 'EVENT_TOO_LARGE', /at most 1000 keys/],
      [{}, [first], 'INVALID_CONFIG', /as in \{ from/],
      [{ a: Wallet }, [first], 'INVALID_CONFIG', /as in \{ from/],
    ];
    for (const [keys, events, code, remedy] of cases)
      await expect(store.transact(keys, () => events)).rejects.toMatchObject({
        code,
        message: expect.stringMatching(remedy),
      });
    expect(await balancesOf(store, 'a')).toEqual([0]);
  });

  it('takes only one key of a topic with partitions', async () => {
    const store = await start({ partitions: 4 });
    const run = () => store.execute(Wallet, 'a', () => [new Moved('a', 5)], { command: { id: 1, input: 5 } });
    const receipts = await run();
    expect(await run()).toEqual(asRepeat(receipts));
    await expect(transfer(store, 'a', 'b', 1)).rejects.toMatchObject({
      code: 'INVALID_CONFIG',
      message: expect.stringContaining('in a topic without partitions'),
    });
  });

  it('gives a repeated command its first receipts without deciding, and refuses another use of its ID', async () => {
    const store = await start();
    await deposit(store, 'a', 5);
    let decisions = 0;
    const run = (input, from = 'a', to = 'b') =>
      transfer(store, from, to, 5, { command: { id: 'T1', input }, meanwhile: () => decisions++ });
    const receipts = await run({ pence: 5, at: new Date(0) });
    expect(await run({ at: new Date(0), pence: 5 })).toEqual(asRepeat(receipts));
    const conflict = { code: 'DUPLICATE_CONFLICT', message: expect.stringMatching(/^Command "T1" has already run/) };
    await expect(run({ pence: 500, at: new Date(0) })).rejects.toMatchObject(conflict);
    const elsewhere = store.transact(keysOf('c', 'd'), () => [new Moved('c', 5)], {
      command: { id: 'T1', input: { pence: 5, at: new Date(0) } },
    });
    await expect(elsewhere).rejects.toMatchObject(conflict);
    await expect(run(new Map([['pence', 5]]))).rejects.toMatchObject({ code: 'INVALID_EVENT' });
    expect([decisions, ...(await balancesOf(store, 'a', 'b', 'c'))]).toEqual([1, 0, 5, 0]);
  });

  it('counts a command once that is made many times at once, though its twins would be refused', async () => {
    const store = await start();
    await deposit(store, 'a', 5);
    const options = { command: { id: 'T1', input: 5 }, attempts: 1 };
    const all = await Promise.all(Array.from({ length: 10 }, () => transfer(store, 'a', 'b', 5, options)));
    const first = all.find(([receipt]) => !receipt!.duplicate);
    expect(all.filter((receipts) => receipts !== first)).toEqual(Array.from({ length: 9 }, () => asRepeat(first)));
  });

  it('does not remember a command that stored nothing', async () => {
    const store = await start();
    const options = { command: { id: 'T1', input: 5 } };
    await expect(transfer(store, 'a', 'b', 5, options)).rejects.toThrow('Only 0');
    expect(await store.transact(keysOf('a', 'b'), () => [], options)).toEqual([]);
    await deposit(store, 'a', 5);
    expect((await transfer(store, 'a', 'b', 5, options)).map(({ duplicate }) => duplicate)).toEqual([false, false]);
  });

  it('applies every event that had occurred by a time, also one that was recorded late', async () => {
    const store = await start();
    for (const [pence, day] of [
      [1, '01-10'],
      [10, '02-10'],
      [1_000, '01-20'],
    ] as const)
      await store.append('wallets', 'a', [new Moved('a', pence)], { occurredAt: `2024-${day}T00:00:00Z` });
    const asOf = '2024-01-31T00:00:00Z';
    expect(await store.load(Wallet, 'a', { asOf })).toEqual({ state: { pence: 1_001 }, version: 2 });
    expect((await store.load(Wallet, 'a', { asOf, toVersion: 2 })).state.pence).toBe(1);
    expect((await history(store, 'wallets', 'a', { asOf, fromVersion: 2 })).map(({ version }) => version)).toEqual([3]);
  });
});
