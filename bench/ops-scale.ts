// Times each read of the CLI and the dashboard in a small and a large namespace:  node scripts/run.mjs bench/ops-scale.ts
import 'reflect-metadata';
import { once } from 'node:events';
import { Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { IsInt, IsString } from 'class-validator';
import { Redis } from 'ioredis';
import {
  Apply,
  BusAdmin,
  ConsumerGroup,
  EventType,
  Handle,
  type HandlerContext,
  PermanentError,
  Projection,
  type ProjectionContext,
  StreamBus,
  StreamBusModule,
} from 'nestjs-streambus';
import { launchRedis } from '../scripts/lib/redis.mjs';
import { percentile } from './figures.js';
import { waitForZero } from './wait.js';

const SIZES = [1_000, 1_000_000];
const KEY_EVENTS = 10;
const LARGEST_BATCH = 1_000;
const limit = 40;

@EventType('paid', { topic: 'payments', key: 'account', businessId: ({ account, turn }: Paid) => `${account}-${turn}` })
class Paid {
  @IsString() account: string;
  @IsInt() turn: number;

  constructor(account: string, turn: number) {
    this.account = account;
    this.turn = turn;
  }
}

/** Leaves each key a dead letter, with one event held behind it. */
@ConsumerGroup('billing')
class Billing {
  @Handle(Paid) paid({ turn }: Paid): void {
    if (turn === KEY_EVENTS - 2) throw new PermanentError('Card declined');
  }
}

/** Keeps a few entries pending, and the rest of the topic as lag. */
@ConsumerGroup('hanging', { concurrency: limit })
class Hanging {
  @Handle(Paid) async paid(_: Paid, { signal }: HandlerContext): Promise<void> {
    await once(signal, 'abort');
  }
}

@Projection('turns')
class Turns {
  @Apply(Paid) paid({ account, turn }: Paid, { view }: ProjectionContext): void {
    view.set(account, turn);
  }
}

async function fill(url: string, size: number) {
  const options = { redis: url, namespace: `ops-${size}`, publishTimeout: '1m', shutdown: { drain: 0 } };
  @Module({ imports: [StreamBusModule.forRoot({ ...options, logger: false })], providers: [Billing, Hanging, Turns] })
  class Root {}
  const app = await NestFactory.createApplicationContext(Root, { logger: false });
  const [bus, admin, keys] = [app.get(StreamBus), app.get(BusAdmin), size / KEY_EVENTS];
  const batch = Math.min(LARGEST_BATCH, keys / 2);
  let middle = '';
  for (let first = 0; first < size; first += batch) {
    const turn = Math.floor(first / keys);
    const [receipt] = await bus.publishAll(
      Array.from({ length: batch }, (_, n) => new Paid(`A${(first + n) % keys}`, turn)),
    );
    if (turn === KEY_EVENTS - 2 && first % keys === keys / 2) middle = receipt!.id;
  }
  for (let first = 0; first < keys; first += batch) {
    await Promise.all(
      Array.from({ length: batch }, (_, n) => bus.schedule(new Paid(`S${first + n}`, 0), { delay: '1d' })),
    );
  }
  await waitForZero('events to handle', async () => {
    const { groups, projections } = await admin.status();
    const { lag, pending } = groups.find(({ name }) => name === 'billing')!;
    return lag + pending + projections[0]!.lag;
  });
  return { app, admin, middle, lastKey: `A${keys - 1}` };
}

type Filled = Awaited<ReturnType<typeof fill>>;

/** Each gives the rows that it has read, so that an empty answer cannot pass for a quick one. */
const reads: Record<string, (filled: Filled) => Promise<unknown[]>> = {
  status: async ({ admin }) => (await admin.status()).groups,
  doctor: async ({ admin }) => (await admin.doctor()).findings,
  'trace a key': async ({ admin, lastKey }) => (await admin.trace('payments', lastKey)).events,
  'trace a business ID': async ({ admin, lastKey }) => (await admin.trace('payments', `${lastKey}-8`)).events,
  'dead letters, first page': ({ admin }) => admin.deadLetters('billing', { limit }),
  'dead letters, middle page': ({ admin, middle }) => admin.deadLetters('billing', { after: middle, limit }),
  'one dead letter': async ({ admin, middle }) => [await admin.deadLetter('billing', middle)],
  'held keys': ({ admin }) => admin.deadLetters('billing', { holding: true, limit }),
  'dead letters with a common error': ({ admin }) => admin.deadLetters('billing', { error: 'declined', limit }),
  'dead letters of one key': ({ admin, lastKey }) => admin.deadLetters('billing', { key: lastKey, limit }),
  'dead letters with a rare error': async ({ admin }) => [
    await admin.deadLetters('billing', { error: 'none has this' }),
  ],
  pending: ({ admin }) => admin.pending('hanging', { limit }),
  'recently completed': ({ admin }) => admin.recent('billing', { limit }),
  scheduled: async ({ admin }) => (await admin.scheduled({ limit })).items,
};

/** The two sizes take turns, so that noise falls on both. */
async function medians(name: string, namespaces: Filled[]): Promise<number[]> {
  const times = namespaces.map((): number[] => []);
  for (const end = performance.now() + 2_000; times[0]!.length < 5 || performance.now() < end;) {
    for (const [place, filled] of namespaces.entries()) {
      const start = performance.now();
      if ((await reads[name]!(filled)).length === 0) throw new Error(`"${name}" found nothing.`);
      times[place]!.push(performance.now() - start);
    }
  }
  return times.map((each) => percentile(each, 50));
}

const round = (value: number) => Number(value.toFixed(2));

// A server of its own, since this changes its settings.
const server = await launchRedis({ config: 'slowlog-log-slower-than 200\nslowlog-max-len 100000' });
const redis = new Redis(server.url);
const namespaces: Filled[] = [];

async function longestCommandMs(): Promise<number> {
  const entries = (await redis.slowlog('GET', -1)) as [id: number, at: number, micros: number, args: string[]][];
  const own = entries.filter(([, , , [command]]) => command?.toLowerCase() !== 'slowlog');
  return own.reduce((longest, [, , micros]) => Math.max(longest, micros / 1_000), 0);
}

try {
  for (const size of SIZES) {
    console.error(`Filling a namespace with ${size.toLocaleString('en')} events, a tenth of them dead letters...`);
    namespaces.push(await fill(server.url, size));
  }
  const rows: Record<string, object> = {};
  for (const name of Object.keys(reads)) {
    await redis.slowlog('RESET');
    const [small, large] = (await medians(name, namespaces)) as [number, number];
    const longest = round(await longestCommandMs());
    rows[name] = {
      'small, ms': round(small),
      'large, ms': round(large),
      ratio: round(large / small),
      'longest SLOWLOG entry, ms': longest,
    };
  }
  console.table(rows);

  const { admin } = namespaces.at(-1)!;
  await admin.pause('billing');
  await redis.slowlog('RESET');
  const start = performance.now();
  const redriven = await admin.redrive('billing');
  const seconds = round((performance.now() - start) / 1_000);
  console.log(`Redrove ${redriven} in ${seconds} s. Longest SLOWLOG entry: ${round(await longestCommandMs())} ms`);
  console.log(`KEYS was called: ${(await redis.info('commandstats')).includes('cmdstat_keys:')}`);
} finally {
  for (const { app } of namespaces) await app.close();
  redis.disconnect();
  await server.stop();
}
