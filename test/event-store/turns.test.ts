import { setTimeout as sleep } from 'node:timers/promises';
import { expect, it } from '@jest/globals';
import { EventStore } from 'nestjs-streambus';
import { BRISK, connect, startApp } from '../support/app.js';
import { startProxy } from '../support/proxy.js';
import { redisUrl } from '../support/redis.js';
import { until } from '../support/until.js';
import { balancesOf, deposit, Moved, transfer, Wallet } from './fixtures/wallets.js';

async function startTwo() {
  const one = await startApp();
  const [store, other] = [one.get(EventStore), (await startApp({ namespace: one.namespace })).get(EventStore)];
  await deposit(store, 'a', 1_000_000);
  return { store, other, claims: `${one.namespace}::claims:wallets` };
}

/** Runs commands on wallet "a" without a pause. Gives the function that stops that. */
function hammer(store: EventStore) {
  const state = { isOn: true };
  const hammering = (async () => {
    while (state.isOn) await transfer(store, 'a', 'fast', 1);
  })();
  return () => ((state.isOn = false), hammering);
}

it.each(['store', 'other'])('lets a slow command through beside a fast caller (%s)', async (whose) => {
  const stores = await startTwo();
  const stop = hammer(stores[whose]);
  await transfer(stores.store, 'a', 'slow', 1, { meanwhile: () => sleep(50), attempts: 20 }).finally(stop);
  expect(await balancesOf(stores.store, 'slow')).toEqual([1]);
  await until('no claim is left', async () => (await connect().exists(stores.claims)) === 0);
});

it('gives each of many callers on few wallets a result in a few attempts', async () => {
  const { store } = await startTwo();
  const wallets = ['a', 'b', 'c', 'd'];
  for (const wallet of wallets.slice(1)) await deposit(store, wallet, 1_000_000);
  const call = async (caller) => {
    for (let n = 0; n < 5; n++)
      await transfer(store, wallets[(caller + n) % 4]!, wallets[(caller + 1 + 2 * n) % 4]!, 1, { attempts: 20 });
  };
  await Promise.all(Array.from({ length: 100 }, (_, caller) => call(caller)));
  expect((await balancesOf(store, ...wallets)).reduce((a, b) => a + b)).toBe(4_000_000);
});

it('is held up only for a while by a retry that hangs, or by the claim of a process that has died', async () => {
  const { store, other, claims } = await startTwo();
  let decisions = 0;
  void store.execute(Wallet, 'a', async () => {
    await (++decisions <= 4 ? deposit(other, 'a', 1) : new Promise(() => {}));
    return [new Moved('a', 1)];
  });
  await until('it hangs with a claim', async () => decisions === 5 && (await connect().exists(claims)));
  await Promise.all([store, other].map((each) => transfer(each, 'a', 'b', 1)));
  expect(await balancesOf(store, 'b')).toEqual([2]);
});

it('does not keep those in line waiting for each other in an outage', async () => {
  const proxy = await startProxy(redisUrl());
  const store = (await startApp({ redis: proxy.url, timing: BRISK, publishTimeout: 2_000 })).get(EventStore);
  await deposit(store, 'a', 1_000);
  let decisions = 0;
  const meanwhile = () => ++decisions === 201 && proxy.cut();
  const outcomes = await Promise.allSettled(
    Array.from({ length: 200 }, () => transfer(store, 'a', 'b', 1, { meanwhile })),
  );
  const codes = outcomes.map((outcome) => (outcome.status === 'rejected' ? outcome.reason.code : 'stored'));
  // A call that is under way at the cut may run out of time instead.
  expect(new Set(codes.filter((code) => code !== 'TIMEOUT'))).toEqual(new Set(['stored', 'REDIS_UNAVAILABLE']));
});
