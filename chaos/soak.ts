// Steady load on every feature, with retention on. Heap, connections and Redis's memory must stay flat.
import { setTimeout as pause } from 'node:timers/promises';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { program } from 'commander';
import { BusAdmin, EventStore, Projections, tokenOf } from 'nestjs-streambus';
import { postgresArchive, postgresKeyStore, postgresOutbox } from 'nestjs-streambus/postgres';
import pg from 'pg';
import { startApp } from '../test/support/app.js';
import { Clicked, paid } from '../test/support/events.js';
import { freshDatabase, stopPostgres } from '../test/support/postgres.js';
import { startRedis } from '../test/support/redis.js';
import { ask } from '../test/support/replication.js';
import { Moved, Ordered, PROVIDERS, Wallet, WINDOW } from './app/steady.js';
import { atLeast } from './flags.js';

const { minutes } = program.option('--minutes <n>', 'how long', atLeast(6), 30).parse().opts<{ minutes: number }>();
const TOLERANCE = 1.1;

setFlagsFromString('--expose-gc');
const collectGarbage = runInNewContext('gc') as () => void;

const [server, database] = await Promise.all([startRedis(), freshDatabase()]);
const { pool } = database;
const topic = { retention: { maxAge: WINDOW }, dedup: WINDOW };
const names = ['payments', 'clicks', 'wallets', 'orders', 'saga.checkout', 'erasures', 'streambus.audit'];
const { bus, get, close } = await startApp({
  redis: server.url,
  namespace: 'soak',
  service: 'shop',
  archive: postgresArchive(pool),
  outbox: postgresOutbox(pool, { dedup: WINDOW }),
  personalData: { keys: postgresKeyStore(pool) },
  topics: Object.fromEntries(names.map((name) => [name, topic])),
  logger: false,
  providers: [...PROVIDERS, { provide: pg.Pool, useValue: pool }],
});
const [admin, store, view] = [get(BusAdmin), get(EventStore), get(Projections).view('pages')];

let [sent, round] = [0, 0];
let erasing: Promise<unknown> = Promise.resolve();

/** A tenth of a second's work. */
async function work(): Promise<void> {
  // Each key has five payments and is never seen again.
  const payments = Array.from({ length: 40 }, () => paid(`account${Math.floor(sent / 5)}`, sent++));
  const clicks = Array.from({ length: 9 }, () => new Clicked(`page${sent++ % 100}`));
  const [from, to] = [`w${++round % 50}`, `w${(round + 1) % 50}`];
  const command = { id: `transfer${round}`, input: { from, to } };
  const buyer = (at: number) => `buyer${Math.floor(at / 20)}`;
  const [receipts] = await Promise.all([
    bus.publishAll([...payments, ...clicks, new Ordered(round, buyer(round))]),
    store.transact({ from: [Wallet, from], to: [Wallet, to] }, () => [new Moved(from, -1), new Moved(to, 1)], {
      command,
    }),
    bus.schedule(new Clicked(`page${sent++ % 100}`), { delay: '1s' }),
  ]);
  await view.query({ orderBy: { count: 'desc' }, limit: 10, after: tokenOf(receipts) });
  // An erasure takes a second, in which the rest goes on.
  if (round % 20 === 0) erasing = erasing.then(() => admin.erase(buyer(round - 40))).then(() => admin.doctor());
}

async function loadFor(ms: number): Promise<void> {
  for (const end = performance.now() + ms; performance.now() < end;) await Promise.all([work(), pause(100)]);
}

async function sample() {
  collectGarbage();
  const info: string = await ask(server, 'info');
  const figure = (name: string) => Number(new RegExp(`^${name}:(\\d+)`, 'm').exec(info)![1]);
  const megabytes = (bytes: number) => Math.round(bytes / 1e5) / 10;
  return {
    heapMb: megabytes(process.memoryUsage().heapUsed),
    connections: figure('connected_clients') - 1,
    redisMb: megabytes(figure('used_memory')),
  };
}

const samples: Awaited<ReturnType<typeof sample>>[] = [];
for (let minute = 1; minute <= minutes; minute++) {
  await loadFor(60_000);
  samples.push(await sample());
  console.log(JSON.stringify({ minute, sent, ...samples.at(-1) }));
}
await erasing;
const billed = (await admin.status()).groups.filter(({ name }) => name === 'billing');
const handled = billed.reduce((sum, { succeeded }) => sum + succeeded, 0);
await close();
await Promise.all([server.stop(), database.drop().then(stopPostgres)]);

// The first two minutes fill the windows.
const third = Math.floor((minutes - 2) / 3);
for (const name of ['heapMb', 'connections', 'redisMb'] as const) {
  const mean = (some: typeof samples) => some.reduce((sum, one) => sum + one[name], 0) / some.length;
  const [early, late] = [mean(samples.slice(2, 2 + third)), mean(samples.slice(-third))];
  console.log(`${name}: ${early.toFixed(1)} early, ${late.toFixed(1)} late`);
  if (late > early * TOLERANCE) process.exitCode = 1;
}
console.log(`${handled} of ${sent} events handled. ${process.exitCode ? 'Something grew.' : 'All stayed flat.'}`);
