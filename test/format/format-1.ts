import { expect } from '@jest/globals';
import { BusAdmin, EventStore, Projections } from 'nestjs-streambus';
import { connect, startApp } from '../support/app.js';
import { expectNothingLeft, figuresOf } from '../support/groups.js';
import { startRedis } from '../support/redis.js';
import { until } from '../support/until.js';
import { Account, Clicked, Copy, groupOf, NAMESPACE, Paid, topics, Totals } from './domain.js';
import { byAccount, readFixture, YEAR_MS } from './fixture.js';
import { restore } from './image.js';

/** Loads format-1.json into a Redis of the test's own, as if it had been written `years` earlier. */
export async function restoreFormat1({ years = 0 } = {}) {
  const { url } = await startRedis();
  const redis = connect(url);
  await restore(redis, readFixture('format-1.json', years * YEAR_MS));
  return { url, redis, options: { redis: url, namespace: NAMESPACE, topics } };
}

/** Boots today's library on the image, lets it finish the work there, and checks the outcome. */
export async function finishFormat1({ redis, options }: Awaited<ReturnType<typeof restoreFormat1>>) {
  const handled = { billing: [] as string[], mail: [] as string[], audit: [] as string[] };
  const groups = Object.entries(handled).map(([name, ids]) => groupOf(name, ({ id }) => void ids.push(id)));
  const { bus, get, logs } = await startApp({ ...options, providers: [...groups, Totals, Copy] });
  const admin = get(BusAdmin);

  expect(await figuresOf(admin, 'audit')).toMatchObject({ paused: true });
  await admin.resume('audit');
  expect(await admin.deadLetters('billing')).toMatchObject([
    { key: 'held', error: expect.stringContaining('declined') },
  ]);
  expect(await admin.redrive('billing')).toBe(1);

  await until('the schedule has fired', () => handled.billing.includes('scheduled 1'));
  for (const name of Object.keys(handled)) await expectNothingLeft(NAMESPACE, name, { redis });
  const common = { retrying: '12', unknown: '1', scheduled: '1' };
  expect(byAccount(handled.billing)).toEqual({ ...common, held: '13', pending: '12', foreign: '1' });
  const behind = { ...common, done: '3', suspect: '1', skipped: '1', held: '123', pending: '123', foreign: '12' };
  expect(byAccount(handled.mail)).toEqual(behind);
  expect(byAccount(handled.audit)).toEqual(behind);
  for (const row of (await admin.status()).groups) expect(row).toMatchObject({ dead: 0, lost: 0, duplicates: 1 });

  const outcomes = { totals: ['rebuild done', 'rebuild done', 'replay done'], copy: ['rebuild cancelled'] };
  const totals = { done: 3, suspect: 1, skipped: 1, held: 3, pending: 3, retrying: 2, scheduled: 1, foreign: 2 };
  for (const [name, expected] of Object.entries(outcomes)) {
    const ended = await until(`the jobs of ${name} have ended`, async () => {
      const { state, lag, jobs } = await admin.projections.statusOf(name);
      return state === 'live' && lag === 0 && jobs.every((job) => job.endedAt) && jobs;
    });
    expect(ended.map(({ kind, state }) => `${kind} ${state}`).toSorted()).toEqual(expected);
    const { items } = await get(Projections).view(name).list();
    expect(Object.fromEntries(items.map(({ id, value }) => [id, value]))).toEqual(totals);
  }

  expect(await get(EventStore).load(Account, 'done')).toMatchObject({ state: { pence: 3 }, version: 3 });
  expect(await bus.publish(new Paid('done 1'))).toMatchObject({ duplicate: true, version: 1 });
  expect(await bus.publish(new Clicked('help'))).toMatchObject({ version: 3 });

  for (const state of ['waiting', 'refused'] as const) {
    const { items: schedules } = await admin.scheduled({ state });
    expect(schedules).toHaveLength(1);
    expect(await bus.cancel(schedules[0]!.scheduleId)).toBe(true);
  }
  expect(logs.filter(({ level }) => level >= 50)).toEqual([]);
}
