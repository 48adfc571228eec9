import { expect, it } from '@jest/globals';
import { connect, startApp } from '../support/app.js';
import { Clicked, paid } from '../support/events.js';
import { expectNothingLeft, group, latch } from '../support/groups.js';
import { until } from '../support/until.js';

const beside = (namespace: string, thing: string, topic = 'payments') =>
  `${namespace}:{${namespace}:${topic}}:${thing}`;
const payments = (count: number, from = 0) => Array.from({ length: count }, (_, n) => paid(`K${from + n}`));

it('leaves nothing of events, index, business IDs or ledger once all have expired', async () => {
  const { bus, namespace } = await startApp({
    topics: { payments: { retention: { maxAge: 200 }, dedup: 200 } },
    providers: [group('billing', { ledger: { ttl: 200 } }, () => {})],
  });
  const redis = connect();
  for (let round = 0; round < 5; round++) await bus.publishAll(payments(1_000, round * 1_000));
  await expectNothingLeft(namespace, 'billing');
  const hashes = ['index', 'dedup', 'ledger:billing'].map((thing) => beside(namespace, thing));
  await until(
    'all is gone',
    async () => (await redis.exists(hashes)) + (await redis.xlen(`${namespace}:payments`)) === 0,
  );
  expect(await redis.hget(beside(namespace, 'state:billing'), 'succeeded')).toBe('5000');
});

it('removes only expired records: not live ones, a running mark or a ledger kept for ever', async () => {
  const running = latch();
  const { bus, namespace } = await startApp({
    topics: { payments: { dedup: '20s' }, clicks: { dedup: '20s' } },
    providers: [
      group('billing', { ledger: { ttl: '20s' } }, ({ account }) => account === 'running' && running.opened),
      group('audit', { ledger: { ttl: 'forever' } }, () => {}),
    ],
  });
  const redis = connect();
  const [dedup, billing, audit] = ['dedup', 'ledger:billing', 'ledger:audit'].map((thing) => beside(namespace, thing));
  const once = beside(namespace, 'once', 'clicks');
  const longAgo = Date.now() - 21_000;
  await redis.hset(dedup, 'paid old', `${longAgo}-0 1 digest`);
  for (const ledger of [billing, audit]) await redis.hset(ledger, 'paid old', longAgo);
  await redis.hset(billing, 'paid running-1', '@1-1');
  await bus.publishAll([paid('done'), paid('running')]);
  await bus.publish(new Clicked('brief'), { unique: 1 });
  await bus.publish(new Clicked('lasting'), { unique: '1h' });

  await until('the short token is gone', async () => (await redis.hlen(once)) === 1);
  for (const key of [dedup, billing])
    await until('the old record is gone', async () => !(await redis.hexists(key, 'paid old')));
  const fields = async (key: string) => (await redis.hkeys(key)).toSorted();
  expect(await fields(dedup)).toEqual(['paid done-1', 'paid running-1']);
  expect(await fields(billing)).toEqual(['paid done-1', 'paid running-1']);
  expect(await redis.hget(billing, 'paid running-1')).toMatch(/^@/);
  expect(await fields(audit)).toContain('paid old');
  expect(await bus.publish(new Clicked('lasting'), { unique: '1h' })).toMatchObject({ duplicate: true });
  running.open();
});
