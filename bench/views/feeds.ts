// One process serves 1,000 live feeds, a tenth of which never read, and prints its memory:  node scripts/run.mjs bench/views/feeds.ts
import 'reflect-metadata';
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { Controller, Module, Req, Sse } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { Redis } from 'ioredis';
import { StreamBus, StreamBusModule } from 'nestjs-streambus';
import { launchRedis } from '../../scripts/lib/redis.mjs';
import { Sold } from '../contenders/bus-events.js';
import { sale } from '../workload.js';

const [FEEDS, STALLED, PER_SECOND, SAMPLES, SAMPLE_SECONDS] = [1_000, 100, 20, 8, 10];
/** So that the kernel's buffers of a browser that does not read fill early in the run. */
const STALLED_PAD = 'x'.repeat(20_000);

setFlagsFromString('--expose-gc');
const collectGarbage = runInNewContext('gc') as () => void;

@Controller()
class Feeds {
  constructor(private readonly bus: StreamBus) {}

  @Sse('reading') reading(@Req() request: object) {
    return this.bus.live(Sold, { request, send: (sold) => sold });
  }

  @Sse('stalled') stalled(@Req() request: object) {
    return this.bus.live(Sold, { request, send: (sold) => [sold, STALLED_PAD] });
  }
}

const server = await launchRedis();
@Module({
  imports: [StreamBusModule.forRoot({ redis: server.url, namespace: 'feeds', logger: false })],
  controllers: [Feeds],
})
class Root {}
const app = await NestFactory.create(Root, { logger: false });
await app.listen(0, '127.0.0.1');
const redis = new Redis(server.url);
const browsers = fork(new URL('browsers.js', import.meta.url), [
  await app.getUrl(),
  `${FEEDS - STALLED}`,
  `${STALLED}`,
]);

async function sample(events: number) {
  collectGarbage();
  const { heapUsed, external, rss } = process.memoryUsage();
  const connections = Number(/connected_clients:(\d+)/.exec(await redis.info('clients'))![1]) - 1;
  const [held, resident] = [heapUsed + external, rss].map((bytes) => Number((bytes / 1e6).toFixed(1)));
  return { events, 'heap and buffers, MB': held, 'resident, MB': resident, 'Redis connections': connections };
}

try {
  const rows: Record<string, object> = { 'no feed': await sample(0) };
  await once(browsers, 'message');
  let published = 0;
  for (let turn = 1; turn <= SAMPLES; turn++) {
    for (const start = performance.now(); published < turn * SAMPLE_SECONDS * PER_SECOND; published++) {
      await app.get(StreamBus).publish(new Sold(sale(published)));
      await sleep(start + ((published % (SAMPLE_SECONDS * PER_SECOND)) * 1_000) / PER_SECOND - performance.now());
    }
    rows[`${turn * SAMPLE_SECONDS} s`] = await sample(published);
  }
  browsers.send(published);
  const [code] = (await once(browsers, 'exit')) as [number];
  if (code !== 0) throw new Error('A browser has not had each event once and in order.');
  await sleep(1_000);
  rows['all closed'] = await sample(published);
  console.table(rows);
} finally {
  browsers.kill();
  redis.disconnect();
  await app.close();
  await server.stop();
}
