import { setTimeout as work } from 'node:timers/promises';
import { expect, it } from '@jest/globals';
import { group } from '../support/groups.js';
import { until } from '../support/until.js';
import { accounts, startPods } from './fixtures/flow.js';

it.each([1, 8])('lets new events pass a storm of retries, with a concurrency of %i', async (concurrency) => {
  let [retries, healthy] = [0, 0];
  let before = 0;
  const billing = group(
    'billing',
    { concurrency, retry: { attempts: 1000, delay: 1, maxDelay: 1 } },
    async ({ account }, { attempt }) => {
      if (account.startsWith('healthy')) return healthy++ === 0 && (before = retries);

      if (attempt > 1) await work(20).then(() => retries++);
      throw new Error('Still broken');
    },
  );
  const { bus } = await startPods(1, { providers: [billing] });
  await bus.publishAll(accounts(100));
  await until('the storm rages', () => retries > 10);
  await bus.publishAll(accounts(100, 1, 'healthy'));

  await until('the healthy have run', () => healthy === 100);
  // Without fairness each retry that is due goes first, for ever. With it no fetch has more retries than new events.
  expect(retries - before).toBeLessThan(300);
  const after = retries;
  await until('the retries go on', () => retries > after + 10);
});
