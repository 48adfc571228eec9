import { AsyncLocalStorage } from 'node:async_hooks';
import { expect, it } from '@jest/globals';
import { Apply, type HandlerContext, OnBroadcast, Projection } from 'nestjs-streambus';
import { startApp } from '../support/app.js';
import { paid, Paid } from '../support/events.js';
import { group } from '../support/groups.js';
import { until } from '../support/until.js';

const accounts = (count: number) => Array.from({ length: count }, (_, n) => paid(`k${n}`, n));

it('starts every handler, @Apply and listener from a clean async context', async () => {
  const tenants = new AsyncLocalStorage<string>();
  const inherited: Record<string, unknown[]> = { handler: [], apply: [], listener: [] };
  const enter = (reader: string, { pence }: Paid) => {
    inherited[reader].push(tenants.getStore());
    if (pence % 2 === 0) tenants.enterWith(`tenant ${pence}`);
  };
  @Projection('tenants')
  class Reader {
    @Apply(Paid) applied(event: Paid) {
      enter('apply', event);
    }
    @OnBroadcast(Paid) heard(event: Paid) {
      enter('listener', event);
    }
  }
  const billing = group('billing', { concurrency: 2 }, (event) => enter('handler', event));
  const { bus } = await tenants.run('the boot', () => startApp({ providers: [billing, Reader] }));
  await bus.publishAll(accounts(20));
  await Promise.all(accounts(20).map((event) => bus.broadcast(event)));
  await until('all have run', () => Object.values(inherited).every((runs) => runs.length === 20));
  expect(Object.values(inherited).flat().filter(Boolean)).toEqual([]);
});

it("gives each of a group's handlers its own event, meta and async context", async () => {
  const tenants = new AsyncLocalStorage<string>();
  const seen: unknown[] = [];
  const meddle = (event: any, ctx: HandlerContext) => {
    seen.push([[...event.extra], ctx.meta.till, tenants.getStore()]);
    event.extra.pop();
    ctx.meta.till = 'changed';
    tenants.enterWith('changed');
  };
  const { bus } = await startApp({ providers: [group('billing', {}, meddle), group('billing', {}, meddle)] });
  await bus.publish(paid('A', 1, ['tea', 'milk']), { meta: { till: 7 } });
  await until('both have run', () => seen.length === 2);
  expect(seen).toEqual(Array(2).fill([['tea', 'milk'], 7, undefined]));
});

it.each([
  ['at once', (compute: () => void) => compute()],
  ['after an await', (compute: () => void) => Promise.resolve().then(compute)],
])('lets the event loop turn between handlers that compute %s, in every group', async (_, how) => {
  let [runs, inThisTurn, most] = [0, 0, 0];
  function compute() {
    if (inThisTurn++ === 0) setImmediate(() => (inThisTurn = 0));
    most = Math.max(most, inThisTurn);
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 25);
    runs++;
  }
  const providers = ['billing', 'mail'].map((name) => group(name, { lease: '1s' }, () => how(compute)));
  const { bus } = await startApp({ providers });
  await bus.publishAll(accounts(24));
  await until('all have run', () => runs >= 48);
  expect(most).toBeLessThanOrEqual(2);
});
