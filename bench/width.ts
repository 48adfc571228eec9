// What grows with groups, partitions, topics and pods:  node scripts/run.mjs bench/width.ts
import { setTimeout as pause } from 'node:timers/promises';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { type INestApplicationContext, Module, type Type } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import {
  Apply,
  BusAdmin,
  BusHealth,
  ConsumerGroup,
  EventType,
  Handle,
  Projection,
  StreamBus,
  StreamBusModule,
} from 'nestjs-streambus';
import { pino } from 'pino';
import { ask } from '../test/support/replication.js';
import { Server } from './server.js';
import { waitForZero } from './wait.js';

const WIDTHS = [1, 20, 200];
const EVENTS = 40;
const IDLE_MS = 5_000;
const NARROW = { groups: 1, partitions: 1, topics: 1, pods: 1 };

setFlagsFromString('--expose-gc');
const collectGarbage = runInNewContext('gc') as () => void;
const server = await Server.start();
const times = <Made>(count: number, make: (n: number) => Made) => Array.from({ length: count }, (_, n) => make(n));
const eventClasses = times(Math.max(...WIDTHS), (n) => {
  @EventType(`noted-${n}`, { topic: `topic-${n}`, key: 'key' })
  class Noted {
    constructor(readonly key: string) {}
  }
  return Noted;
});

/** Scripts, and the milliseconds that they held Redis, while `work` ran. */
async function scriptsDuring(work: () => Promise<unknown>): Promise<{ calls: number; ms: number }> {
  await ask(server, 'config', 'resetstat');
  await work();
  const [, calls = 0, us = 0] =
    /cmdstat_evalsha:calls=(\d+),usec=(\d+)/.exec(await ask(server, 'info', 'commandstats')) ?? [];
  return { calls: Number(calls), ms: Number(us) / 1_000 };
}

function heapMb(): number {
  collectGarbage();
  return process.memoryUsage().heapUsed / 2 ** 20;
}

/** The groups and one projection, each reading every topic. */
function readers({ groups, topics }: typeof NARROW, onRun: () => void): Type[] {
  function reader(mark: (target: Type) => void, handle: (event: Type) => MethodDecorator): Type {
    class Reader {}
    for (const [n, eventClass] of eventClasses.slice(0, topics).entries()) {
      Reflect.set(Reader.prototype, `on${n}`, () => onRun());
      handle(eventClass)(Reader.prototype, `on${n}`, {});
    }
    mark(Reader);
    return Reader;
  }
  return [...times(groups, (n) => reader(ConsumerGroup(`group-${n}`), Handle)), reader(Projection('count'), Apply)];
}

/** The pods are applications in this process. Retention trims every topic meanwhile. */
async function measure(shape: typeof NARROW) {
  let runs = 0;
  const options = { partitions: shape.partitions, retention: { maxAge: '1s' as const } };
  const topics = Object.fromEntries(times(shape.topics, (n) => [`topic-${n}`, options]));
  const providers = readers(shape, () => runs++);
  const apps: INestApplicationContext[] = [];
  for (let n = 0; n < shape.pods; n++) {
    const bus = StreamBusModule.forRoot({
      redis: server.url,
      namespace: 'width',
      topics,
      logger: pino({ level: 'error' }),
    });
    @Module({ imports: [bus], providers })
    class Root {}
    apps.push(await NestFactory.createApplicationContext(Root, { logger: false }));
  }
  const app = apps[0]!;
  await waitForZero(
    'pods to be ready',
    () => apps.filter((each) => each.get(BusHealth).readiness().status === 'down').length,
  );
  const idle = await scriptsDuring(() => pause(IDLE_MS));
  const busy = await scriptsDuring(async () => {
    for (let n = 1; n <= EVENTS; n++) {
      await app.get(StreamBus).publish(new eventClasses[n % shape.topics]!(`key-${n}`));
      while (runs < n * (shape.groups + 1)) await pause(1);
    }
  });
  const status = await scriptsDuring(() => app.get(BusAdmin).status());
  const figures = {
    connections: Number(/connected_clients:(\d+)/.exec(await ask(server, 'info', 'clients'))![1]),
    'heap MB': heapMb(),
    'idle scripts/s': (idle.calls * 1_000) / IDLE_MS,
    'idle ms/s': (idle.ms * 1_000) / IDLE_MS,
    'scripts/event': busy.calls / EVENTS,
    'ms/event': busy.ms / EVENTS,
    'status scripts': status.calls,
    'status ms': status.ms,
  };
  await Promise.all(apps.map((each) => each.close()));
  await server.flush();
  return Object.fromEntries(Object.entries(figures).map(([name, value]) => [name, Number(value.toFixed(1))]));
}

try {
  const table: Record<string, object> = { 'one of each': await measure(NARROW) };
  for (const what of Object.keys(NARROW))
    for (const width of WIDTHS.slice(1)) table[`${width} ${what}`] = await measure({ ...NARROW, [what]: width });
  console.table(table);
} finally {
  await server.stop();
}
