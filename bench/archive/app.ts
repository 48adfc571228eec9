import { Module, type Type } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { IsInt, IsString } from 'class-validator';
import {
  Apply,
  BusAdmin,
  ConsumerGroup,
  EventType,
  Handle,
  Projection,
  type ProjectionContext,
  StreamBus,
  StreamBusModule,
  type TopicOptions,
} from 'nestjs-streambus';
import { postgresArchive, postgresKeyStore, postgresProjectionStore } from 'nestjs-streambus/postgres';
import pg from 'pg';
import { destination, pino } from 'pino';
import { ask } from '../../test/support/replication.js';
import { waitForZero } from '../wait.js';

export interface Place {
  redis: string;
  database: string;
  namespace: string;
  /** For a run whose handlers fail on purpose. */
  quiet?: boolean;
  /** It has a key store for personal data. */
  keys?: boolean;
}

@EventType('paid', { topic: 'payments', key: 'account', businessId: 'paymentId' })
export class Paid {
  @IsString() account: string;
  @IsString() paymentId: string;
  @IsInt() pence: number;
  @IsString() note = 'x'.repeat(120);
  constructor(account: string, n: number) {
    this.account = account;
    this.paymentId = `payment-${n}`;
    this.pence = penceOf(n);
  }
}

export const penceOf = (n: number) => (n % 97) + 1;

class Balances {
  @Apply(Paid)
  async paid({ account, pence }: Paid, { view }: ProjectionContext): Promise<void> {
    view.set(account, ((await view.get<number>(account)) ?? 0) + pence);
  }
}

@Projection('balances')
export class BalancesInRedis extends Balances {}

@Projection('balances', { store: postgresProjectionStore(pg.Pool), dedup: '5s' })
export class BalancesInPostgres extends Balances {}

@ConsumerGroup('billing', { ledger: { ttl: '5s' }, concurrency: 256 })
export class Billing {
  @Handle(Paid) paid(): void {}
}

export async function boot(
  { redis, database, namespace, quiet, keys }: Place,
  payments: TopicOptions,
  providers: Type[] = [],
) {
  const pool = new pg.Pool({ connectionString: database });
  const logger = pino({ level: quiet ? 'silent' : 'error' }, destination({ dest: process.stderr.fd, sync: true }));
  const archive = payments.archive && postgresArchive(pool);

  @Module({
    imports: [
      StreamBusModule.forRoot({
        redis,
        namespace,
        logger,
        publishTimeout: '1m',
        topics: { payments },
        ...(archive && { archive }),
        ...(keys && { personalData: { keys: postgresKeyStore(pool) } }),
      }),
    ],
    providers: [...providers, { provide: pg.Pool, useValue: pool }],
  })
  class Root {}

  const app = await NestFactory.createApplicationContext(Root, { logger: false, abortOnError: false });
  const status = async () => (await app.get(BusAdmin).status()).topics[0]!;
  return {
    get: app.get.bind(app),
    status,
    /** The events `from` up to `to`, a thousand at a time. */
    async publish(from: number, to: number, accountOf: (n: number) => string): Promise<void> {
      for (let first = from; first < to; first += 1_000) {
        const numbers = Array.from({ length: Math.min(1_000, to - first) }, (_, n) => first + n);
        await app.get(StreamBus).publishAll(numbers.map((n) => new Paid(accountOf(n), n)));
      }
    },
    copied: () => waitForZero('events to archive', async () => (await status()).archive!.lag),
    cooled: () => waitForZero('events in Redis', () => ask({ url: redis }, 'xlen', `${namespace}:payments`)),
    close: () => app.close().then(() => pool.end()),
  };
}

export type App = Awaited<ReturnType<typeof boot>>;

export async function secondsOf(work: () => Promise<unknown>): Promise<number> {
  const start = performance.now();
  await work();
  return (performance.now() - start) / 1_000;
}
