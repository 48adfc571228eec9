import { Cluster } from 'ioredis';
import 'reflect-metadata';
import { Module, type Type } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { StreamBusModule } from 'nestjs-streambus';
import { destination, pino } from 'pino';
import type { Place } from './contender.js';

export function startApp({ url, namespace, cluster, partitions }: Place, providers: Type[] = []) {
  const logger = pino({ level: 'error' }, destination({ dest: process.stderr.fd, sync: true }));

  const redis = cluster ? () => new Cluster(cluster, { lazyConnect: true }) : url;
  const topics = partitions ? { orders: { partitions } } : {};
  @Module({ imports: [StreamBusModule.forRoot({ redis, namespace, logger, topics })], providers })
  class Root {}

  return NestFactory.createApplicationContext(Root, { logger: false, abortOnError: false });
}
