// Steady load with retention on. Heap, connections and Redis's memory must stay flat.
import { setTimeout as pause } from 'node:timers/promises';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { program } from 'commander';
import { Apply, BusAdmin, Projection, type ProjectionContext } from 'nestjs-streambus';
import { startApp } from '../test/support/app.js';
import { Clicked, Paid, paid } from '../test/support/events.js';
import { group } from '../test/support/groups.js';
import { startRedis } from '../test/support/redis.js';
import { ask } from '../test/support/replication.js';
import { atLeast } from './flags.js';

const { minutes } = program.option('--minutes <n>', 'how long', atLeast(6), 30).parse().opts<{ minutes: number }>();
const TOLERANCE = 1.1;
const WINDOW = '30s';

setFlagsFromString('--expose-gc');
const collectGarbage = runInNewContext('gc') as () => void;

@Projection('pages', { from: 'oldest', dedup: WINDOW })
class Pages {
  @Apply(Paid)
  async paid({ pence }: Paid, { view }: ProjectionContext): Promise<void> {
    view.set('pence', ((await view.get<number>('pence')) ?? 0) + pence);
  }

  @Apply(Clicked)
  async clicked({ page }: Clicked, { view }: ProjectionContext): Promise<void> {
    view.set(page, ((await view.get<number>(page)) ?? 0) + 1);
  }
}

const server = await startRedis();
const topic = { retention: { maxAge: WINDOW }, dedup: WINDOW };
const flaky = () => (Math.random() < 0.01 ? Promise.reject(new Error('A planned failure')) : undefined);
const { bus, get, close } = await startApp({
  redis: server.url,
  namespace: 'soak',
  topics: { payments: topic, clicks: topic },
  logger: false,
  providers: [group('billing', { ledger: { ttl: WINDOW } }, flaky, [Paid, Clicked]), Pages],
});

let sent = 0;
async function loadFor(ms: number): Promise<void> {
  for (const end = performance.now() + ms; performance.now() < end;) {
    // Each key has five payments and is never seen again.
    const payments = Array.from({ length: 40 }, () => paid(`account${Math.floor(sent / 5)}`, sent++));
    const clicks = Array.from({ length: 10 }, () => new Clicked(`page${sent++ % 100}`));
    await Promise.all([bus.publishAll([...payments, ...clicks]), pause(100)]);
  }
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
const handled = (await get(BusAdmin).status()).groups.reduce((sum, { succeeded }) => sum + succeeded, 0);
await close();
await server.stop();

// The first two minutes fill the windows.
const third = Math.floor((minutes - 2) / 3);
for (const name of ['heapMb', 'connections', 'redisMb'] as const) {
  const mean = (some: typeof samples) => some.reduce((sum, one) => sum + one[name], 0) / some.length;
  const [early, late] = [mean(samples.slice(2, 2 + third)), mean(samples.slice(-third))];
  console.log(`${name}: ${early.toFixed(1)} early, ${late.toFixed(1)} late`);
  if (late > early * TOLERANCE) process.exitCode = 1;
}
console.log(`${handled} of ${sent} events handled. ${process.exitCode ? 'Something grew.' : 'All stayed flat.'}`);
