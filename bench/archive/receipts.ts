// What it costs to wait for Postgres, with fsync on:  node scripts/run.mjs bench/archive/receipts.ts
import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Type } from '@nestjs/common';
import { program } from 'commander';
import { Aggregate, Apply, ConsumerGroup, EventStore, Handle, StreamBus, type TopicOptions } from 'nestjs-streambus';
import { atLeast } from '../../chaos/flags.js';
import { launchPostgres } from '../../scripts/lib/postgres.mjs';
import { percentile } from '../figures.js';
import { Server } from '../server.js';
import { waitForZero } from '../wait.js';
import { type App, boot, Paid, penceOf, secondsOf } from './app.js';
import { startEmmett } from './emmett.js';

const EVENTS_OF_A_KEY = 10;
const PUBLISHED = 60_000;
const COMMITTED = { archive: true } as const;

const { rounds, only } = program
  .option('--rounds <n>', 'each figure is their median', atLeast(1), 3)
  .option('--only <text>', 'the rows whose name has this', '')
  .parse()
  .opts<{ rounds: number; only: string }>();

@Aggregate({ topic: 'payments' })
class Account {
  pence = 0;
  @Apply(Paid) paid(event: Paid): void {
    this.pence += event.pence;
  }
}

const handledAt = new Map<string, number>();

@ConsumerGroup('timing')
class Timing {
  @Handle(Paid) paid({ paymentId }: Paid): void {
    handledAt.set(paymentId, performance.now());
  }
}

const [server, postgres] = [await Server.start(), await launchPostgres({ fsync: true })];
const emmett = await startEmmett(postgres.url);
let trials = 0;

async function onBus(topic: TopicOptions, trial: (app: App) => Promise<number>, providers: Type[] = []) {
  const app = await boot(
    { redis: server.url, database: postgres.url, namespace: `trial-${++trials}` },
    topic,
    providers,
  );
  return trial(app).finally(() => app.close().then(() => server.flush()));
}

/** Commands a second. Each caller fills accounts of its own, one after another, and checks every balance. */
async function commands(callers: number, count: number, command: (event: Paid) => Promise<number>): Promise<number> {
  async function call(caller: string, first: number, each: number): Promise<void> {
    for (let n = 0, pence = 0; n < each; n++) {
      pence = (n % EVENTS_OF_A_KEY === 0 ? 0 : pence) + penceOf(first + n);
      assert.equal(await command(new Paid(`${caller}-${Math.floor(n / EVENTS_OF_A_KEY)}`, first + n)), pence);
    }
  }
  const run = (from: number, each: number) =>
    Promise.all(Array.from({ length: callers }, (_, n) => call(`${++trials}`, from + n * each, each)));
  await run(count, count / callers / 2);
  return count / (await secondsOf(() => run(0, count / callers)));
}

const busCommands = (callers: number, count: number) =>
  onBus(COMMITTED, (app) => {
    const store = app.get(EventStore);
    return commands(callers, count, async (event) => {
      let balance = 0;
      await store.execute(Account, event.account, ({ pence }) => ((balance = pence + event.pence), [event]));
      return balance;
    });
  });
const emmettCommands = (callers: number, count: number) =>
  commands(callers, count, (event) => emmett.command(event.account, event));

/** Events a second, from one caller, in calls of a thousand. */
const publishAll = (topic: TopicOptions, keys: number) =>
  onBus(topic, async (app) => {
    const publish = (from: number, to: number) => app.publish(from, to, (n) => `key-${n % keys}`);
    await publish(PUBLISHED, PUBLISHED + 10_000);
    const seconds = await secondsOf(() => publish(0, PUBLISHED));
    assert.equal((await app.status()).length, PUBLISHED + 10_000);
    return PUBLISHED / seconds;
  });

/** Milliseconds from the call to the handler, in one process, at about 400 events a second. */
const latency = (topic: TopicOptions, percent: number) =>
  onBus(
    topic,
    async (app) => {
      handledAt.clear();
      const [sentAt, receipts] = [[] as number[], [] as Promise<unknown>[]];
      for (let n = 0; n < 1_200; n++, await sleep(2)) {
        sentAt.push(performance.now());
        receipts.push(app.get(StreamBus).publish(new Paid(`key-${n}`, n)));
      }
      await Promise.all(receipts);
      await waitForZero('events to handle', () => sentAt.length - handledAt.size);
      return percentile(sentAt.map((at, n) => handledAt.get(`payment-${n}`)! - at).slice(200), percent);
    },
    [Timing],
  );

const ROWS: Record<string, [own: () => Promise<number>, peer: () => Promise<number>]> = {
  'commands/s, 1 caller, to Emmett': [() => busCommands(1, 2_000), () => emmettCommands(1, 2_000)],
  'commands/s, 32 callers, to Emmett': [() => busCommands(32, 16_000), () => emmettCommands(32, 3_200)],
  'publishAll events/s, distinct keys, to no archive': [
    () => publishAll(COMMITTED, Infinity),
    () => publishAll({}, Infinity),
  ],
  'publishAll events/s, 1,000 keys, to no archive': [() => publishAll(COMMITTED, 1_000), () => publishAll({}, 1_000)],
  'p50 ms to the handler, to no archive': [() => latency(COMMITTED, 50), () => latency({}, 50)],
  'p99 ms to the handler, to no archive': [() => latency(COMMITTED, 99), () => latency({}, 99)],
};

try {
  const table: Record<string, object> = {};
  for (const [name, [own, peer]] of Object.entries(ROWS).filter(([row]) => row.includes(only))) {
    const pairs: number[][] = [];
    for (let n = 0; n < rounds; n++)
      pairs.push(n % 2 ? [await peer(), await own()].toReversed() : [await own(), await peer()]);
    const median = (figure: (pair: number[]) => number) => Number(percentile(pairs.map(figure), 50).toPrecision(3));
    table[name] = { bus: median(([a]) => a!), peer: median(([, b]) => b!), ratio: median(([a, b]) => a! / b!) };
  }
  console.table(table);
} finally {
  await emmett.close();
  await Promise.all([server.stop(), postgres.stop()]);
}
