// Batches, fairness, a rate limit and a long outage:  node scripts/run.mjs bench/flow.ts
import assert from 'node:assert/strict';
import { setTimeout as pause } from 'node:timers/promises';
import {
  type BatchContext,
  type BatchItem,
  BusAdmin,
  ConsumerGroup,
  type ConsumerGroupOptions,
  EventType,
  Handle,
  HandleBatch,
  type HandlerContext,
  PermanentError,
  StreamBus,
} from 'nestjs-streambus';
import { postgresLedger } from 'nestjs-streambus/postgres';
import pg from 'pg';
import { launchPostgres } from '../scripts/lib/postgres.mjs';
import { ask } from '../test/support/replication.js';
import { type App, boot, Paid, secondsOf } from './archive/app.js';
import { percentile } from './figures.js';
import { Server } from './server.js';
import { waitForZero } from './wait.js';

const [server, postgres] = [await Server.start(), await launchPostgres()];
const pool = new pg.Pool({ connectionString: postgres.url, max: 16 });
let trials = 0;

/** An app that only publishes, and the means to start pods of group "billing" beside it. */
async function trial<Result>(
  work: (app: App, run: (provider: Type) => Promise<void>) => Promise<Result>,
): Promise<Result> {
  const place = { redis: server.url, database: postgres.url, namespace: `flow-${++trials}`, quiet: true };
  const apps = [await boot(place, {})];
  try {
    return await work(apps[0]!, async (provider) => void apps.push(await boot(place, {}, [provider])));
  } finally {
    await Promise.all(apps.map((app) => app.close()));
    await server.flush();
  }
}

function single(
  options: ConsumerGroupOptions,
  handle: (event: Paid, ctx: HandlerContext<pg.PoolClient>) => unknown,
): Type {
  @ConsumerGroup('billing', options)
  class Single {
    @Handle(Paid) handle(event: Paid, ctx: HandlerContext<pg.PoolClient>): unknown {
      return handle(event, ctx);
    }
  }
  return Single;
}

const figures = async (app: App) => (await app.get(BusAdmin).status()).groups[0]!;
const finished = (app: App, events: number) =>
  waitForZero('events', async () => events - (await figures(app)).succeeded);

async function batches(keys: number): Promise<string> {
  const ledger = { store: postgresLedger<pg.PoolClient>(pool) };
  const insert = (tx: pg.PoolClient, events: Paid[]) =>
    tx.query('INSERT INTO rows SELECT * FROM unnest($1::text[], $2::int[])', [
      events.map(({ paymentId }) => paymentId),
      events.map(({ pence }) => pence),
    ]);
  @ConsumerGroup('billing', { ledger })
  class Batched {
    @HandleBatch(Paid, { size: 500, wait: '50ms' })
    handle(items: BatchItem<Paid>[], { tx }: BatchContext<pg.PoolClient>): unknown {
      return insert(
        tx,
        items.map(({ event }) => event),
      );
    }
  }
  const rateOf = (provider: Type, events: number) =>
    trial(async (app, run) => {
      await app.publish(0, events, (n) => `key-${n % keys}`);
      return events / (await secondsOf(() => run(provider).then(() => finished(app, events))));
    });
  const [one, many] = [
    await rateOf(
      single({ ledger }, (event, { tx }) => insert(tx, [event])),
      6_000,
    ),
    await rateOf(Batched, 40_000),
  ];
  return `${many.toFixed(0)} events/s, ${(many / one).toFixed(1)} times a single handler`;
}

/** For 15 s, 200 events a second beside `backlog` dead letters that are redriven, or of which 5% fail, each after 500 ms. */
function healthyP99(backlog: number): Promise<string> {
  return trial(async (app, run) => {
    const waits: number[] = [];
    let redriven = false;
    await run(
      single({}, async ({ account }, { recordedAt }) => {
        if (account.startsWith('healthy')) return waits.push(Date.now() - recordedAt.getTime());
        if (backlog > 0 && !redriven) throw new PermanentError('Dead');
        await pause(500);
        if (backlog === 0) throw new Error('Failing');
        return undefined;
      }),
    );
    await app.publish(0, backlog, (n) => `dead-${n}`);
    await waitForZero('events to die', async () => backlog - (await figures(app)).dead);
    redriven = true;
    await app.get(BusAdmin).redrive('billing');
    for (let n = backlog; n < backlog + 3_000; n += 20)
      await Promise.all([
        pause(100),
        app.publish(n, n + 20, (each) =>
          backlog === 0 && each % 20 === 0 ? `failing-${each}` : `healthy-${each % 500}`,
        ),
      ]);
    await waitForZero('healthy events', () => (backlog > 0 ? 3_000 : 2_850) - waits.length);
    return `${percentile(waits, 99)} ms`;
  });
}

