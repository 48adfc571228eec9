// Measures a rate limit for each tenant:  node scripts/run.mjs bench/tenants/main.ts
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { StreamBus } from 'nestjs-streambus';
import { launchRedis } from '../../scripts/lib/redis.mjs';
import { startApp } from '../contenders/bus-app.js';
import { Sold } from '../contenders/bus-events.js';
import { percentile } from '../figures.js';
import { waitForZero } from '../wait.js';
import { BATCH, now, sale } from '../workload.js';
import type { Handled } from './pod.js';

const [BACKLOG, TENANTS, LIMIT, QUIET_A_SECOND, QUIET_SECONDS, ROUNDS] = [100_000, 10_000, 200, 50, 30, 3];
const server = await launchRedis();
const { url } = server;

async function startPod(namespace: string, group: string, max: number, handlerMs = 0) {
  const child = fork(new URL('pod.js', import.meta.url), [url, namespace, group, `${max}`, `${handlerMs}`]);
  await once(child, 'message');
  return {
    handled: async () => (child.send('handled'), ((await once(child, 'message')) as [Handled])[0]),
    stop: () => (child.disconnect(), once(child, 'exit')),
  };
}

async function fill(bus: StreamBus, count: number, tenantOf: (n: number) => string): Promise<void> {
  for (let first = 0; first < count; first += BATCH)
    await bus.publishAll(
      Array.from({ length: BATCH }, (_, n) => new Sold({ ...sale(first + n), country: tenantOf(first + n) })),
    );
}

/** The quiet tenant's events begin with the noisy one's flood, so they also wait while that is being put in line. */
async function behindBacklog() {
  const app = await startApp({ url, namespace: 'backlog' });
  const bus = app.get(StreamBus);
  const pods = await Promise.all([0, 1, 2].map(() => startPod('backlog', 'billing', LIMIT)));
  const [flood, start, quiet] = [fill(bus, BACKLOG, () => 'noisy'), now(), QUIET_A_SECOND * QUIET_SECONDS];
  for (let n = 0; n < quiet; n++) {
    await sleep(start + (n * 1_000) / QUIET_A_SECOND - now());
    await bus.publish(new Sold({ ...sale(BACKLOG + n), country: 'quiet', sentAt: now() }));
  }
  await flood;
  const all = () => Promise.all(pods.map((pod) => pod.handled()));
  await waitForZero('quiet events left', async () => quiet - (await all()).flatMap(({ quietMs }) => quietMs).length);
  const handled = await all();
  await Promise.all([app.close(), ...pods.map((pod) => pod.stop())]);

  const [times, starts] = [
    handled.flatMap(({ quietMs }) => quietMs),
    handled.flatMap(({ noisyStarts }) => noisyStarts).sort((a, b) => a - b),
  ];
  const most = starts.reduce(
    (found, at, place) => Math.max(found, place + 1 - starts.findIndex((other) => other > at - 1_000)),
    0,
  );
  if (most > LIMIT) throw new Error(`A window had ${most} starts.`);
  return {
    ...Object.fromEntries(
      [50, 99, 100].map((percent) => [`quiet p${percent}, ms`, Math.round(percentile(times, percent))]),
    ),
    'quiet events over 1 s': times.filter((ms) => ms > 1_000).length,
    'most noisy starts in 1 s': most,
    'noisy starts a second': Math.round((1_000 * starts.length) / (starts.at(-1)! - starts[0]!)),
  };
}

async function manyTenants(handlerMs: number, events: number) {
  const namespace = `many-${handlerMs}`;
  const app = await startApp({ url, namespace });
  await fill(app.get(StreamBus), events, (n) => `tenant-${n % TENANTS}`);
  await app.close();
  const rates: [number[], number[]] = [[], []];
  for (let round = 0; round < ROUNDS; round++) {
    for (const [place, max] of [0, LIMIT].entries()) {
      const pod = await startPod(namespace, `billing-${round}-${max}`, max, handlerMs);
      await waitForZero('events left', async () => events - (await pod.handled()).count);
      const { firstAt, lastAt } = await pod.handled();
      await pod.stop();
      rates[place]!.push((1_000 * events) / (lastAt - firstAt));
    }
  }
  const [plain, limited] = rates.map((all) => Math.round(percentile(all, 50))) as [number, number];
  return { 'events/s without limits': plain, 'with them': limited, ratio: Number((limited / plain).toFixed(2)) };
}

try {
  console.table({ 'three pods, behind a backlog': await behindBacklog() });
  console.table({
    'empty handler': await manyTenants(0, 2 * BACKLOG),
    'handler of 1 ms': await manyTenants(1, BACKLOG / 2),
  });
} finally {
  await server.stop();
}
