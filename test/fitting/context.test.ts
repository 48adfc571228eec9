import { AsyncLocalStorage } from 'node:async_hooks';
import { expect, it } from '@jest/globals';
import { startApp } from '../support/app.js';
import { paid } from '../support/events.js';
import { group } from '../support/groups.js';
import { until } from '../support/until.js';

it.each([
  ['swallows the failure', (_meta, next) => next().catch(() => {}), 'Declined'],
  ['does not wait', (_meta, next) => void new AsyncLocalStorage().run(1, next), 'Declined'],
  ['forgets to call next', () => {}, 'without calling "next"'],
])('does not acknowledge an event if run %s', async (_what, run, error) => {
  const providers = [group('billing', { retry: { attempts: 1 } }, () => Promise.reject(new Error('Declined')))];
  const { bus, logs } = await startApp({ providers, context: { capture: () => undefined, run } });
  await bus.publish(paid('A'));
  expect((await until('it is dead', () => logs.find(({ msg }) => msg.startsWith('Dead letter')))).error).toContain(
    error,
  );
});
