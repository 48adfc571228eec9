import 'reflect-metadata';
import { randomBytes } from 'node:crypto';
import { Global, Module, type ModuleMetadata } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { Redis } from 'ioredis';
import { StreamBus, StreamBusModule, type StreamBusOptions } from 'nestjs-streambus';
import { pino } from 'pino';
import type { Clock } from '../../libs/streambus/src/core/time/clock.js';
import type { Timing } from '../../libs/streambus/src/core/time/timing.js';
import { SETTINGS_OVERRIDE } from '../../libs/streambus/src/nest/module-options.js';
import { onCleanup } from './cleanup.js';
import { redisUrl } from './redis.js';

export interface AppOptions extends Partial<StreamBusOptions>, Pick<ModuleMetadata, 'providers' | 'imports'> {
  clock?: Clock;
  /** Plain data, so a test can pass it on to a child process. */
  timing?: Partial<Timing>;
}
export type TestApp = Awaited<ReturnType<typeof startApp>>;

/** For a test that would wait for an outage to be noticed, or for what follows one. */
export const BRISK: Omit<Timing, 'silenceMs' | 'connectTimeoutMs' | 'keyTrustMs' | 'sampleMs'> = {
  reconnectBackoff: { delayMs: 20, maxDelayMs: 200 },
  reconnectGraceMs: 600,
  doorbellBlockMs: 500,
  watchBlockMs: 500,
  consumerHeartbeatMs: 500,
  subscriptionHeartbeatMs: 200,
  registryPollMs: 200,
  archivePollMs: 20,
  groupSaveMs: 100,
};

/** Only for a test that silences a link, and expects calls to fail: on a busy machine a healthy server can be silent this long. */
export const IMPATIENT = { ...BRISK, silenceMs: 1_000, connectTimeoutMs: 1_000 };

/** A plain client, for looking at Redis or writing to it as another program would. It is closed after the test. */
export function connect(url = redisUrl()): Redis {
  const redis = new Redis(url, { protocol: 2 }).on('error', () => {});
  onCleanup(() => redis.disconnect());
  return redis;
}

/** A namespace of the test's own, whose keys are removed from the shared Redis afterwards. */
export function newNamespace(): string {
  const namespace = `test-${randomBytes(6).toString('hex')}`;
  onCleanup(async () => {
    const redis = new Redis(redisUrl());
    for await (const keys of redis.scanStream({ match: `${namespace}:*`, count: 1000 })) {
      if (keys.length > 0) await redis.unlink(keys);
    }
    redis.disconnect();
  });
  return namespace;
}

/** Boots a Nest application with the bus, in this process. It is closed after the test. */
export async function startApp({ providers = [], imports = [], clock, timing, ...options }: AppOptions = {}) {
  const namespace = options.namespace ?? newNamespace();
  /** Every line that the bus has logged. */
  const logs: any[] = [];
  const logger = pino({ level: 'debug' }, { write: (line) => logs.push(JSON.parse(line)) });
  const settings = { redis: options.redis ?? redisUrl(), shutdown: { drain: '2s' }, logger, ...options, namespace };

  @Global()
  @Module({ providers: [{ provide: SETTINGS_OVERRIDE, useValue: { clock, timing } }], exports: [SETTINGS_OVERRIDE] })
  class OverrideModule {}

  @Module({ imports: [OverrideModule, StreamBusModule.forRoot(settings), ...imports], providers })
  class TestModule {}

  const app = await NestFactory.createApplicationContext(TestModule, { logger: false, abortOnError: false });
  let closing: Promise<void> | undefined;
  const close = () => (closing ??= app.close());
  onCleanup(close);
  return { app, namespace, logs, close, bus: app.get(StreamBus), get: app.get.bind(app) };
}

/** The messages of the warnings in a log that match. */
export function warnings(logs: any[], pattern: RegExp): string[] {
  return logs.filter(({ level, msg }) => level === 40 && pattern.test(msg)).map(({ msg }) => msg);
}
