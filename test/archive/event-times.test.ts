import { expect, it, jest } from '@jest/globals';
import { settle } from 'nestjs-streambus/testing';
import { timeOfId } from '../../libs/streambus/src/core/log/stream-id.js';
import { Closed, journal, Noted, Opened } from '../sagas/fixtures/journal.js';
import { paid } from '../support/events.js';
import { nextMillisecond, until } from '../support/until.js';
import { startArchived } from './fixtures/archived.js';

const BUSY_MS = 300;

/** Repeats a call, until the process has been busy in one while Redis's time was on its way to it. */
async function hearTheTimeLate({ redis }, call: () => Promise<unknown>) {
  await call();
  const script = redis.script.bind(redis);
  let wasBusy = false;
  const spy = jest.spyOn(redis, 'script').mockImplementation(async (name, ...rest) => {
    const reply = await script(name, ...rest);
    if (name === 'archiving/head') {
      spy.mockRestore();
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, BUSY_MS);
      wasBusy = true;
    }
    return reply;
  });
  await until('the process has been busy', () => call().then(() => wasBusy));
}

it('records an event at a time between its call and its receipt, also just after the process was busy', async () => {
  const { bus, env } = await startArchived({ topics: {} });
  await hearTheTimeLate(env, () => bus.publish(paid('B')));
  for (let n = 1; n <= 20; n++) {
    const calledAt = Date.now();
    const recordedAt = timeOfId((await bus.publish(paid('A', n))).id);
    expect(recordedAt).toBeGreaterThanOrEqual(calledAt);
    expect(recordedAt).toBeLessThanOrEqual(Date.now());
  }
});

it("counts a schedule's delay from its call, also just after the process was busy", async () => {
  const { bus, env, admin } = await startArchived({ topics: {} });
  await hearTheTimeLate(env, () => bus.schedule(paid('B'), { delay: '3h' }));
  const calledAt = Date.now();
  const { scheduleId } = await bus.schedule(paid('A', 2), { delay: '2h' });
  const { items } = await admin.scheduled();
  const { dueAt } = items.find((one) => one.scheduleId === scheduleId)!;
  expect(Date.parse(dueAt)).toBeGreaterThanOrEqual(calledAt + 2 * 3_600_000);
});

it('gives a saga the events of two topics in the order in which a busy process published them', async () => {
  const { bus, env, namespace, database } = await startArchived({ topics: {} });
  await bus.publishAll([new Opened('A'), new Noted('B')]);
  await hearTheTimeLate(env, () => bus.publish(new Closed('B')));
  await bus.publish(new Noted('A', 1));
  await nextMillisecond();
  await bus.publish(new Closed('A'));

  const { app, admin } = await startArchived({ topics: {}, namespace, database, providers: [journal()] });
  await settle(app);
  expect((await admin.sagaInstance('journal', 'A')).state.lines).toEqual(['opened', 'noted 1', 'closed']);
});
