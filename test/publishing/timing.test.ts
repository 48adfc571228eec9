import { expect, it } from '@jest/globals';
import { BusHealth } from 'nestjs-streambus';
import { systemClock } from '../../libs/streambus/src/core/time/clock.js';
import { parseModuleOptions } from '../../libs/streambus/src/nest/module-options.js';
import { startApp } from '../support/app.js';
import { until } from '../support/until.js';

it('waits by the clock and the timing that override its settings', async () => {
  const waits: number[] = [];
  const after = (ms: number, callback: () => void) => (waits.push(ms), systemClock.after(ms, callback));
  const { get } = await startApp({ clock: { ...systemClock, after }, timing: { registryPollMs: 123 } });
  await until('it waits to read the registry again', () => waits.includes(123));
  expect(get(BusHealth).readiness().status).toBe('up');
});

it.each(['clock', 'timing'])('has no public option "%s"', (name) => {
  const options = { redis: 'redis://127.0.0.1', namespace: 'shop', [name]: {} };
  expect(() => parseModuleOptions(options)).toThrow(name);
});
