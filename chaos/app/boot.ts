import { Module, type Provider } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { StreamBusModule, type StreamBusOptions } from 'nestjs-streambus';
// Not by name, since the release lacks one.
import * as postgres from 'nestjs-streambus/postgres';
import pg from 'pg';

const ARCHIVED = { archive: true, retention: { maxAge: '2s' } } as const;

/** What the runner tells each process. */
export interface Setting {
  redis: StreamBusOptions['redis'];
  database: string;
  history: string;
  /** Both topics are archived, and leave Redis after two seconds. */
  archive: boolean;
  /** There is a third group, with batches, a rate limit and a breaker. */
  flow: boolean;
  /** How many orders go through the checkout saga. */
  checkouts: number;
}

export async function boot(
  { redis, database, archive }: Setting,
  providers: Provider[],
  options: Partial<StreamBusOptions>,
) {
  // A frozen pod's open transactions would hold its events until it wakes.
  const pool = new pg.Pool({ connectionString: database, max: 12, idle_in_transaction_session_timeout: 5_000 });
  pool.on('error', () => {});
  const bus = StreamBusModule.forRoot({
    redis,
    namespace: 'chaos',
    durability: { replicas: 1 },
    logger: false,
    ...(archive && { archive: postgres.postgresArchive(pool), topics: { payments: ARCHIVED, wallets: ARCHIVED } }),
    ...options,
  });

  @Module({ imports: [bus], providers: [...providers, { provide: pg.Pool, useValue: pool }] })
  class ChaosModule {}

  return { app: await NestFactory.createApplicationContext(ChaosModule, { logger: false }), pool };
}
