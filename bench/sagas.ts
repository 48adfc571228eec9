// What a saga costs:  node scripts/run.mjs bench/sagas.ts [open instances]
import { setTimeout as pause } from 'node:timers/promises';
import { BusAdmin, DurableSaga, EventType, OnDeadline, type SagaContext, StartOn } from 'nestjs-streambus';
import { ask } from '../test/support/replication.js';
import { type App, Billing, boot, Paid, secondsOf } from './archive/app.js';
import { Server } from './server.js';
import { waitForZero } from './wait.js';

const EVENTS = 20_000;
const MANY = Number(process.argv[2] ?? 1_000_000);
const IDLE_MS = 20_000;

@EventType('charge-requested', { topic: 'charges', key: 'account' })
class ChargeRequested {
  constructor(readonly account: string) {}
}

@DurableSaga('checkout', { concurrency: 256 })
class Checkout {
  pence = 0;

  @StartOn(Paid, 'account') placed({ account, pence }: Paid, ctx: SagaContext): void {
    this.pence = pence;
    ctx.publish(new ChargeRequested(account));
    ctx.deadline('shipped', '30d');
  }

  @OnDeadline('shipped') late(ctx: SagaContext): void {
    ctx.end();
  }
}

const server = await Server.start();
const place = { redis: server.url, database: '', namespace: 'sagas' };
const usedBytes = async () => Number(/used_memory:(\d+)/.exec(await ask(server, 'info', 'memory'))![1]);
const publish = (app: App, from: number, to: number) => app.publish(from, to, (n) => `key-${n}`);
const opened = (app: App, count: number) =>
  waitForZero('instances to open', async () => count - ((await app.get(BusAdmin).status()).sagas?.[0]?.open ?? 0));

async function idleMsPerSecond(): Promise<string> {
  const [redis, before] = [await server.startMeter(), process.cpuUsage()];
  await pause(IDLE_MS);
  const { user, system } = process.cpuUsage(before);
  return `Node ${((user + system) / IDLE_MS).toFixed(1)} and Redis ${((await redis()).cpuUs / IDLE_MS).toFixed(1)} ms of CPU a second`;
}

/** Of a pod that has just booted, so that it has no garbage left from the filling. */
async function idleWith(count: number, from: number): Promise<string> {
  const filling = await boot(place, {}, [Checkout]);
  await publish(filling, from, count);
  await opened(filling, count).finally(filling.close);
  const app = await boot(place, {}, [Checkout]);
  await pause(IDLE_MS / 2);
  return idleMsPerSecond().finally(app.close);
}

try {
  const publisher = await boot(place, {});
  await publish(publisher, 0, EVENTS);
  const handled = async () => (await publisher.get(BusAdmin).status()).groups[0]!.succeeded;
  const plain = await boot(place, {}, [Billing]);
  const plainRate = EVENTS / (await secondsOf(() => waitForZero('events', async () => EVENTS - (await handled()))));
  await plain.close();
  const before = await usedBytes();
  const saga = await boot(place, {}, [Checkout]);
  const rate = EVENTS / (await secondsOf(() => opened(publisher, EVENTS)));
  await Promise.all([saga.close(), publisher.close()]);
  console.log(
    `Steps that publish and set a deadline: ${rate.toFixed(0)} a second, ${(rate / plainRate).toFixed(2)} of a plain group's events`,
  );
  console.log(
    `An open instance, with its deadline and the event that it published: ${(((await usedBytes()) - before) / EVENTS).toFixed(0)} bytes`,
  );
  await server.flush();
  console.log(`Idle with 10 open instances: ${await idleWith(10, 0)}`);
  console.log(`Idle with ${MANY}: ${await idleWith(MANY, 10)}`);
} finally {
  await server.stop();
}
