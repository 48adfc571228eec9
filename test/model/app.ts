// Boots one build, on real servers or on the test kit. It is loaded once for each edition, with a library of its own.
import 'reflect-metadata';
import type { INestApplicationContext } from '@nestjs/common';
import { Test } from '@nestjs/testing';
import type { RedisOptions } from 'ioredis';
import { BusAdmin, BusHealth, EventStore, Projections, StreamBus, tokenOf } from 'nestjs-streambus';
import { postgresArchive, postgresKeyStore, postgresOutbox } from 'nestjs-streambus/postgres';
import { settle, StreamBusTestingModule, TestBus } from 'nestjs-streambus/testing';
import pg from 'pg';
import type { Logger } from 'pino';
import { BRISK, startApp } from '../support/app.js';
import { defineClasses, type Surroundings } from './classes.js';
import type { Build } from './scenario.js';

export type App = Awaited<ReturnType<typeof startKit>> | Pod;
export type Pod = Awaited<ReturnType<typeof startPod>>;

function partsOf(app: INestApplicationContext, build: Build, classes: ReturnType<typeof defineClasses>) {
  return {
    ...classes,
    build,
    tokenOf,
    bus: app.get(StreamBus),
    store: app.get(EventStore),
    projections: app.get(Projections),
  };
}

function topicsOf({ archive, archived, trims, partitions, sagas, erasure }: Build) {
  const kept = archived ? { archive: true, ...(trims && { retention: { maxLength: 2 } }) } : {};
  const spread = { ...kept, partitions: partitions ? 3 : 1 };
  return {
    wallets: spread,
    bills: kept,
    ...(sagas !== 'none' && { orders: spread, parcels: kept, 'saga.checkout': kept }),
    ...(archived && archive === 'later' && erasure !== 'none' && { erasures: { archive: true } }),
  };
}

export async function startPod(
  build: Build,
  around: Surroundings,
  links: { redis: RedisOptions; pool: pg.Pool; logger: Logger },
) {
  const { redis, pool, logger } = links;
  const classes = defineClasses(build, around);
  const keys = build.erasure === 'redis' && build.archive === 'never' ? 'redis' : postgresKeyStore(pool);
  const { app, close } = await startApp({
    redis,
    logger,
    namespace: around.namespace,
    service: 'bank',
    publishTimeout: '2s',
    timing: { ...BRISK, archivePollMs: 150, groupSaveMs: 150, registryPollMs: 400, keyTrustMs: 100 },
    topics: topicsOf(build),
    ...(build.archived && { archive: postgresArchive(pool) }),
    ...(build.outbox && { outbox: postgresOutbox(pool, { pollInterval: '200ms' }) }),
    ...(build.erasure !== 'none' && { personalData: { keys } }),
    providers: [...classes.providers, { provide: pg.Pool, useValue: pool }],
  });
  return {
    ...partsOf(app, build, classes),
    admin: app.get(BusAdmin),
    health: app.get(BusHealth),
    settle: (options: Parameters<typeof settle>[1]) => settle(app, options),
    close,
  };
}

export async function startKit(build: Build, around: Surroundings, now: number) {
  const classes = defineClasses(build, around);
  const topics = { wallets: { partitions: build.partitions ? 3 : 1 } };
  const imports = [StreamBusTestingModule.forRoot({ now, topics })];
  const providers = [...classes.providers, { provide: pg.Pool, useValue: {} }];
  const app = await Test.createTestingModule({ imports, providers }).compile();
  return { ...partsOf(app, build, classes), kit: app.get(TestBus), close: () => app.close() };
}