/** The same beside a backfill of 2,000 events of 500 ms. */
function healthyBesideBackfill(): Promise<string> {
  @EventType('noted', { topic: 'payments' })
  class Noted {}
  const waits: number[] = [];
  @ConsumerGroup('billing', { from: 'now' })
  class Both {
    @Handle(Paid) paid(_: Paid, { recordedAt }: HandlerContext): void {
      waits.push(Date.now() - recordedAt.getTime());
    }
    @Handle(Noted) noted(): Promise<void> {
      return pause(500);
    }
  }
  return trial(async (app, run) => {
    await app.get(StreamBus).publishAll(Array.from({ length: 2_000 }, () => new Noted()));
    await run(Both);
    assert.equal((await app.get(BusAdmin).backfill('billing', { type: 'noted' })).queued, 2_000);
    for (let n = 0; n < 3_000; n += 20)
      await Promise.all([pause(100), app.publish(n, n + 20, (each) => `healthy-${each % 500}`)]);
    await waitForZero('healthy events', () => 3_000 - waits.length);
    return `${percentile(waits, 99)} ms`;
  });
}

function limitedRate(): Promise<string> {
  return trial(async (app, run) => {
    const starts: number[] = [];
    for (let pod = 0; pod < 3; pod++)
      await run(single({ rateLimit: { max: 10, per: '1s' } }, () => starts.push(performance.now())));
    await app.publish(0, 61, String);
    await finished(app, 61);
    return `${(60_000 / (starts[60]! - starts[0]!)).toFixed(2)} a second`;
  });
}

function outage(): Promise<string> {
  return trial(async (app, run) => {
    const usedMb = async () => Number(/used_memory:(\d+)/.exec(await ask(server, 'info', 'memory'))![1]) / 2 ** 20;
    const versions = new Map<string, number>();
    let [down, calls] = [true, 0];
    await app.publish(0, 120_000, (n) => `key-${n % 100_000}`);
    await run(
      single({ breaker: { probeEvery: '200ms' } }, ({ account }, { version }) => {
        if (down) throw new Error(`Call ${++calls} has failed`);
        assert.equal(version, (versions.get(account) ?? 0) + 1);
        versions.set(account, version);
      }),
    );
    await waitForZero('calls before it opens', async () => Number((await figures(app)).flow === null));
    const [before, first] = [await usedMb(), calls];
    await pause(10_000);
    const during = `${first} calls until it opened and ${calls - first} in 10 s of probes each 200 ms; Redis went from ${before.toFixed(1)} to ${(await usedMb()).toFixed(1)} MB`;
    down = false;
    await finished(app, 120_000);
    return `${during}; ${(await figures(app)).deadTotal} dead letters`;
  });
}

try {
  await pool.query('CREATE TABLE rows (id text, pence int)');
  console.log(`Batches into Postgres, 20 keys: ${await batches(20)}`);
  console.log(`Batches into Postgres, distinct keys: ${await batches(Infinity)}`);
  console.log(`Healthy p99 beside retries: ${await healthyP99(0)}`);
  console.log(`Healthy p99 beside a redrive of 5,000: ${await healthyP99(5_000)}`);
  console.log(`Healthy p99 beside a backfill: ${await healthyBesideBackfill()}`);
  console.log(`Three pods limited to 10 a second: ${await limitedRate()}`);
  console.log(`An outage with 100,000 keys waiting: ${await outage()}`);
} finally {
  await pool.end();
  await Promise.all([server.stop(), postgres.stop()]);
}
