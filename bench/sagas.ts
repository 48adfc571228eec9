// What a saga costs:  node scripts/run.mjs bench/sagas.ts [--open 1000000]
import { execFile } from 'node:child_process';
import { setTimeout as pause } from 'node:timers/promises';
import { promisify } from 'node:util';
import { program } from 'commander';
import {
  BusAdmin,
  DurableSaga,
  EventType,
  OnDeadline,
  PermanentError,
  type SagaContext,
  StartOn,
} from 'nestjs-streambus';
import { atLeast } from '../chaos/flags.js';
import { compile } from '../scripts/lib/compile.mjs';
import { compiledPath } from '../scripts/lib/compiled-path.mjs';
import { launchPostgres } from '../scripts/lib/postgres.mjs';
import { type App, Billing, boot, Paid, type Place, secondsOf } from './archive/app.js';
import { percentile } from './figures.js';
import { Server } from './server.js';
import { waitForZero } from './wait.js';

const EVENTS = 30_000;
const IDLE_MS = 20_000;

const { open, rounds, concurrency, archive, trial } = program
  .option('--open <n>', 'the most open instances; 0 leaves out what is measured with them', atLeast(0), 1_000_000)
  .option('--rounds <n>', 'each rate is their median', atLeast(0), 5)
  .option('--concurrency <n>', "the saga's", atLeast(1), 16)
  .option('--archive', 'with an archive, whose Postgres has no fsync')
  .option('--trial <place>', 'used by this program itself: print one rate')
  .parse()
  .opts<{ open: number; rounds: number; concurrency: number; archive?: true; trial?: string }>();

@EventType('charge-requested', { topic: 'charges', key: 'account' })
class ChargeRequested {
  constructor(readonly account: string) {}
}

@DurableSaga('checkout', { concurrency })
class Checkout {
  pence = 0;

  @StartOn(Paid, 'account') placed({ account, pence }: Paid, ctx: SagaContext): void {
    this.pence = pence;
    ctx.publish(new ChargeRequested(account));
    ctx.deadline('shipped', account.startsWith('stuck') ? 1 : '30d');
  }

  @OnDeadline('shipped') late(): void {
    throw new PermanentError('A planned death');
  }
}

const topic = archive ? ({ archive: true } as const) : {};
const statusOf = (app: App) => app.get(BusAdmin).status();
const opened = (app: App, count: number) =>
  waitForZero('instances to open', async () => count - ((await statusOf(app)).sagas?.[0]?.open ?? 0));
const median = (figures: number[]) => Number(percentile(figures, 50).toPrecision(3));

/** Steps a second, or a plain group's events, from a backlog. Half as many again come first, to warm up. */
async function rateOf(place: Place, isSaga: boolean): Promise<number> {
  const app = await boot(place, topic, [isSaga ? Checkout : Billing]);
  const [admin, group] = [app.get(BusAdmin), isSaga ? 'checkout' : 'billing'];
  const done = (count: number) =>
    isSaga ? opened(app, count) : waitForZero('events', async () => count - (await statusOf(app)).groups[0]!.succeeded);
  await app.publish(EVENTS, 1.5 * EVENTS, (n) => `key-${n}`).then(() => done(EVENTS / 2));
  await admin.pause(group);
  await app.publish(0, EVENTS, (n) => `key-${n}`);
  const seconds = await secondsOf(() => admin.resume(group).then(() => done(1.5 * EVENTS)));
  return app.close().then(() => EVENTS / seconds);
}

async function compareRates(server: Server, database: string): Promise<void> {
  await compile({ release: true });
  let trials = 0;
  async function rate(release: boolean, isSaga: boolean): Promise<number> {
    const place = JSON.stringify({ redis: server.url, database, namespace: `trial-${++trials}`, isSaga });
    const args = [
      compiledPath('bench/sagas.ts', { release }),
      '--trial',
      place,
      '--concurrency',
      String(concurrency),
      ...(archive ? ['--archive'] : []),
    ];
    const { stdout } = await promisify(execFile)(process.execPath, args);
    return server.flush().then(() => Number(stdout));
  }
  const rates: number[][] = [];
  // The two releases cannot share Postgres tables, so with an archive there is no peer.
  for (let n = 0; n < rounds; n++)
    rates.push([await rate(false, true), archive ? NaN : await rate(true, true), await rate(false, false)]);
  console.table({
    'steps that publish and set a deadline': {
      'a second': median(rates.map(([own]) => own!)),
      released: median(rates.map(([, released]) => released!)),
      'to that': median(rates.map(([own, released]) => own! / released!)),
      "to a plain group's events": median(rates.map(([own, , plain]) => own! / plain!)),
    },
  });
}

/** Some 200 of the new instances are stuck behind a deadline that is a dead letter, and so overdue too. */
async function measureWith(server: Server, place: Place, from: number, count: number): Promise<object> {
  const filling = await boot(place, topic, [Checkout]);
  await filling.publish(from, count, (n) =>
    from > 0 && (n - from) % Math.floor(count / 200) === 0 ? `stuck-${n}` : `key-${n}`,
  );
  await opened(filling, count).finally(filling.close);
  // A pod that has just booted has no garbage left from the filling.
  const app = await boot(place, topic, [Checkout]);
  await pause(IDLE_MS / 2);
  const [redis, before] = [await server.startMeter(), process.cpuUsage()];
  await pause(IDLE_MS);
  const { user, system } = process.cpuUsage(before);
  const figures: Record<string, number> = {
    'idle Node ms/s': median([(user + system) / IDLE_MS]),
    'idle Redis ms/s': median([(await redis()).cpuUs / IDLE_MS]),
  };
  const admin = app.get(BusAdmin);
  for (const [name, filter] of Object.entries({ open: {}, stuck: { stuck: true }, overdue: { overdue: true } })) {
    const cursor = (await admin.sagaInstances('checkout', { ...filter, limit: 90 })).at(-1)?.cursor;
    const times: number[] = [];
    for (let n = 0; n < 30; n++)
      times.push(1_000 * (await secondsOf(() => admin.sagaInstances('checkout', { ...filter, cursor }))));
    figures[`ms for 100 ${name}`] = median(times);
  }
  return app.close().then(() => figures);
}

if (trial) {
  const { isSaga, ...place } = JSON.parse(trial) as Place & { isSaga: boolean };
  console.log(await rateOf(place, isSaga));
} else {
  const [server, postgres] = [await Server.start(), archive && (await launchPostgres())];
  const place = { redis: server.url, database: postgres?.url ?? '', namespace: 'sagas', quiet: true };
  try {
    if (rounds > 0) await compareRates(server, place.database);
    const table: Record<string, object> = {};
    for (const [from, count] of open > 0
      ? [
          [0, 10],
          [10, 1_000],
          [1_000, open],
        ]
      : [])
      table[`${count} open`] = await measureWith(server, place, from!, count!);
    console.table(table);
  } finally {
    await Promise.all([server.stop(), postgres?.stop()]);
  }
}
