import { expect, it } from '@jest/globals';
import { Apply, BusHealth, EventType, Projection } from 'nestjs-streambus';
import { startBackedUp } from '../archive/fixtures/backups.js';
import { Projectors } from '../../libs/streambus/src/nest/projecting/projectors.js';
import { connect, type TestApp } from '../support/app.js';
import { Paid, paid } from '../support/events.js';
import { until } from '../support/until.js';
import { payments, rawFields, startProjecting, totals } from './fixtures/projections.js';
import { stores } from './fixtures/stores.js';

@EventType('paid', { topic: 'payments', key: 'account', schema: 2, upcast: { 1: (old) => old } })
class PaidAnew extends Paid {}

function newer(options = {}) {
  @Projection('totals', options)
  class Newer {
    @Apply(PaidAnew) paid({ account, pence }: PaidAnew, { view }) {
      view.set(account, pence);
    }
  }
  return Newer;
}

const problems = ({ get }: TestApp) => get(BusHealth).readiness().problems;

it('gives way to a pod that can read the event, and is not ready while none can', async () => {
  const old = await startProjecting([totals()]);
  await old.caughtUp();
  const after = await old.bus.publish(new PaidAnew(paid('A', 7)));
  await until('it says why it cannot write', () => problems(old)['projection totals']?.includes('schema 2'), {
    timeoutMs: 10_000,
  });

  const next = await startProjecting([newer()], { namespace: old.namespace });
  expect(await old.read('totals', { after, timeout: '10s' })).toEqual({ A: 7 });
  await until('both are ready', () => [old, next].every((pod) => Object.keys(problems(pod)).length === 0));
});

it('gives way again when Redis goes back to before a pod that can read the event took over', async () => {
  const { redis, backUp, goBack } = await startBackedUp();
  const old = await startProjecting([totals()], { redis });
  await old.caughtUp();
  const after = await old.bus.publish(new PaidAnew(paid('A', 7)));
  await until('it has stalled', async () => (await old.status()).error?.event);
  await backUp();
  await startProjecting([newer({ lease: '1s' })], { redis, namespace: old.namespace });
  expect(await old.read('totals', { after, timeout: '10s' })).toEqual({ A: 7 });

  await goBack();
  expect(await old.read('totals', { after, timeout: '10s' })).toEqual({ A: 7 });
});

it('says which events the earlier version skipped', async () => {
  const old = await startProjecting([totals({}, ({ pence }) => pence === 2 && Promise.reject(new Error('no')))]);
  const [, bad] = await old.bus.publishAll(payments('A', 1, 3));
  await until('it stalls', async () => (await old.status()).error?.event);
  await old.projections.skip('totals', bad.id);
  await old.caughtUp();
  const { logs } = await startProjecting([totals({ version: 2 })], { namespace: old.namespace });
  expect(logs).toContainEqual(
    expect.objectContaining({ level: 40, skipped: [`payments/${bad.id}`], earlierVersion: 1 }),
  );
});

it('fails a job with the cause when a script of it fails', async () => {
  const { bus, projections, namespace, caughtUp } = await startProjecting([totals()]);
  await bus.publish(paid('A'));
  await caughtUp();
  // The script that reads the stream cannot make a number of it.
  await connect().hset(`${namespace}:{${namespace}:payments}:meta`, 'trimmed', 'nan');
  await expect(projections.replay('totals', { signal: AbortSignal.timeout(10_000) })).rejects.toMatchObject({
    code: 'REDIS_UNAVAILABLE',
    reason: 'command-failed',
    message: expect.stringContaining('Redis answered'),
  });
});

it.each(stores)('drops a repeat within its "dedup", and then forgets the business ID, in $name', async ({ open }) => {
  const { bus, namespace, read, get, projections } = await startProjecting([
    totals({ store: await open(), dedup: 300 }),
  ]);
  const redis = connect();
  const repeat = async () => ({
    id: (await redis.xadd(`${namespace}:payments`, '*', ...rawFields(paid('A', 5))))!,
    topic: 'payments',
    partition: 0,
  });
  await bus.publish(paid('B', 0));
  const [, after] = await Promise.all([repeat(), repeat()]);
  expect(await read('totals', { after })).toEqual({ A: 5, B: 0 });

  const { store } = get(Projectors).all().get('totals')!.env;
  const looked = new Error('only looking');
  await until('both are forgotten', async () => {
    let seen: unknown[] = [];
    await expect(
      store.commit(1, async (reader) => ((seen = await reader.seen(['paid A-5', 'paid B-0'])), Promise.reject(looked))),
    ).rejects.toThrow(looked);
    return seen.every((entry) => entry === undefined);
  });
  expect(await read('totals', { after: await repeat() })).toEqual({ A: 10, B: 0 });
  await projections.rebuild('totals');
  expect(await read()).toEqual({ A: 10, B: 0 });
});
