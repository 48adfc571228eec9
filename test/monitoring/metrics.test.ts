import { readFileSync } from 'node:fs';
import { expect, it } from '@jest/globals';
import { Apply, BusAdmin, PermanentError, Projection } from 'nestjs-streambus';
import { type MetricsOptions, StreamBusMetricsModule } from 'nestjs-streambus/metrics';
import { register, Registry } from 'prom-client';
import { type AppOptions, connect, startApp } from '../support/app.js';
import { Paid, paid, Refunded } from '../support/events.js';
import { aborted, group, latch } from '../support/groups.js';
import { startProxy } from '../support/proxy.js';
import { redisUrl } from '../support/redis.js';
import { until } from '../support/until.js';

async function startMeasured(options: AppOptions = {}, metrics: MetricsOptions = {}) {
  const registry = new Registry();
  const app = await startApp({ ...options, imports: [StreamBusMetricsModule.forRoot({ registry, ...metrics })] });

  /** One scrape, by metric name without its prefix. */
  async function scrape() {
    const samples = (await registry.metrics()).matchAll(/^streambus_(\w+)\{.*\} (\S+)$/gm);
    return Object.fromEntries(Array.from(samples, ([, name, value]) => [name, Number(value)]));
  }

  async function reaches(expected: Record<string, number>) {
    const matches = async () => {
      const found = await scrape();
      return Object.entries(expected).every(([name, value]) => found[name] === value);
    };
    await until('the metrics are as expected', matches).catch(async () =>
      expect(await scrape()).toMatchObject(expected),
    );
  }

  return { ...app, registry, scrape, reaches };
}

it('counts what became of each event, and keeps keys and IDs out of the labels', async () => {
  const billing = group('billing', {}, ({ account }, { attempt }) => {
    if (account === 'secret-dead') throw new PermanentError('no');
    if (account === 'secret-flaky' && attempt === 1) throw new Error('later');
  });
  const { bus, namespace, registry, reaches } = await startMeasured({ providers: [billing] });
  await bus.publishAll([paid('secret-good'), paid('secret-flaky'), paid('secret-dead'), paid('secret-dead', 2)]);
  await bus.publish(paid('secret-good'));
  await bus.publish(new Refunded({ account: 'secret-good', refundId: 'secret', pence: 1 }));
  await connect().xadd(`${namespace}:payments`, '*', 'type', 'paid', 'data', JSON.stringify(paid('secret-good')));

  await reaches({
    published_total: 5,
    publish_duplicates_total: 1,
    received_total: 5,
    succeeded_total: 2,
    duplicates_total: 1,
    failed_total: 2,
    dead_total: 1,
    unhandled_total: 1,
    lost_total: 0,
    reclaimed_total: 0,
    handler_duration_seconds_count: 4,
    group_dead_letters: 1,
    group_held_keys: 1,
    group_waiting: 1,
    group_consumers: 1,
    up: 1,
  });
  const text = await registry.metrics();
  expect(text).toContain(`dead_total{bus="${namespace}",group="billing",topic="payments",delivery="at-least-once"} 1`);
  expect(text).not.toContain('secret');
});

it('counts events that are handed back or lost', async () => {
  let gaveBack = false;
  const billing = group('billing', {}, ({ account }, ctx) => {
    if (account === 'held') throw new PermanentError('no');
    if (gaveBack) return;
    gaveBack = true;
    ctx.nack('silent', { delay: 1 });
  });
  const { bus, get, namespace, reaches } = await startMeasured({ providers: [billing] });
  await bus.publish(paid('a'));
  await reaches({ handed_back_total: 1, succeeded_total: 1, failed_total: 0 });

  const [, follower] = await bus.publishAll([paid('held'), paid('held', 2)]);
  await reaches({ group_held_keys: 1, group_waiting: 1 });
  await connect().xdel(`${namespace}:payments`, follower!.id);
  await get(BusAdmin).skip('billing', {});
  await reaches({ lost_total: 1, group_lost_events: 1, group_waiting: 0 });
});

