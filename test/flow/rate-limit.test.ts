import { expect, it } from '@jest/globals';
import { BusAdmin } from 'nestjs-streambus';
import { startArchived } from '../archive/fixtures/archived.js';
import { payments } from '../projecting/fixtures/projections.js';
import { connect, startApp, warnings } from '../support/app.js';
import { paid } from '../support/events.js';
import { figuresOf, group } from '../support/groups.js';
import { startRedis } from '../support/redis.js';
import { until } from '../support/until.js';
import { accounts, mostWithin, startPods } from './fixtures/flow.js';

it('starts no more than its limit in any window, over pods and partitions, at no cost to the events', async () => {
  const starts: { at: number; attempt: number }[] = [];
  const billing = group('billing', { rateLimit: { max: 10, per: 200 } }, (_, { attempt }) =>
    starts.push({ at: performance.now(), attempt }),
  );
  const { bus, figures, namespace } = await startPods(3, {
    providers: [billing],
    topics: { payments: { partitions: 2 } },
  });
  await bus.publishAll(accounts(100));
  expect(await until('it is limited', async () => (await figures()).flow)).toMatchObject({
    state: 'limited',
    reason: 'At most 10 in 200ms',
  });
  await until('all have run', async () => (await figures()).succeeded === 100);
  expect(starts.map(({ attempt }) => attempt)).toEqual(Array(100).fill(1));
  expect(
    mostWithin(
      starts.map(({ at }) => at),
      199,
    ),
  ).toBe(10);
  await until('it leaves no permits', async () => (await connect().keys(`${namespace}:*permits*`)).length === 0);
  await until('it is no longer limited', async () => (await figures()).flow === null);
});

it('limits each key in order, and lets the others pass', async () => {
  const starts: { at: number; id: string }[] = [];
  const billing = group('billing', { concurrency: 1, rateLimit: { max: 2, per: 300, by: 'key' } }, ({ paymentId }) =>
    starts.push({ at: performance.now(), id: paymentId }),
  );
  const { bus } = await startPods(2, { providers: [billing] });
  await bus.publishAll([...payments('A', 1, 8), paid('B')]);
  await until('all have run', () => starts.length === 9);
  const ofA = starts.filter(({ id }) => id.startsWith('A'));
  expect(ofA.map(({ id }) => id)).toEqual(payments('A', 1, 8).map(({ paymentId }) => paymentId));
  expect(
    mostWithin(
      ofA.map(({ at }) => at),
      299,
    ),
  ).toBe(2);
  expect(starts.at(-1)!.id).toBe('A-8');
});

it('hands back what waits for the limit at a stop, without waiting out the drain', async () => {
  let runs = 0;
  const providers = [group('billing', { rateLimit: { max: 1, per: '1h' } }, () => runs++)];
  const { bus, close, namespace, logs } = await startApp({ providers, shutdown: { drain: '1h' } });
  await bus.publishAll(accounts(10));
  await until('one has run', () => runs === 1);
  await close();
  const admin = (await startApp({ namespace })).get(BusAdmin);
  expect([runs, warnings(logs, /drain/), await admin.retries('billing')]).toEqual([1, [], []]);
  expect(await figuresOf(admin, 'billing')).toMatchObject({ succeeded: 1, failed: 0, reclaimed: 0 });
});

it('counts anew after a loss of Redis, and holds again at its limit', async () => {
  const { url } = await startRedis();
  let runs = 0;
  const providers = [group('billing', { rateLimit: { max: 3, per: '1h' } }, () => runs++)];
  const { bus, get, close } = await startArchived({ redis: url, providers });
  const isLimited = async () => (await figuresOf(get(BusAdmin), 'billing')).flow?.state === 'limited';
  await bus.publishAll(accounts(20));
  await until('it is limited', async () => runs === 3 && (await isLimited()));
  await connect(url).flushall();
  await until('it is limited again', async () => runs >= 6 && (await isLimited()));
  await close();
  expect(runs).toBe(6);
});

it('holds every pod and partition after backOff, at no attempt cost', async () => {
  const starts: { at: number; attempt: number }[] = [];
  const billing = group('billing', { retry: { attempts: 1 } }, (_, ctx) => {
    if (starts.push({ at: performance.now(), attempt: ctx.attempt }) === 1) ctx.backOff('2s');
  });
  const { bus, figures } = await startPods(2, { providers: [billing], topics: { payments: { partitions: 3 } } });
  await bus.publish(paid('A'));
  expect(await until('it backs off', async () => (await figures()).flow)).toMatchObject({
    state: 'backing-off',
    reason: expect.stringContaining('backOff'),
  });
  await bus.publishAll(accounts(20));
  await until('all have run', async () => (await figures()).succeeded === 21);
  expect(starts.map(({ attempt }) => attempt)).toEqual(Array(22).fill(1));
  expect(starts[1].at - starts[0].at).toBeGreaterThanOrEqual(1990);
});

it.each([
  [{ rateLimit: { max: 0, per: '1s' } }, 'rateLimit.max'],
  [{ rateLimit: { max: 1, per: '1s' }, delivery: 'at-most-once' }, 'rateLimit'],
  [{ breaker: true, delivery: 'at-most-once' }, 'breaker'],
  [{ breaker: true, retry: { attempts: 1 } }, 'retry.attempts'],
  [{ breaker: { failures: 1 } }, 'breaker.failures'],
  [{ retry: { attempts: 3, for: '1h' } }, '"for"'],
])('fails the boot for %j', async (options: any, name) => {
  await expect(startApp({ providers: [group('billing', options, () => {})] })).rejects.toMatchObject({
    code: 'INVALID_CONFIG',
    message: expect.stringContaining(name),
  });
});

it('follows a limit that a deploy has raised, and one whose permits are from before the clock went back', async () => {
  let runs = 0;
  const deploy = (rateLimit, namespace?: string) =>
    startApp({ ...(namespace && { namespace }), providers: [group('billing', { rateLimit }, () => runs++)] });
  const { bus, close, namespace } = await deploy({ max: 2, per: '1h' });
  await bus.publishAll(accounts(9));
  await until('two have run', () => runs === 2);
  await bus.publish(paid('late'));
  await until('it is first in line', () => connect().hexists(`${namespace}:{${namespace}::billing}:flow`, 'first'));
  await close();
  await connect().zadd(`${namespace}:{${namespace}::billing}:flow-permits`, Date.now() + 600_000, 'ahead');
  const { get } = await deploy({ max: 1, per: 50 }, namespace);
  await until('all have run', async () => (await figuresOf(get(BusAdmin), 'billing')).succeeded === 10);
  expect(runs).toBe(10);
});
