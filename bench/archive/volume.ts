// Years of history through a small Redis:  node scripts/run.mjs bench/archive/volume.ts [--events 5000000]
import assert from 'node:assert/strict';
import { program } from 'commander';
import { Aggregate, Apply, BusAdmin, EventStore, Projections, type View } from 'nestjs-streambus';
import { atLeast } from '../../chaos/flags.js';
import { launchPostgres } from '../../scripts/lib/postgres.mjs';
import { launchRedis } from '../../scripts/lib/redis.mjs';
import { startChild } from '../../test/support/child.js';
import { ask } from '../../test/support/replication.js';
import { percentile } from '../figures.js';
import { waitForZero } from '../wait.js';
import { BalancesInPostgres, boot, Paid, penceOf, secondsOf } from './app.js';
@Aggregate({ topic: 'payments' })
class Account {
  pence = 0;
  @Apply(Paid) paid(event: Paid): void {
    this.pence += event.pence;
  }
}

const { events } = program
  .option('--events <n>', 'a multiple of 100,000', atLeast(100_000), 5_000_000)
  .parse()
  .opts<{ events: number }>();
const KEYS = events / 10;
const STEP = 10_000;
/** The publisher waits while Redis holds more than this, as it would for any reader that is slower than itself. */
const MOST_IN_REDIS = 80_000;
const LONG_KEYS = 50;
const topic = { archive: true, dedup: '5s', retention: { maxAge: '2s' } } as const;

const [server, postgres] = [await launchRedis({ args: ['--maxmemory', '200mb'] }), await launchPostgres()];
const place = { redis: server.url, database: postgres.url, namespace: 'volume' };
const pod = startChild(new URL('pod.ts', import.meta.url), { args: [JSON.stringify({ place, topic })] });
await pod.waitFor('it has booted', Boolean);
const [cold, hot] = [await boot(place, topic), await boot({ ...place, namespace: 'hot' }, {})];

const inRedis = (): Promise<number> => ask(server, 'xlen', 'volume:payments');
const redisMb = async () => Number(/used_memory:(\d+)/.exec(await ask(server, 'info', 'memory'))![1]) / 2 ** 20;

function exactPence(key: number): number {
  let pence = 0;
  for (let n = key; n < events; n += KEYS) pence += penceOf(n);
  return pence;
}

/** Keys of 100 events, which lie spread over the topic's first tenth. */
async function publishLongKeys(times: number, turn: number): Promise<void> {
  const first = events + turn * times * LONG_KEYS;
  for (const app of [cold, hot]) await app.publish(first, first + times * LONG_KEYS, (n) => `long-${n % LONG_KEYS}`);
}

async function compareLoads(stored: number): Promise<void> {
  await cold.cooled();
  const sides = [cold, hot].map((app) => ({ store: app.get(EventStore), ms: [] as number[] }));
  for (let load = 0; load < 600; load++) {
    for (const { store, ms } of sides) {
      const seconds = await secondsOf(async () => {
        const { version } = await store.load(Account, `long-${load % LONG_KEYS}`);
        if (version !== 100) throw new Error(`A long key has ${version} events.`);
      });
      if (load >= 100) ms.push(seconds * 1_000);
    }
  }
  const [coldMs, hotMs] = sides.map(({ ms }) => percentile(ms, 50)) as [number, number];
  console.log(
    `At ${stored} events a cold key loads in ${coldMs.toFixed(2)} ms, ${(coldMs / hotMs).toFixed(2)} times a hot one.`,
  );
}

async function fill(): Promise<void> {
  let sizes: number[] = [];
  for (let stored = 0; stored < events;) {
    await cold.publish(stored, stored + STEP, (n) => `key-${n % KEYS}`);
    if (stored < KEYS) await publishLongKeys((100 * STEP) / KEYS, stored / STEP);
    stored += STEP;
    sizes.push(await redisMb());
    await waitForZero('events too many in Redis', async () => (await inRedis()) - MOST_IN_REDIS);
    if (stored % KEYS > 0) continue;
    console.log(
      `${stored} events: Redis has ${percentile(sizes, 50).toFixed(0)} MB, at most ${Math.max(...sizes).toFixed(0)}.`,
    );
    sizes = [];
    if (stored === KEYS || stored === events) await compareLoads(stored);
  }
}

async function checkBalances(view: View<number>): Promise<void> {
  let keys = 0;
  for (let cursor: string | undefined, more = true; more; more = cursor !== undefined) {
    const page = await view.list({ prefix: 'key-', limit: 1_000, cursor });
    for (const { id, value } of page.items) assert.equal(value, exactPence(Number(id.slice(4))), id);
    keys += page.items.length;
    cursor = page.cursor;
  }
  assert.equal(keys, KEYS);
}

try {
  console.log(`Stored in ${(await secondsOf(fill)).toFixed(0)} s.`);
  const [billing] = (await cold.get(BusAdmin).status()).groups;
  assert.equal(billing!.succeeded, events + 100 * LONG_KEYS);
  await pod.kill();
  const reader = await boot(place, topic, [BalancesInPostgres]);
  const seconds = await secondsOf(() => reader.get(Projections).rebuild('balances'));
  await checkBalances(reader.get(Projections).view('balances'));
  await reader.close();
  console.log(
    `Rebuilt in ${seconds.toFixed(0)} s: all ${KEYS} balances are exact, and Redis has ${(await redisMb()).toFixed(0)} MB.`,
  );
  for (let sample = 0; sample < 1_000; sample++) {
    const key = (sample * 7_919) % KEYS;
    const { state, version } = await cold.get(EventStore).load(Account, `key-${key}`);
    assert.deepEqual([state.pence, version], [exactPence(key), 10]);
  }
  console.log('1,000 aggregates are exact.');
} finally {
  await Promise.all([pod.kill(), cold.close(), hot.close()]);
  await Promise.all([server.stop(), postgres.stop()]);
}
