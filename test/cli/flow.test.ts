import { expect, it } from '@jest/globals';
import { PermanentError } from 'nestjs-streambus';
import { accounts, startPods } from '../flow/fixtures/flow.js';
import { cliOf, HOSTILE, HOSTILE_SHOWN } from '../support/cli.js';
import { group } from '../support/groups.js';
import { until } from '../support/until.js';

it('shows and closes a breaker, lists retries, and counts and redrives dead letters', async () => {
  const billing = group(
    'billing',
    { concurrency: 1, breaker: { failures: 3, probeEvery: '1h' }, retry: { delay: '1h', maxDelay: '1h' } },
    ({ account }) => {
      throw account.startsWith('bad') ? new PermanentError('Declined') : new Error(HOSTILE);
    },
  );
  const { bus, namespace, figures } = await startPods(1, { providers: [billing] });
  await bus.publishAll([...accounts(3, 1, 'bad'), ...accounts(3)]);
  await until('it is open', async () => (await figures()).flow);
  const cli = cliOf(namespace);
  expect((await cli.run('status')).stdout).toMatch(/"billing" has its breaker open: <img src.*\n +It began/);
  expect((await cli.run('retries billing')).stdout).toContain(HOSTILE_SHOWN.slice(0, 50));
  expect((await cli.run('dlq count billing')).stdout).toMatch(/3 +Declined/);
  expect((await cli.json('dlq redrive billing --rate 50 --limit 2')).value).toEqual({ redriven: 2 });
  expect((await cli.json('breaker close billing')).value).toEqual({ group: 'billing', closed: true });
});
