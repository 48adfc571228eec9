import { setTimeout as sleep } from 'node:timers/promises';
import { expect, it } from '@jest/globals';
import fc from 'fast-check';
import { postgresProjectionStore } from 'nestjs-streambus/postgres';
import { startChild } from '../support/child.js';
import { paid } from '../support/events.js';
import { freshDatabase } from '../support/postgres.js';
import { until } from '../support/until.js';
import { balances, readBalances } from './fixtures/balances.js';
import { repeat } from './fixtures/repeat.js';
import { payments, startProjecting, sumTo, totals } from './fixtures/projections.js';

const ACCOUNTS = 'ABCDEFGHIJ'.split('');

async function setUp(store: 'redis' | 'postgres', from = 'start') {
  const { pool, url } = await freshDatabase();
  const providers = [totals({ store: store === 'redis' ? store : postgresProjectionStore(pool) }), balances(pool)];
  const app = await startProjecting(providers, { consume: false });
  const load = () => startChild('test/projecting/fixtures/pod.ts', { args: [app.namespace, url, store, from] });
  let next = load();
  async function boot() {
    const pod = next;
    next = load();
    pod.send('boot');
    await pod.waitFor('it has booted', ({ booted }) => booted);
    return pod;
  }
  const views = (after) => {
    const options = { after, timeout: '60s' };
    return Promise.all([app.read('totals', options), readBalances(pool, app.projections, options)]);
  };
  return { ...app, boot, views };
}

it('counts exactly, in Redis and in its own Postgres table, though it is killed again and again under load', async () => {
  const { bus, boot, views, admin } = await setUp('redis');
  const traffic = repeat((n) => bus.publishAll(ACCOUNTS.map((account) => paid(account, n + 1))), 25);
  const positions = async () => (await admin.status()).map(({ streams }) => streams[0].position);

  for (const delayMs of fc.sample(fc.noBias(fc.nat(60)), { seed: 50, numRuns: 10 })) {
    const before = await positions();
    const pod = await boot();
    await until('both have moved', async () => (await positions()).every((id, index) => id !== before[index]));
    await sleep(delayMs);
    expect(await pod.kill()).toMatchObject({ signal: 'SIGKILL' });
  }
  const rounds = await traffic.finish();
  await boot();
  const exact = Object.fromEntries(ACCOUNTS.map((account) => [account, sumTo(rounds.length)]));
  expect(await views(rounds.at(-1))).toEqual([exact, exact]);
}, 400_000);

it.each(['redis', 'postgres'] as const)('resumes a killed rebuild where it was, on %s', async (store) => {
  const { bus, boot, views, admin } = await setUp(store);
  const pod = await boot();
  const after = await bus.publishAll(payments('A', 1, 200));
  await views(after);
  const { id } = await admin.submit('totals', { kind: 'rebuild', rate: 100 });
  await until('it has begun', async () => (await admin.job('totals', id)).progress.read >= 20);
  await pod.kill();
  const killed = await admin.job('totals', id);
  expect(killed.state).toBe('running');

  await boot();
  const counts: number[] = [];
  const done = await admin.follow('totals', id, { onProgress: ({ read }) => counts.push(read) });
  expect(done).toMatchObject({ generation: 2, progress: { read: 200, applied: 200 } });
  expect(Math.min(...counts)).toBeGreaterThanOrEqual(killed.progress.read);
  expect((await views(after))[0]).toEqual({ A: sumTo(200) });
});

it('resumes a killed replay where it was', async () => {
  const { bus, boot, read, admin } = await setUp('redis', 'now');
  await bus.publishAll(payments('A', 1, 200));
  const pod = await boot();
  await until('the pod holds it', async () => (await admin.statusOf('totals')).state !== 'idle');
  const { id } = await admin.submit('totals', { kind: 'replay', rate: 100 });
  await until('it has begun', async () => (await admin.job('totals', id)).progress.read >= 20);
  await pod.kill();
  expect((await read()).A).toBeLessThan(sumTo(200));

  await boot();
  expect((await admin.follow('totals', id)).progress).toEqual({ read: 200, applied: 200, skipped: 0, total: 200 });
  expect(await read()).toEqual({ A: sumTo(200) });
});

it('changes nothing when it wakes after another pod has taken over', async () => {
  const { bus, boot, views, read } = await setUp('redis');
  const traffic = repeat((n) => bus.publishAll(payments('A', n * 5 + 1, n * 5 + 5)), 5);
  const pods = [await boot(), await boot()];
  for (const pod of [...pods, ...pods]) {
    pod.signal('SIGSTOP');
    const goal = traffic.results.length + 20;
    await until('more is published', () => traffic.results.length > goal);
    await read('totals', { after: traffic.results[goal], timeout: '30s' });
    pod.signal('SIGCONT');
  }
  const rounds = await traffic.finish();
  const exact = { A: sumTo(rounds.length * 5) };
  expect(await views(rounds.at(-1))).toEqual([exact, exact]);
});
