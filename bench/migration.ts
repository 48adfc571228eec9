// Has the released library store a million events, and times the boot that migrates them:
//   node scripts/run.mjs bench/migration.ts [--archive]
import 'reflect-metadata';
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import {
  BusAdmin,
  ConsumerGroup,
  EventType,
  Handle,
  PermanentError,
  StreamBus,
  StreamBusModule,
} from 'nestjs-streambus';
import { postgresArchive } from 'nestjs-streambus/postgres';
import pg from 'pg';
import { compile } from '../scripts/lib/compile.mjs';
import { compiledPath } from '../scripts/lib/compiled-path.mjs';
import { launchPostgres } from '../scripts/lib/postgres.mjs';
import { launchRedis } from '../scripts/lib/redis.mjs';
import { until } from '../test/support/until.js';

const EVENTS = 1_000_000;
const KEYS = 10_000;

@EventType('paid', { topic: 'payments', key: 'account', businessId: 'n' })
class Paid {
  readonly account: string;

  constructor(readonly n: number) {
    this.account = `A${n % KEYS}`;
  }
}

/** One key in ten has a dead letter, and its other events wait behind that. */
@ConsumerGroup('billing')
class Billing {
  @Handle(Paid) paid({ n }: Paid): void {
    if (n < KEYS / 10) throw new PermanentError('The card was declined');
  }
}

function boot(redis: string, database: string | undefined) {
  const archived = database && {
    archive: postgresArchive(new pg.Pool({ connectionString: database, allowExitOnIdle: true })),
    topics: { payments: { archive: true } },
  };
  const bus = StreamBusModule.forRoot({ redis, namespace: 'bench', logger: false, publishTimeout: '1m', ...archived });
  @Module({ imports: [bus], providers: [Billing] })
  class Root {}
  return NestFactory.createApplicationContext(Root, { logger: false });
}

async function fill(redis: string, database: string | undefined): Promise<void> {
  const app = await boot(redis, database);
  for (let first = 0; first < EVENTS; first += 1_000)
    await app.get(StreamBus).publishAll(Array.from({ length: 1_000 }, (_, n) => new Paid(first + n)));
  const isDone = async () => {
    const { groups, topics } = await app.get(BusAdmin).status();
    return groups[0]!.lag + groups[0]!.pending + (topics[0]!.archive?.lag ?? 0) === 0;
  };
  await until('all are handled', isDone, { timeoutMs: 300_000 });
  await app.close();
}

async function measure(archived: boolean): Promise<void> {
  await compile({ release: true });
  const [redis, postgres] = [await launchRedis(), archived ? await launchPostgres() : undefined];
  try {
    const args = ['fill', redis.url, ...(postgres ? [postgres.url] : [])];
    const [code] = await once(fork(compiledPath('bench/migration.ts', { release: true }), args), 'exit');
    if (code !== 0) throw new Error('The released library did not store the events.');
    const boots = [];
    console.log(`Before the boot this process has ${Math.round(process.memoryUsage.rss() / 2 ** 20)} MB.`);
    for (const kind of ['migrating', 'migrated']) {
      const start = performance.now();
      const app = await boot(redis.url, postgres?.url);
      const { duplicate } = await app.get(StreamBus).publish(new Paid(EVENTS - 1));
      const ms = Math.round(performance.now() - start);
      const { dead, waiting } = (await app.get(BusAdmin).status()).groups[0]!;
      boots.push({
        boot: kind,
        ms,
        peakMB: Math.round(process.resourceUsage().maxRSS / 1024),
        duplicate,
        dead,
        waiting,
      });
      await app.close();
    }
    console.table(boots);
  } finally {
    await Promise.all([redis.stop(), postgres?.stop()]);
  }
}

const [mode, redisUrl, databaseUrl] = process.argv.slice(2);
await (mode === 'fill' ? fill(redisUrl!, databaseUrl) : measure(mode === '--archive'));
