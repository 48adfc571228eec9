import { expect, it } from '@jest/globals';
import { Apply, Projection } from 'nestjs-streambus';
import { Runtime } from '../../libs/streambus/src/nest/runtime.js';
import { connect, startApp } from '../support/app.js';
import { Paid, paid } from '../support/events.js';
import { until } from '../support/until.js';
import { payments, rawFields, startProjecting, totals } from './fixtures/projections.js';

/** Follows how many events an application has read and not yet passed. */
function watchReads(get, method: 'page' | 'keyPage', held: { now: number; most: number }) {
  const { log } = get(Runtime).env;
  const read = log[method].bind(log);
  log[method] = async (...args) => {
    const page = await read(...args);
    held.most = Math.max(held.most, (held.now += page.entries.length));
    return page;
  };
}

it('holds one large event of each partition, and not pages of them', async () => {
  const topics = { payments: { partitions: 32 } };
  const held = { now: 0, most: 0 };
  const app = await startProjecting([totals({}, () => held.now--)], { topics });
  for (let n = 0; n < 256; n++) await app.bus.publish(paid(`a${n}`, 1, 'x'.repeat(200_000)));
  await app.caughtUp();
  held.now = 0;
  watchReads(app.get, 'page', held);
  expect(await app.projections.rebuild('totals')).toMatchObject({ applied: 256 });
  expect(held.most).toBeLessThanOrEqual(32 + 4);
});

it('gives an observer of many partitions one large event of each at a time', async () => {
  const { bus, get } = await startApp({ topics: { payments: { partitions: 32 } } });
  for (let n = 0; n < 256; n++) await bus.publish(paid(`a${n}`, 1, 'x'.repeat(200_000)));
  const held = { now: 0, most: 0, seen: 0 };
  watchReads(get, 'page', held);
  bus.observe(Paid, { from: 'start' }).subscribe(() => (held.now--, held.seen++));
  await until('it has all', () => held.seen === 256);
  expect(held.most).toBeLessThanOrEqual(32);
});

it('repairs a key a page at a time, and drops a duplicate from pages later', async () => {
  const held = { now: 0, most: 0 };
  const app = await startProjecting([totals({ perKey: true }, () => held.now--)]);
  await app.bus.publishAll(payments('a', 1, 6_000));
  await app.caughtUp();
  held.now = 0;
  watchReads(app.get, 'keyPage', held);
  expect(await app.projections.repair('totals', 'a', { dryRun: true })).toMatchObject({ applied: 6_000, changed: 0 });
  expect(held.most).toBeLessThan(1_500);

  await connect().xadd(`${app.namespace}:payments`, '*', ...rawFields(paid('a', 1)));
  await app.caughtUp();
  expect(await app.projections.repair('totals', 'a')).toMatchObject({ read: 6_001, applied: 6_000, changed: 0 });
});

it('counts a business ID again in a repair where the projection had forgotten it, pages apart', async () => {
  const app = await startProjecting([totals({ perKey: true, dedup: '1h' })]);
  const pipeline = connect().pipeline();
  const [hour, now] = [3_600_000, Date.now()];
  for (const [n, atMs] of [0, hour / 2, 2 * hour, 2.5 * hour].entries()) {
    for (const event of [paid('a', 0), ...payments('a', 1_000 * n + 1, 1_000 * n + 1_000)])
      pipeline.xadd(`${app.namespace}:payments`, `${now - 4 * hour + atMs}-*`, ...rawFields(event));
  }
  await pipeline.exec();
  await app.caughtUp();
  expect(await app.projections.repair('totals', 'a')).toMatchObject({ read: 4_004, applied: 4_002, changed: 0 });
});

it('still drops a duplicate in a repair during which its business ID expires', async () => {
  let expiresAt = 0;
  const waitForExpiry = ({ pence }) => pence === 700 && until('the sweep is due', () => Date.now() > expiresAt);
  const app = await startProjecting([totals({ perKey: true, dedup: '2s' }, waitForExpiry)]);
  const [pipeline, now] = [connect().pipeline(), Date.now()];
  // An earlier occurrence, one that counts again, and its duplicate some pages later.
  const early = [paid('a', 0)];
  const late = [paid('a', 0), ...payments('a', 1, 2_000), paid('a', 0)];
  for (const [events, atMs] of [
    [early, now - 5_000],
    [late, now],
  ] as const)
    for (const event of events) pipeline.xadd(`${app.namespace}:payments`, `${atMs}-*`, ...rawFields(event));
  await pipeline.exec();
  await app.caughtUp();
  expiresAt = now + 2_800;
  expect(await app.projections.repair('totals', 'a')).toMatchObject({ read: 2_003, applied: 2_002 });
});

it('refuses to repair a key whose documents are too much for one commit', async () => {
  @Projection('large', { perKey: true })
  class Large {
    @Apply(Paid) paid({ account, pence }: Paid, { view }) {
      view.set(`${account}:${pence}`, 'x'.repeat(1_000_000));
    }
  }
  const app = await startProjecting([Large]);
  await app.bus.publishAll(payments('a', 1, 18));
  await app.caughtUp();
  await expect(app.projections.repair('large', 'a')).rejects.toThrow('too much for one commit. Rebuild it instead');
});