it('times handlers in seconds, and labels an at-most-once group as such', async () => {
  let ranMs = 0;
  const clicks = group('clicks', { delivery: 'at-most-once', timeout: 30 }, async (_, ctx) => {
    const start = performance.now();
    await aborted(ctx).finally(() => (ranMs = performance.now() - start));
  });
  const { bus, registry, scrape, reaches } = await startMeasured({ providers: [clicks] }, { buckets: [20] });
  await bus.publish(paid('a'));
  await reaches({ received_total: 1, failed_total: 1, succeeded_total: 0 });
  expect((await scrape()).handler_duration_seconds_sum).toBeGreaterThanOrEqual(ranMs / 1_000);
  expect(await registry.metrics()).toMatch(/_bucket\{le="20",.*delivery="at-most-once"\} 1/);
});

it('shows the backlog of groups that other processes run, until they are removed', async () => {
  const { opened, open } = latch();
  const worker = await startApp({ providers: [group('billing', {}, () => opened)] });
  const { bus, get, scrape, reaches } = await startMeasured({ namespace: worker.namespace });
  await bus.publish(paid('a'));
  await reaches({ group_pending: 1, group_consumers: 1 });
  open();
  // An event that is fetched and not yet started would be handed back, and stay pending.
  await reaches({ group_pending: 0 });
  await worker.close();

  await bus.publishAll([paid('b'), paid('c')]);
  await get(BusAdmin).pause('billing');
  await reaches({ group_lag: 2, group_pending: 0, group_consumers: 0, group_paused: 1 });
  await until('the backlog has an age', async () => (await scrape()).group_oldest_age_seconds > 0);
  await get(BusAdmin).removeGroup('billing');
  // Whether the server is safe is no matter here.
  const { finding: _, ...rest } = await scrape();
  expect(rest).toEqual({ up: 1, published_total: 3, publish_duplicates_total: 0 });
});

it('shows a stalled projection', async () => {
  @Projection('balances')
  class Balances {
    @Apply(Paid) paid() {
      throw new Error('a bug');
    }
  }
  const { bus, reaches } = await startMeasured({ providers: [Balances] });
  await reaches({ projection_stalled: 0, projection_lag: 0 });
  await bus.publishAll([paid('a'), paid('b')]);
  await reaches({ projection_stalled: 1, projection_lag: 2 });
});

it.each(['cut', 'swallow'] as const)('keeps its counters and drops its gauges without Redis (%s)', async (fault) => {
  const proxy = await startProxy(redisUrl());
  const { bus, scrape, reaches } = await startMeasured({
    redis: proxy.url,
    providers: [group('billing', {}, () => {})],
  });
  await bus.publish(paid('a'));
  await reaches({ succeeded_total: 1, group_lag: 0 });

  proxy[fault]();
  const without = await scrape();
  expect(without).toMatchObject({ up: 0, succeeded_total: 1 });
  expect(without).not.toHaveProperty('group_lag');
  proxy.cut();
  proxy.restore();
  await reaches({ up: 1, group_lag: 0 });
});

it('has only counters with gauges: false', async () => {
  const { bus, scrape } = await startMeasured({}, { gauges: false });
  await bus.publish(paid('a'));
  expect(await scrape()).toEqual({ published_total: 1, publish_duplicates_total: 0 });
});

it('uses the global registry, for one application at a time', async () => {
  const start = () => startApp({ imports: [StreamBusMetricsModule.forRoot()] });
  const first = await start();
  await expect(start()).rejects.toMatchObject({ code: 'INVALID_CONFIG', message: expect.stringContaining('its own') });
  expect(await register.metrics()).toContain(`streambus_up{bus="${first.namespace}"} 1`);
  await first.close();
  expect(register.getMetricsAsArray()).toEqual([]);
});

it.each([{ registry: {} }, { buckets: [2, 1] }, { prefix: 'x' }])('refuses %j at boot', async (options) => {
  await expect(startMeasured({}, options as never)).rejects.toMatchObject({
    code: 'INVALID_CONFIG',
    message: expect.stringContaining(Object.keys(options)[0]!),
  });
});

it('has exactly the metrics that the manual and its alert rules name', async () => {
  const { registry } = await startMeasured();
  const namedIn = (file: string) =>
    new Set(
      readFileSync(file, 'utf8')
        .match(/streambus_\w+/g)!
        .map((name) => name.replace(/_bucket$/, '')),
    );
  const registered = new Set(registry.getMetricsAsArray().map(({ name }) => name));
  expect(namedIn('docs/monitoring.md')).toEqual(registered);
  expect([...namedIn('docs/alerts.yml')].filter((name) => !registered.has(name))).toEqual([]);
});
