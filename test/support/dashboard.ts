import 'reflect-metadata';
import { type INestApplication, Module } from '@nestjs/common';
import { type AbstractHttpAdapter, NestFactory } from '@nestjs/core';
import { BusAdmin, StreamBus, StreamBusModule, type StreamBusOptions } from 'nestjs-streambus';
import { StreamBusDashboardModule, type StreamBusDashboardOptions } from 'nestjs-streambus/dashboard';
import { newNamespace } from './app.js';
import { onCleanup } from './cleanup.js';
import { redisUrl } from './redis.js';

interface Host {
  providers?: any[];
  namespace?: string;
  /** Further options of the bus. */
  bus?: Partial<StreamBusOptions>;
  /** Default: Express. */
  adapter?: AbstractHttpAdapter;
  configure?: (app: INestApplication) => unknown;
}

/** Serves an application with the dashboard on a free port. It is closed after the test. */
export async function mountDashboard(options: StreamBusDashboardOptions, host: Host = {}) {
  const { providers = [], namespace = newNamespace(), adapter, configure } = host;
  const bus = StreamBusModule.forRoot({
    redis: redisUrl(),
    namespace,
    logger: false,
    shutdown: { drain: '1s' },
    ...host.bus,
  });

  @Module({ imports: [bus, StreamBusDashboardModule.forRoot(options)], providers })
  class Root {}

  const settings = { logger: false as const, abortOnError: false, forceCloseConnections: true };
  const app = await (adapter ? NestFactory.create(Root, adapter, settings) : NestFactory.create(Root, settings));
  onCleanup(() => app.close());
  configure?.(app);
  await app.listen(0, '127.0.0.1');
  return { app, namespace, origin: await app.getUrl(), bus: app.get(StreamBus), admin: app.get(BusAdmin) };
}

/** Makes one of the page's calls, given as `'POST redrive'`. */
export async function call(base: string, line: string, input: unknown = {}, headers: Record<string, string> = {}) {
  const [method, name] = line.split(' ');
  const url = `${base.replace(/\/$/, '')}/api/${name}?input=${encodeURIComponent(JSON.stringify(input))}`;
  const response = await fetch(url, { method, headers });
  return { status: response.status, body: (await response.json()) as any };
}
