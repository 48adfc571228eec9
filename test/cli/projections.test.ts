import { expect, it } from '@jest/globals';
import { payments, startProjecting, sumTo, totals } from '../projecting/fixtures/projections.js';
import { startApp } from '../support/app.js';
import { startDocuments } from '../views/fixtures/documents.js';
import { cliOf, HOSTILE } from '../support/cli.js';
import { until } from '../support/until.js';
import { APP_FILE } from './fixtures/app-file.js';

it('replays earlier history once, rebuilds and rolls back', async () => {
  const { bus, namespace } = await startApp();
  await bus.publishAll(payments('A', 1, 10));
  await startProjecting([totals({ from: 'now', commutative: true })], { namespace });
  const { run, json } = cliOf(namespace);

  const replay = await json('replay totals --from - --to +');
  expect(replay.value).toEqual({ read: 10, applied: 10, skipped: 0 });
  expect(replay.stderr).toMatch(/100% +10\/10 events/);
  expect((await run('replay totals')).stdout).toContain('streambus rebuild totals');
  expect((await json('rebuild totals')).value).toMatchObject({ applied: 10, generation: 2 });
  expect((await json('rollback totals')).value).toMatchObject({ generation: 1 });
  const [document, jobs] = await Promise.all([json('projection get totals A'), run('projection jobs totals')]);
  expect(document.value).toBe(sumTo(10));
  expect(jobs.stdout).toMatch(/rollback +done[^]*rebuild +done[^]*replay +done/);
});

it('queries and counts a view that only its pod can read, and prints its text harmlessly', async () => {
  const app = await startDocuments({ store: 'memory' });
  await app.put({ a: { seller: 's1', at: 1 }, [HOSTILE]: { seller: 's1', at: 2 }, c: { seller: 's2', at: 3 } });
  const { json, run } = cliOf(app.namespace);
  const query = 'projection query documents --where {"seller":"s1"}';
  const first = await run(`${query} --order-by at --desc --limit 1`);
  const { items, cursor } = JSON.parse(first.stdout);
  expect([items[0].id, first.stdout.includes('\u202e')]).toEqual([HOSTILE, false]);
  const [second, count, unserved, unread] = await Promise.all([
    json(`${query} --order-by at --desc --cursor ${cursor}`),
    json(`${query} --count`),
    run(`${query} --order-by pence`),
    run('projection query documents --where seller=s1'),
  ]);
  expect([second.value, count.value]).toEqual([{ items: [{ id: 'a', value: { seller: 's1', at: 1 } }] }, 2]);
  expect(unserved).toMatchObject({ code: 1, stderr: expect.stringContaining('Add ["seller", "pence"]') });
  expect(unread).toMatchObject({ code: 2, stderr: expect.stringContaining('Give JSON') });
});

it('cancels a rebuild on Ctrl-C', async () => {
  const { bus, namespace, status, caughtUp } = await startProjecting([totals()]);
  await bus.publishAll(payments('A', 1, 200));
  await caughtUp();
  const rebuild = cliOf(namespace).start('rebuild totals --rate 2');
  await until('it runs', async () => (await status()).jobs[0]?.state === 'running');
  rebuild.signal('SIGINT');
  expect((await rebuild.exited).code).toBe(1);
  expect(await status()).toMatchObject({ generation: 1, jobs: [{ state: 'cancelled' }] });
});

it('skips the event that doctor names, and removes the projection', async () => {
  const failing = totals({}, ({ pence }) => {
    if (pence === 2) throw new Error('Cannot add two');
  });
  const { bus, namespace, status, read, caughtUp, close } = await startProjecting([failing]);
  await bus.publishAll(payments('A', 1, 3));
  await until('it stalls', async () => (await status()).state === 'stalled');
  const { run, json } = cliOf(namespace);

  const remedy = /streambus (projection skip .*)/.exec((await run('doctor')).stdout)![1];
  expect((await run(`${remedy} --yes`)).code).toBe(0);
  await caughtUp();
  expect(await read()).toEqual({ A: 4 });
  await close();
  expect((await run('projection remove totals --yes')).code).toBe(0);
  expect((await json('status')).value.projections).toEqual([]);
});

it('runs the projection itself with --app, and no handler', async () => {
  const { bus, namespace } = await startApp();
  await bus.publishAll(payments('A', 1, 10));
  const { json } = cliOf(namespace);
  const rebuild = await json(['rebuild', 'totals', '--app', APP_FILE]);
  expect(rebuild).toMatchObject({ code: 0, value: { applied: 10 } });
  expect(rebuild.stderr).toContain('The application is loading');
  expect(rebuild.stderr).not.toContain('A handler ran');

  const [document, unheld] = await Promise.all([json('projection get totals A'), json('replay totals')]);
  expect(document.value).toBe(sumTo(10));
  expect(unheld).toMatchObject({ code: 1, stderr: expect.stringContaining('--app') });
});
