import { expect, it } from '@jest/globals';
import { BusAdmin, type ConsumerGroupOptions } from 'nestjs-streambus';
import { postgresLedger } from 'nestjs-streambus/postgres';
import { Runtime } from '../../libs/streambus/src/nest/runtime.js';
import { rawFields } from '../projecting/fixtures/projections.js';
import { connect, startApp } from '../support/app.js';
import { paid } from '../support/events.js';
import { expectNothingLeft, group } from '../support/groups.js';
import { freshDatabase } from '../support/postgres.js';
import { until } from '../support/until.js';
import { accounts, startPods } from './fixtures/flow.js';

async function start(options: ConsumerGroupOptions = {}, pods = 2) {
  const service = { down: false, failed: [] as string[], done: [] as string[] };
  const billing = group(
    'billing',
    { concurrency: 4, retry: { attempts: 3 }, breaker: { failures: 5, probeEvery: 100 }, ...options },
    async ({ paymentId }) => {
      await Promise.resolve();
      const fails = service.down || paymentId.startsWith('poison');
      service[fails ? 'failed' : 'done'].push(paymentId);
      if (fails) throw new Error('The partner is down');
    },
  );
  const app = await startPods(pods, { providers: [billing] });
  const flowKey = `${app.namespace}:{${app.namespace}::billing}:flow`;
  const client = connect();
  return {
    ...app,
    service,
    probes: async () => JSON.parse((await client.hget(flowKey, 'breaker')) ?? '{}').probes ?? 0,
    opened: () => until('it is open', async () => (await app.figures()).flow?.state === 'open'),
  };
}

it('sits out an outage with a few probes and no dead letter, and then runs everything in order', async () => {
  const { bus, service, figures, probes, opened, namespace, get, admin } = await start();
  service.down = true;
  await bus.publishAll([...accounts(300, 1), ...accounts(300, 2)]);
  await opened();
  await until('it has probed a while', async () => (await probes()) >= 15);
  const calls = service.failed.length;
  expect(calls).toBeLessThanOrEqual(2 * 4 + 4 + (await probes()));
  expect(service.failed.slice(-10).filter((id, place, all) => id === all[place - 1])).toEqual([]);
  expect(await figures()).toMatchObject({ dead: 0, flow: { reason: 'The partner is down' } });
  expect(
    get(Runtime)
      .supervisor.conditions()
      .filter(({ notReady }) => notReady),
  ).toEqual([]);
  expect((await admin.doctor()).findings).toContainEqual(
    expect.objectContaining({ remedy: expect.stringContaining('breaker close billing') }),
  );

  service.down = false;
  await expectNothingLeft(namespace, 'billing');
  expect(service.done).toHaveLength(600);
  for (const { account } of accounts(300))
    expect(service.done.indexOf(`${account}-1`)).toBeLessThan(service.done.indexOf(`${account}-2`));
  expect(await figures()).toMatchObject({ deadTotal: 0, flow: null });
});

it("spends no probe on an event that the ledger knows, as after a failover that lost the group's place", async () => {
  const ledger = { store: postgresLedger((await freshDatabase()).pool) };
  const options = { ledger, concurrency: 1, breaker: { failures: 2, probeEvery: '1s' } };
  const { bus, service, figures, opened, namespace } = await start(options, 1);
  const known = accounts(150);
  await bus.publishAll(known);
  await until('they have run', async () => (await figures()).succeeded === known.length);
  service.down = true;
  await bus.publishAll(accounts(2, 1, 'first'));
  await opened();
  const redis = connect();
  // Without those two, the probes meet only repeats until the last event.
  for (const [id] of await redis.xrevrange(`${namespace}:payments`, '+', '-', 'COUNT', 2))
    await redis.xdel(`${namespace}:payments`, id);
  await until('they are gone', async () => (await figures()).lost === 2);
  for (const event of known) await redis.xadd(`${namespace}:payments`, '*', ...rawFields(event));
  service.down = false;
  await bus.publish(paid('last'));
  await until('the last has run', () => service.done.includes('last-1'));
  await expectNothingLeft(namespace, 'billing');
  expect(await figures()).toMatchObject({ duplicates: known.length, flow: null });
});

it('is not opened by one poison event', async () => {
  const { bus, figures, pods } = await start({ retry: { attempts: 12 } });
  await bus.publishAll([paid('poison'), ...accounts(20)]);
  await until('it is dead', async () => (await figures()).dead === 1);
  expect(await figures()).toMatchObject({ succeeded: 20, failed: 12 });
  expect(pods.flatMap(({ logs }) => logs.filter(({ msg }) => msg.includes('breaker')))).toEqual([]);
});

it('is not held open by poison events, which then die', async () => {
  const { bus, service, figures, opened } = await start();
  service.down = true;
  await bus.publishAll(accounts(2, 1, 'poison'));
  await opened();
  service.down = false;
  for (let n = 1; (await figures()).dead < 2; n++) {
    await bus.publish(paid('A', n));
    await until('it has run', () => service.done.length === n);
  }
});

it('lets healthy events pass a burst of bad ones, which then die', async () => {
  const { bus, service, figures, opened, probes } = await start({ retry: { attempts: 2, delay: 10 } });
  await bus.publishAll(accounts(200, 1, 'poison'));
  await opened();
  await bus.publishAll(accounts(20));
  await until('the healthy ones have run', () => service.done.length === 20);
  expect(await probes()).toBeLessThan(30);
  for (let n = 1; (await figures()).dead < 200; n++) {
    expect(n).toBeLessThan(100);
    await bus.publish(paid('A', n));
    await until('it has run', () => service.done.length === 20 + n);
    await until('the breaker is open, or all are dead', async () => {
      const { flow, dead } = await figures();
      return flow?.state === 'open' || dead === 200;
    });
  }
}, 120_000);

it('probes a waiting event when all new ones are behind their keys', async () => {
  const { bus, service, opened, namespace } = await start({ breaker: { failures: 2, probeEvery: '1s' } }, 1);
  service.down = true;
  await bus.publishAll(accounts(3, 1));
  await opened();
  service.down = false;
  await bus.publishAll(accounts(3, 2));
  await expectNothingLeft(namespace, 'billing');
  expect(service.done).toHaveLength(6);
});

it('stays open for a pod that starts later, until it is closed by hand', async () => {
  const options = { breaker: { probeEvery: '1h' } } as const;
  const { bus, service, opened, close, namespace } = await start(options, 1);
  service.down = true;
  await bus.publishAll(accounts(30));
  await opened();
  await close();
  let runs = 0;
  const { get, logs } = await startApp({ namespace, providers: [group('billing', options, () => runs++)] });
  await until('it knows', () => logs.some(({ msg }) => msg.includes('breaker is open')));
  expect([runs, await get(BusAdmin).closeBreaker('billing'), await get(BusAdmin).closeBreaker('billing')]).toEqual([
    0,
    true,
    false,
  ]);
  await until('all have run', () => runs === 30);
});
