// From an empty Redis to work again:  node scripts/run.mjs bench/archive/restore.ts [--events 500000 5000000]
import { setTimeout as sleep } from 'node:timers/promises';
import { program } from 'commander';
import {
  BusAdmin,
  ConsumerGroup,
  DurableSaga,
  EventType,
  Handle,
  OnDeadline,
  type SagaContext,
  StartOn,
  StreamBus,
} from 'nestjs-streambus';
import { atLeast } from '../../chaos/flags.js';
import { launchPostgres } from '../../scripts/lib/postgres.mjs';
import { ask } from '../../test/support/replication.js';
import { Server } from '../server.js';
import { waitForZero } from '../wait.js';
import { boot, Paid, secondsOf } from './app.js';

const { events, sagas } = program
  .option('--events <n...>', 'sizes of history to try, in rising order', ['500000', '5000000'])
  .option('--sagas <n>', 'how many instances end, and then how many stay open with a deadline', atLeast(1_000), 50_000)
  .parse()
  .opts<{ events: string[]; sagas: number }>();

@EventType('ordered', { topic: 'orders', key: 'id' })
class Ordered {
  constructor(
    readonly id: string,
    readonly ends: boolean,
  ) {}
}

const seen = new Set<string>();

@DurableSaga('checkout', { concurrency: 256 })
class Checkout {
  @StartOn(Ordered, 'id') ordered({ id, ends }: Ordered, ctx: SagaContext): void {
    if (id.startsWith('probe')) seen.add(`saga ${id}`);
    if (ends) ctx.end();
    else ctx.deadline('shipped', '30d');
  }

  @OnDeadline('shipped') late(ctx: SagaContext): void {
    ctx.end();
  }
}

@ConsumerGroup('billing', { ledger: { ttl: '5s' }, concurrency: 256 })
class Billing {
  @Handle(Paid) paid({ account }: Paid): void {
    if (account.startsWith('probe')) seen.add(`group ${account}`);
  }
}

const [server, postgres] = [await Server.start(), await launchPostgres({ fsync: true })];
const place = { redis: server.url, database: postgres.url, namespace: 'restore' };
const topic = { archive: true, dedup: '5s', retention: { maxAge: '2s' } } as const;
let app = await boot(place, topic, [Billing, Checkout]);
let probes = 0;

const drained = () =>
  waitForZero('events to handle', async () =>
    (await app.get(BusAdmin).status()).groups.reduce((sum, { lag, pending }) => sum + lag + pending, 0),
  );

/** Until new events have been published, and a group and the saga have had them. */
async function probe(): Promise<void> {
  const id = `probe-${++probes}`;
  await app.get(StreamBus).publishAll([new Paid(id, -probes), new Ordered(id, true)]);
  await waitForZero('probes', () => Number(!seen.has(`group ${id}`)) + Number(!seen.has(`saga ${id}`)));
}

async function report(state: string): Promise<void> {
  await drained();
  // So that the groups have been saved. A loss in the midst of a flood repeats its last second too.
  await sleep(2_000);
  const running = await secondsOf(() => ask(server, 'flushall', 'async').then(probe));
  await app.close();
  await server.flush();
  const booting = await secondsOf(async () => {
    app = await boot(place, topic, [Billing, Checkout]);
    await probe();
  });
  console.log(
    `${state}: ${running.toFixed(2)} s in a running pod, ${booting.toFixed(2)} s with the boot of a new one.`,
  );
}

async function order(ends: boolean): Promise<void> {
  for (let from = 0; from < sagas; from += 1_000)
    await app
      .get(StreamBus)
      .publishAll(Array.from({ length: 1_000 }, (_, n) => new Ordered(`${ends} ${from + n}`, ends)));
}

try {
  let stored = 0;
  for (const size of events.map(Number)) {
    for (; stored < size; stored += 50_000)
      await app.publish(stored, stored + 50_000, (n) => `key-${n % 100_000}`).then(drained);
    await report(`${stored} events`);
  }
  await order(true);
  await report(`And ${sagas} ended sagas`);
  await order(false);
  await report(`And ${sagas} open sagas, each with a schedule`);
} finally {
  await app.close();
  await Promise.all([server.stop(), postgres.stop()]);
}
