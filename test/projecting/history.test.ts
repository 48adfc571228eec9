import { expect, it } from '@jest/globals';
import { BusAdmin } from 'nestjs-streambus';
import { connect, startApp } from '../support/app.js';
import { paid } from '../support/events.js';
import { until } from '../support/until.js';
import { payments, startProjecting, totals } from './fixtures/projections.js';

const trimmed = { code: 'HISTORY_TRIMMED' };
const trim = (namespace, length) => connect().xtrim(`${namespace}:payments`, 'MAXLEN', length);

it('refuses a replay, a rebuild and a new version that reach trimmed history, unless they do without it', async () => {
  const { bus, projections, read, namespace, caughtUp } = await startProjecting([totals()]);
  const receipts = await bus.publishAll(payments('A', 1, 5));
  await caughtUp();
  await trim(namespace, 2);
  await expect(projections.replay('totals')).rejects.toMatchObject(trimmed);
  await expect(projections.rebuild('totals')).rejects.toMatchObject(trimmed);
  expect(await projections.replay('totals', { from: receipts[3].id })).toEqual({ read: 2, applied: 0, skipped: 2 });
  expect(await read('totals', { after: await bus.publish(paid('A', 6)) })).toEqual({ A: 21 });

  const next = await startProjecting([totals({ version: 2 })], { namespace });
  await until('the new version says why it is not ready', () => next.notReady()?.includes('trimmed'));
  await next.projections.rebuild('totals', { from: 'oldest' });
  await until('it is ready', () => next.notReady() === undefined);
  expect([await read(), await next.read()]).toEqual([{ A: 21 }, { A: 15 }]);
});

it.each([
  ['that has always been counted', () => {}],
  ['from an earlier release, which counted nothing', (meta) => connect().hdel(meta, 'added')],
])('refuses a rebuild, and says what is gone, after a DEL of a stream %s', async (_, age) => {
  const { bus, projections, read, namespace, caughtUp, get } = await startProjecting([totals()]);
  const events = payments('A', 1, 4);
  await bus.publishAll(events.slice(0, 3));
  await age(`${namespace}:{${namespace}:payments}:meta`);
  await bus.publishAll(events);
  await caughtUp();
  await connect().del(`${namespace}:payments`);
  const removed = async () => (await get(BusAdmin).doctor()).findings.find(({ cause }) => cause === 'removed-outside');
  expect(await removed()).toMatchObject({ level: 'danger', message: expect.stringContaining('had 4 events') });

  expect(await read('totals', { after: await bus.publish(paid('A', 5)) })).toEqual({ A: 15 });
  expect(await removed()).toMatchObject({ message: expect.stringContaining('had 4 events') });
  await expect(projections.rebuild('totals')).rejects.toMatchObject(trimmed);
  await projections.rebuild('totals', { from: 'oldest' });
  expect(await read()).toEqual({ A: 5 });
});

it('refuses a replay and a rebuild over a deleted entry', async () => {
  const { bus, projections, namespace, caughtUp, read } = await startProjecting([totals()]);
  const receipts = await bus.publishAll(payments('A', 1, 5));
  await caughtUp();
  await connect().xdel(`${namespace}:payments`, receipts[2].id);
  await expect(projections.replay('totals')).rejects.toMatchObject(trimmed);
  await expect(projections.replay('totals', { to: receipts[3].id })).rejects.toMatchObject(trimmed);
  for (const from of [undefined, receipts[1].id, receipts[2].id]) {
    await expect(projections.rebuild('totals', { from })).rejects.toMatchObject(trimmed);
  }
  expect(await read()).toEqual({ A: 15 });
  await projections.rebuild('totals', { from: receipts[3].id });
  expect(await read()).toEqual({ A: 9 });
  await projections.rebuild('totals', { from: 'oldest' });
  expect(await read()).toEqual({ A: 12 });
});

it('warns when a rollback returns to a generation that can no longer get a deleted entry', async () => {
  const { bus, projections, namespace, caughtUp, logs } = await startProjecting([totals()]);
  await bus.publish(paid('A', 1));
  await projections.rebuild('totals');
  const [{ id }] = await bus.publishAll(payments('A', 2, 3));
  await caughtUp();
  await connect().xdel(`${namespace}:payments`, id);
  await projections.rollback('totals');
  expect(logs.filter(({ msg }) => msg.includes('will lack deleted'))).toMatchObject([{ id }]);
});

it('fills a new projection from the history that is left only if it says so', async () => {
  const { bus, namespace } = await startApp();
  const after = await bus.publishAll(payments('A', 1, 5));
  await trim(namespace, 2);
  for (const options of [{}, { store: 'memory' as const }, { from: after[1].id }])
    await expect(startProjecting([totals(options)], { namespace })).rejects.toThrow("from: 'oldest'");
  const { read } = await startProjecting([totals({ from: 'oldest' })], { namespace });
  expect(await read('totals', { after: after[4] })).toEqual({ A: 9 });
});

it.each([
  [3, undefined, 15],
  [2, 'HISTORY_TRIMMED', 12],
])('tells whether a trim to %i entries has passed it while it was stopped', async (length, code, sum) => {
  const first = await startProjecting([totals()]);
  const { namespace } = first;
  await first.read('totals', { after: await first.bus.publishAll(payments('A', 1, 2)) });
  await first.close();
  const receipts = await (await startApp({ namespace })).bus.publishAll(payments('A', 3, 5));
  await trim(namespace, length);

  const { status, admin, read } = await startProjecting([totals()], { namespace });
  await until('it has caught up or stalled', () => status().then(({ lag, state }) => lag === 0 || state === 'stalled'));
  const { error } = await status();
  expect(error?.code).toBe(code);
  if (error) await admin.skip('totals', error.event!);
  expect(await read('totals', { after: receipts[2] })).toEqual({ A: sum });
});

it('tells retention the oldest ID that it needs, also while it is stalled', async () => {
  const provider = totals({}, ({ pence }) => pence === 3 && Promise.reject(new Error('no')));
  const { bus, namespace } = await startProjecting([provider]);
  const redis = connect();
  const need = () => redis.hget(`${namespace}:{${namespace}:payments}:needs`, 'projection totals 1');
  expect(await need()).toBe('0-0');
  const receipts = await bus.publishAll(payments('A', 1, 5));
  const [time, sequence] = receipts[1].id.split('-');
  await until(
    'it needs what follows the last applied event',
    async () => (await need()) === `${time}-${+sequence + 1}`,
  );
});
