import { expect, it } from '@jest/globals';
import { EventStore } from 'nestjs-streambus';
import { QUIET, startMetered } from '../costs/fixtures/meter.js';
import { startApp } from '../support/app.js';
import { Paid, paid } from '../support/events.js';
import { nextMillisecond } from '../support/until.js';
import { Account, history } from './fixtures/account.js';

async function start() {
  const { redis, callsDuring, client } = await startMetered();
  const { get, namespace, bus } = await startApp({ redis, timing: QUIET });
  const store = get(EventStore);
  let n = 0;
  /** Refuses to overdraw. */
  const move = (pence: number) =>
    store.execute(Account, 'A', (account) => {
      if (account.pence + pence < 0) throw new Error(`Only ${account.pence}`);
      const moved = new Paid({ account: 'A', paymentId: `move ${++n}`, pence, extra: account.pence });
      account.pence = NaN;
      return pence === 0 ? [] : [moved];
    });
  const balancesSeen = async () => (await history(store, 'payments', 'A')).map(({ event }) => event.extra);
  return { store, bus, move, balancesSeen, callsDuring, client, namespace };
}

it('runs a command on a key that it has just used in one round trip, and still takes snapshots', async () => {
  const { move, callsDuring, balancesSeen, client } = await start();
  await move(1);
  const scripts = await callsDuring('evalsha', async () => {
    for (let n = 1; n < 100; n++) await move(1);
  });
  // Two round trips would be 198. Snapshots and background work add a few, and more on a slow machine.
  expect(scripts).toBeLessThan(160);
  expect(await balancesSeen()).toEqual(Array.from({ length: 100 }, (_, n) => n));
  expect(await client.keys('*snapshots*')).toHaveLength(1);
});

it('neither refuses, nor appends, nor does nothing from a state that is out of date', async () => {
  const { store, bus, move, balancesSeen } = await start();
  await move(1);
  await bus.publish(paid('A', 10));
  await move(-5);
  await bus.publish(paid('A', -6));
  await expect(move(-1)).rejects.toThrow('Only 0');
  await move(2);
  await bus.publish(paid('A', 3));
  expect(await store.execute(Account, 'A', ({ pence }) => (pence === 2 ? [] : [paid('A', 4, pence)]))).toHaveLength(1);
  expect(await balancesSeen()).toEqual([0, undefined, 11, undefined, 0, undefined, 5]);
});

it('decides once when it refuses from a state that is current', async () => {
  const { store, move } = await start();
  await move(1);
  let decisions = 0;
  await expect(store.execute(Account, 'A', () => Promise.reject(new Error(`Refusal ${++decisions}`)))).rejects.toThrow(
    'Refusal 1',
  );
});

it('notices another history of the same length', async () => {
  const { bus, move, client, namespace } = await start();
  await move(100);
  await client.del(await client.keys(`${namespace}:*payments*`));
  await nextMillisecond();
  await bus.publish(paid('A', 1));
  await expect(move(-50)).rejects.toThrow('Only 1');
});
