import { Module, type Provider } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { Cluster, type ClusterNode, type NatMap } from 'ioredis';
import { StreamBusModule, type StreamBusOptions } from 'nestjs-streambus';
import { postgresArchive, postgresKeyStore, postgresOutbox } from 'nestjs-streambus/postgres';
import pg from 'pg';

const ARCHIVED = { archive: true, retention: { maxAge: '2s' } } as const;

/** What the runner tells each process. */
export interface Setting {
  /** ioredis options, or with `cluster` the nodes of one. */
  redis: { cluster?: ClusterNode[]; natMap?: NatMap };
  replicas: number;
  /** Of the payments. */
  partitions: number;
  /** There is a key store, and the pods read personal data. */
  erasure: boolean;
  database: string;
  history: string;
  /** Payments, wallets and transfers are archived, and leave Redis after two seconds. */
  archive: boolean;
  /** Redis loses its data. There are also schedules and an outbox, and the pods observe, load and note all they see. */
  disposable: boolean;
  /** There is a group with a transaction for each event. */
  billing: boolean;
  /** How many orders go through the checkout saga. */
  checkouts: number;
  /** How often each caller of transfers takes a turn. */
  turnMs: number;
}

export async function boot(
  { redis, database, replicas, partitions, archive, erasure, disposable }: Setting,
  providers: Provider[],
  options: Partial<StreamBusOptions>,
) {
  // A frozen pod's open transactions would hold its events until it wakes.
  const pool = new pg.Pool({ connectionString: database, max: 12, idle_in_transaction_session_timeout: 5_000 });
  pool.on('error', () => {});
  const { cluster, natMap } = redis;
  const kept = archive ? ARCHIVED : {};
  const bus = StreamBusModule.forRoot({
    redis: cluster ? () => new Cluster(cluster, { natMap, lazyConnect: true }) : redis,
    namespace: 'chaos',
    service: 'bank',
    ...(replicas > 0 && { durability: { replicas } }),
    logger: false,
    topics: { payments: { ...kept, partitions }, wallets: kept, transfers: kept },
    ...(archive && { archive: postgresArchive(pool) }),
    ...(erasure && { personalData: { keys: postgresKeyStore(pool) } }),
    ...(disposable && { outbox: postgresOutbox(pool) }),
    ...options,
  });

  @Module({ imports: [bus], providers: [...providers, { provide: pg.Pool, useValue: pool }] })
  class ChaosModule {}

  return { app: await NestFactory.createApplicationContext(ChaosModule, { logger: false }), pool };
}
