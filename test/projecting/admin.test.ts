import { expect, it } from '@jest/globals';
import { BusAdmin } from 'nestjs-streambus';
import { connect, startApp } from '../support/app.js';
import { paid } from '../support/events.js';
import { until } from '../support/until.js';
import { payments, startProjecting, totals } from './fixtures/projections.js';

it('shows and repairs a projection from a process without its class', async () => {
  const { app, bus, namespace } = await startApp();
  await bus.publishAll(payments('A', 1, 2));
  const pod = await startProjecting([totals({ from: 'now', commutative: true })], { namespace });
  const { id } = await bus.publish(paid('A', 3));
  await pod.caughtUp();
  const { admin } = await startProjecting([], { namespace });
  expect(await admin.status()).toMatchObject([{ name: 'totals', version: 1, state: 'live', lag: 0, jobs: [] }]);
  const { events } = await app.get(BusAdmin).trace('payments', 'A');
  expect(events.map(({ steps }) => steps[0].state)).toEqual(['not-handled', 'not-handled', 'done']);

  expect(await admin.replay('totals')).toEqual({ read: 3, applied: 2, skipped: 1 });
  expect(await admin.rebuild('totals')).toMatchObject({ generation: 2 });
  expect(await admin.get('totals', 'A')).toBe(6);
  const { jobs, streams } = await admin.statusOf('totals');
  expect(jobs.map(({ kind, state }) => `${kind} ${state}`)).toEqual(['rebuild done', 'replay done']);
  expect(jobs[1]).toMatchObject({ from: '0-0', dryRun: false, request: { kind: 'replay', force: false } });
  expect(streams).toMatchObject([{ stream: 'payments', covered: [['0-0', id]] }]);
  await expect(admin.cancel('total', jobs[0].id)).rejects.toMatchObject({ code: 'NOT_FOUND' });
  await expect(admin.statusOf('total')).rejects.toMatchObject({
    code: 'NOT_FOUND',
    message: expect.stringContaining('totals'),
  });
});

it('cancels a job that waits behind another', async () => {
  const { bus, admin, caughtUp } = await startProjecting([totals()]);
  await bus.publishAll(payments('A', 1, 100));
  await caughtUp();
  const slow = await admin.submit('totals', { kind: 'replay', rate: 1 });
  const waiting = await admin.submit('totals', { kind: 'rebuild' });
  for (const { id } of [waiting, slow]) {
    expect(await admin.cancel('totals', id)).toBe(true);
    await expect(admin.follow('totals', id)).rejects.toMatchObject({ code: 'CANCELLED' });
  }
  expect([await admin.cancel('totals', slow.id), (await admin.statusOf('totals')).generation]).toEqual([false, 1]);
});

it('refuses a job that no process would run, and removes only a projection that none holds', async () => {
  const pod = await startProjecting([totals()]);
  const { namespace } = pod;
  const { admin, bus, status } = await startProjecting([], { namespace });
  await pod.read('totals', { after: await bus.publish(paid('A', 1)) });
  await expect(admin.remove('totals')).rejects.toMatchObject({ code: 'INVALID_CONFIG' });
  await pod.close();
  await bus.publishAll(payments('A', 2, 4));
  expect(await status()).toMatchObject({ state: 'idle', lag: 3 });
  await expect(admin.replay('totals')).rejects.toThrow('Start the application');

  await admin.remove('totals');
  const redis = connect();
  expect([await admin.status(), await redis.keys(`${namespace}:*totals*`)]).toEqual([[], []]);
  expect(await redis.exists(`${namespace}:{${namespace}:payments}:needs`)).toBe(0);
});

it('gives each process its own copy of a projection in memory, and no hold on retention after it stops', async () => {
  const providers = [totals({ store: 'memory' })];
  const first = await startProjecting(providers);
  const { namespace } = first;
  const after = await first.bus.publishAll(payments('A', 1, 3));
  const second = await startProjecting(providers, { namespace });
  for (const { read } of [first, second]) expect(await read('totals', { after })).toEqual({ A: 6 });
  const needs = () => connect().hlen(`${namespace}:{${namespace}:payments}:needs`);
  await until('both hold retention back', async () => (await needs()) === 2);
  await Promise.all([first.close(), second.close()]);
  expect(await needs()).toBe(0);
});
