import { setImmediate as nextTurn } from 'node:timers/promises';
import { expect, it } from '@jest/globals';
import { StreamBusError } from 'nestjs-streambus';
import type { Activity } from '../../libs/streambus/src/core/background/activity.js';
import { systemClock } from '../../libs/streambus/src/core/time/clock.js';
import { silentLogger } from '../../libs/streambus/src/core/reporting/silent-logger.js';
import { Supervisor } from '../../libs/streambus/src/core/background/supervisor.js';
import { BRISK } from '../support/app.js';
import { onCleanup } from '../support/cleanup.js';
import { latch } from '../support/groups.js';
import { until } from '../support/until.js';

function setUp() {
  const supervisor = new Supervisor({ logger: silentLogger, clock: systemClock, timing: { ...BRISK, silenceMs: 20 } });
  const steps: string[] = [];
  onCleanup(() => supervisor.drain(0));
  const add = (name: string, own: Partial<Activity> = {}, options?: { first: boolean }) =>
    supervisor.add({ name, start: () => void steps.push(`${name} started`), ...own }, options);
  const notReady = () => supervisor.conditions().flatMap(({ name, notReady: why }) => (why ? [`${name}: ${why}`] : []));
  return { supervisor, steps, add, notReady };
}

it('starts each activity by itself, beside one that fails and one that hangs', async () => {
  const { supervisor, steps, add, notReady } = setUp();
  const hanging = latch();
  let down = true;
  add('failing', { prepare: async () => (down ? Promise.reject(new Error('its store is down')) : undefined) });
  add('hanging', { prepare: () => hanging.opened });
  add('sound');
  await supervisor.boot();
  supervisor.open();
  expect(steps).toEqual(['sound started']);
  await until('the failure is known', () => notReady().join() === 'failing: its store is down,hanging: starting');

  down = false;
  hanging.open();
  await until('all are ready', () => notReady().length === 0);
  expect(steps.toSorted()).toEqual(['failing started', 'hanging started', 'sound started']);
});

it('starts nothing while one that comes first fails, or any is misconfigured', async () => {
  const away = setUp();
  away.add('server', { prepare: () => Promise.reject(new Error('away')) }, { first: true });
  away.add('sound');
  await away.supervisor.boot();
  expect([away.steps, away.notReady()]).toEqual([[], ['bus: away']]);

  const miswired = setUp();
  miswired.add('sound');
  miswired.add('miswired', { prepare: () => Promise.reject(new StreamBusError('INVALID_CONFIG', 'No.')) });
  await expect(miswired.supervisor.boot()).rejects.toMatchObject({ code: 'INVALID_CONFIG' });
  expect(miswired.steps).toEqual([]);
});

it("waits for each activity's drain and then for its stop, whichever other fails", async () => {
  const { supervisor, steps, add } = setUp();
  const later = (step: string) => async () => void steps.push(await nextTurn(step));
  add('broken', { start() {}, drain: () => Promise.reject(new Error('no')), stop: later('broken stopped') });
  add('sound', { start() {}, drain: later('drained'), stop: later('stopped') });
  await supervisor.boot();
  await supervisor.drain(1_000);
  expect(steps).toContain('broken stopped');
  expect(steps.filter((step) => step !== 'broken stopped')).toEqual(['drained', 'stopped']);
});
