import { expect, it } from '@jest/globals';
import { BusAdmin } from 'nestjs-streambus';
import { podsOf } from '../consuming/fixtures/pods.js';
import { startApp } from '../support/app.js';
import { expectNothingLeft, figuresOf } from '../support/groups.js';
import { until } from '../support/until.js';
import { accounts, mostWithin } from './fixtures/flow.js';

it('keeps a rate limit over three pods of which one is killed, and runs each event once', async () => {
  const { bus, namespace, get } = await startApp();
  const pods = podsOf(namespace, { rateLimit: { max: 10, per: '1s' }, lease: '2s' });
  const [victim] = await Promise.all(['a', 'b', 'c'].map((name) => pods.start(name)));
  await bus.publishAll(accounts(100));
  // Between two bursts, so that no run is cut off before its acknowledgement.
  await until('all that has run is settled', async () => {
    const { succeeded } = await figuresOf(get(BusAdmin), 'billing');
    return succeeded >= 30 && succeeded % 10 === 0 && pods.notes('start').length === succeeded;
  });
  await victim.kill();
  await expectNothingLeft(namespace, 'billing');
  const starts = pods.notes('start');
  expect(starts.map(({ paymentId }) => paymentId).toSorted()).toEqual(
    accounts(100)
      .map(({ paymentId }) => paymentId)
      .toSorted(),
  );
  expect(
    mostWithin(
      starts.map(({ at }) => at!),
      999,
    ),
  ).toBe(10);
}, 90_000);
