// Transfers beside commands on one key, and under contention:  node scripts/run.mjs bench/commands.ts
import assert from 'node:assert/strict';
import { program } from 'commander';
import { IsInt, IsString } from 'class-validator';
import { Aggregate, Apply, EventStore, EventType, type ExecuteOptions, type TopicOptions } from 'nestjs-streambus';
import { atLeast } from '../chaos/flags.js';
import { launchPostgres } from '../scripts/lib/postgres.mjs';
import { boot, secondsOf } from './archive/app.js';
import { percentile } from './figures.js';
import { Server } from './server.js';

const EVENTS_OF_A_KEY = 10;
const [RACERS, WALLETS, RACED] = [32, 8, 3_200];
const TOPICS: Record<string, TopicOptions> = { 'no archive': {}, archive: { archive: true } };

const { rounds, only } = program
  .option('--only <text>', 'the rows whose name has this', '')
  .option('--rounds <n>', 'each figure is their median', atLeast(1), 3)
  .parse()
  .opts<{ rounds: number; only: string }>();

@EventType('moved', { topic: 'payments', key: 'wallet' })
class Moved {
  @IsString() wallet: string;
  @IsInt() pence: number;
  constructor(wallet: string, pence: number) {
    this.wallet = wallet;
    this.pence = pence;
  }
}

@Aggregate({ topic: 'payments', snapshotEvery: 100 })
class Wallet {
  pence = 0;
  @Apply(Moved) moved({ pence }: Moved): void {
    this.pence += pence;
  }
}

type Command = (store: EventStore, from: string, to: string, options: ExecuteOptions) => Promise<unknown>;

const deposit: Command = (store, _from, to, options) => store.execute(Wallet, to, () => [new Moved(to, 1)], options);
const transfer: Command = (store, from, to, options) =>
  store.transact({ from: [Wallet, from], to: [Wallet, to] }, () => [new Moved(from, -1), new Moved(to, 1)], options);

const [server, postgres] = [await Server.start(), await launchPostgres({ fsync: true })];
let serial = 0;

const withId = (): ExecuteOptions => ({ command: { id: ++serial, input: { pence: 1 } } });
const each = <Result>(count: number, work: (n: number) => Promise<Result>) =>
  Promise.all(Array.from({ length: count }, (_, n) => work(n)));
const median = (figures: number[]) => Number(percentile(figures, 50).toPrecision(3));

async function onApps<Result>(topic: TopicOptions, count: number, trial: (stores: EventStore[]) => Promise<Result>) {
  const place = { redis: server.url, database: postgres.url, namespace: `trial-${++serial}` };
  const apps = await each(count, () => boot(place, topic));
  try {
    return await trial(apps.map((app) => app.get(EventStore)));
  } finally {
    await Promise.all(apps.map((app) => app.close()));
    await server.flush();
  }
}

/** Commands a second. Each caller fills wallets of its own, one after another. */
function uncontended(topic: TopicOptions, callers: number, command: Command, options: () => ExecuteOptions) {
  return onApps(topic, 1, async ([store]) => {
    async function call(wallets: number): Promise<void> {
      for (let wallet = 0; wallet < wallets; wallet++) {
        const [from, to] = [`${++serial}`, `${++serial}`];
        for (let n = 0; n < EVENTS_OF_A_KEY; n++) await command(store!, from, to, options());
        if (wallet === 0) assert.equal((await store!.load(Wallet, to)).state.pence, EVENTS_OF_A_KEY);
      }
    }
    const wallets = callers === 1 ? 150 : 30;
    await each(callers, () => call(wallets / 2));
    return (callers * wallets * EVENTS_OF_A_KEY) / (await secondsOf(() => each(callers, () => call(wallets))));
  });
}

/** A caller that fails ends the run. */
function contended(topic: TopicOptions, apps: number) {
  return onApps(topic, apps, async (stores) => {
    const latencies: number[] = [];
    async function call(caller: number): Promise<void> {
      for (let n = 0; n < RACED / RACERS; n++) {
        const from = Math.floor(Math.random() * WALLETS);
        const to = (from + 1 + Math.floor(Math.random() * (WALLETS - 1))) % WALLETS;
        latencies.push(
          1_000 * (await secondsOf(() => transfer(stores[caller % apps]!, `w${from}`, `w${to}`, withId()))),
        );
      }
    }
    const rate = RACED / (await secondsOf(() => each(RACERS, call)));
    const loaded = await each(WALLETS, (n) => stores[0]!.load(Wallet, `w${n}`));
    assert.equal(
      loaded.reduce((sum, { state }) => sum + state.pence, 0),
      0,
    );
    assert.equal(
      loaded.reduce((sum, { version }) => sum + version, 0),
      2 * RACED,
    );
    return { 'transfers/s': rate, 'p99 ms': percentile(latencies, 99), 'longest ms': Math.max(...latencies) };
  });
}

try {
  const [alone, racing]: Record<string, object>[] = [{}, {}];
  for (const [name, topic] of Object.entries(TOPICS)) {
    for (const callers of [1, RACERS]) {
      for (const [ids, options] of Object.entries({ 'no ID': () => ({}), 'command ID': withId })) {
        const row = `${name}, ${callers} calling, ${ids}`;
        if (!row.includes(only)) continue;
        const pairs: [number, number][] = [];
        for (let n = 0; n < rounds; n++)
          pairs.push([
            await uncontended(topic, callers, transfer, options),
            await uncontended(topic, callers, deposit, options),
          ]);
        alone![row] = {
          'transfers/s': median(pairs.map(([two]) => two)),
          'on one key': median(pairs.map(([, one]) => one)),
          ratio: median(pairs.map(([two, one]) => two / one)),
        };
      }
    }
    for (const apps of [1, 4]) {
      const row = `${name}, ${RACERS} callers in ${apps} applications on ${WALLETS} wallets`;
      if (!row.includes(only)) continue;
      const trials: Record<string, number>[] = [];
      for (let n = 0; n < rounds; n++) trials.push(await contended(topic, apps));
      racing![row] = Object.fromEntries(
        Object.keys(trials[0]!).map((figure) => [figure, median(trials.map((trial) => trial[figure]!))]),
      );
    }
  }
  console.table(alone);
  console.table(racing);
} finally {
  await Promise.all([server.stop(), postgres.stop()]);
}
