import { expect, it } from '@jest/globals';
import { Inject, Injectable, Module } from '@nestjs/common';
import { BusAdmin, ConsumerGroup, Handle, StreamBus } from 'nestjs-streambus';
import { connect, newNamespace, startApp } from '../support/app.js';
import { Clicked, Paid, paid } from '../support/events.js';
import { aborted, expectNothingLeft, figuresOf, group, latch } from '../support/groups.js';
import { freePort, startRedis } from '../support/redis.js';
import { until } from '../support/until.js';
import { Freezable } from './fixtures/freezable.js';
import { podsOf } from './fixtures/pods.js';

const idMs = (id: string) => Number(id.split('-')[0]);

async function pendingOf(namespace: string, redis = connect()) {
  const rows = (await redis.xpending(`${namespace}:payments`, 'billing', '-', '+', 100)) as any[];
  return rows.map(([id, owner, , deliveries]) => ({ id, owner, deliveries }));
}

it("runs a stopped pod's events on another pod within a second, on attempt 1, despite a 30 s lease", async () => {
  const { bus, namespace } = await startApp();
  const pods = podsOf(namespace, { concurrency: 2 });
  const stopped = await pods.start('stopped', { hangs: true, shutdown: { drain: 0 } });
  await bus.publishAll('ABCD'.split('').map((account) => paid(account, 1, 'hangs')));
  await until('it holds all four', async () => (await pendingOf(namespace)).length === 4);

  // Both times are Redis's: the hand-back's wake-up, and a receipt from the handler.
  const runs: { attempt: number; at: number }[] = [];
  const billing = group('billing', {}, async (_, { attempt }) => {
    runs.push({ attempt, at: idMs((await bus.publish(new Clicked('ran'))).id) });
  });
  await startApp({ namespace, providers: [billing] });
  stopped.signal('SIGTERM');
  await stopped.exited;
  await expectNothingLeft(namespace, 'billing');
  const handedBackAt = idMs((await connect().hget(`${namespace}:{${namespace}:payments}:state:billing`, 'wakeId'))!);
  expect(runs.map(({ attempt }) => attempt)).toEqual([1, 1, 1, 1]);
  expect(Math.max(...runs.map(({ at }) => at)) - handedBackAt).toBeLessThan(1000);
});

it.each([
  ['8.8', ''],
  ['7.0', 'streambus-handed-back'],
] as const)('leaves events pending for nobody on Redis %s, when no other pod runs', async (flavour, owner) => {
  const server = await startRedis({ flavour });
  const { bus, namespace } = await startApp({ redis: server.url });
  const pods = podsOf(namespace, { concurrency: 2 }, { redis: server.url });
  const pod = await pods.start('only', { hangs: true, shutdown: { drain: 0 } });
  const receipts = await bus.publishAll('ABC'.split('').map((account) => paid(account, 1, 'hangs')));
  const redis = connect(server.url);
  await until('it holds all three', async () => (await pendingOf(namespace, redis)).length === 3);
  pod.signal('SIGTERM');
  await pod.exited;
  expect(await pendingOf(namespace, redis)).toEqual(receipts.map(({ id }) => ({ id, owner, deliveries: 0 })));

  await pods.start('next');
  await expectNothingLeft(namespace, 'billing', { redis });
  expect(pods.notes('end').map(({ attempt }) => attempt)).toEqual([1, 1, 1]);
});

it('acknowledges the handler that finishes, and hands back the unstarted at once and the overdue after its abort', async () => {
  const finishing = latch();
  const history: string[] = [];
  const first = group('billing', { concurrency: 2 }, async ({ paymentId }, ctx) => {
    history.push(`first ${paymentId}`);
    if (paymentId === 'finishing-1') return finishing.opened;
    await aborted(ctx).finally(() => history.push('aborted'));
  });
  const { bus, namespace, close, logs } = await startApp({ providers: [first], shutdown: { drain: '1500ms' } });
  await bus.publishAll([paid('finishing'), paid('overdue'), paid('unstarted'), paid('overdue', 2)]);
  await until('two run and one is fetched', async () => (await pendingOf(namespace)).length >= 3 && history[1]);
  const second = group('billing', {}, ({ paymentId }, { attempt }) => history.push(`second ${paymentId} ${attempt}`));
  const { get } = await startApp({ namespace, providers: [second] });

  const closed = close();
  await until('the unstarted event has moved', () => history.length > 2);
  finishing.open();
  await closed;
  await expectNothingLeft(namespace, 'billing');
  expect(history).toEqual([
    'first finishing-1',
    'first overdue-1',
    'second unstarted-1 1',
    'aborted',
    'second overdue-1 1',
    'second overdue-2 1',
  ]);
  const figures = await figuresOf(get(BusAdmin), 'billing');
  expect(figures).toMatchObject({ succeeded: 4, failed: 0, reclaimed: 0 });
  const logged = logs.filter(({ msg }) => msg === 'Handed events back').map(({ count }) => count);
  expect(logged.reduce((sum, count) => sum + count)).toBe(figures.handedBack);
});

it('hands back the event of a handler that ignores its signal', async () => {
  let started = false;
  const deaf = group('billing', {}, () => new Promise(() => (started = true)));
  const { bus, namespace, close } = await startApp({ providers: [deaf], shutdown: { drain: 0 } });
  await bus.publish(paid('A'));
  await until('it runs', () => started);
  await close();
  const attempts: number[] = [];
  await startApp({ namespace, providers: [group('billing', {}, (_, { attempt }) => attempts.push(attempt))] });
  await expectNothingLeft(namespace, 'billing');
  expect(attempts).toEqual([1]);
});

it('lets a draining handler publish and use providers, and lets their hooks publish too', async () => {
  const history: string[] = [];
  const draining = latch();

  @Injectable()
  class Database {
    constructor(@Inject(StreamBus) private readonly bus: StreamBus) {}
    async onModuleDestroy() {
      history.push('database closed');
      await this.bus.publish(new Clicked('goodbye'));
    }
  }
  @Module({ providers: [Database], exports: [Database] })
  class DatabaseModule {}

  @ConsumerGroup('billing')
  class Billing {
    constructor(@Inject(StreamBus) private readonly bus: StreamBus) {}
    @Handle(Paid)
    async handle() {
      history.push('started');
      await draining.opened;
      await this.bus.publish(new Clicked('receipt'));
      history.push('published');
    }
    onModuleDestroy() {
      history.push('billing closed');
    }
  }

  const { bus, namespace, close } = await startApp({ imports: [DatabaseModule], providers: [Billing] });
  await bus.publish(paid('A'));
  await until('it runs', () => history.length > 0);
  const closed = close();
  await bus.publish(new Clicked('meanwhile'));
  draining.open();
  await closed;
  expect(history).toEqual(['started', 'published', 'billing closed', 'database closed']);
  expect(await connect().xlen(`${namespace}:clicks`)).toBe(3);
  await expect(bus.publish(paid('B'))).rejects.toMatchObject({ code: 'CLOSED' });
});

it.each(['idle', 'killed mid-drain', 'frozen mid-drain', 'never started'])(
  'closes and lets the process exit by itself, with Redis %s',
  async (state) => {
    const server = state === 'never started' ? undefined : await startRedis();
    const redis = server?.url ?? `redis://127.0.0.1:${await freePort()}`;
    const namespace = newNamespace();
    const pods = podsOf(namespace, {}, { redis, hangs: true, shutdown: { drain: '500ms' } });
    const pod = await pods.start('pod');
    if (state.endsWith('mid-drain')) {
      await (await startApp({ namespace, redis })).bus.publish(paid('A', 1, 'hangs'));
      await until('it runs', () => pods.notes().length > 0);
    }
    pod.signal('SIGUSR2');
    if (state === 'killed mid-drain') await server!.kill();
    if (state === 'frozen mid-drain') await server!.signal('SIGSTOP');
    expect(await until('it exits', () => pod.exit, { timeoutMs: 15_000 })).toEqual({ code: 0, signal: null });
    if (state === 'frozen mid-drain') await server!.signal('SIGCONT');
  },
);

it("takes one delivery off the count for each nack('silent'), and logs Redis's own count", async () => {
  const seen: unknown[] = [];
  const billing = group('billing', { retry: { attempts: 1 } }, async (_, ctx) => {
    seen.push([ctx.attempt, (await pendingOf(namespace))[0]!.deliveries]);
    if (seen.length === 3) await connect().xack(`${namespace}:payments`, 'billing', ctx.id);
    if (seen.length <= 3) ctx.nack('silent', { delay: 5 });
  });
  const { bus, namespace, logs } = await startApp({ providers: [billing] });
  await bus.publish(paid('A'));
  await until('it has run four times', () => seen.length === 4);
  await expectNothingLeft(namespace, 'billing');
  expect(seen).toEqual(Array.from({ length: 4 }, () => [1, 1]));
  expect(logs.filter(({ msg }) => msg === 'Handed events back').map(({ count }) => count)).toEqual([1, 1, 0]);
});

it('runs what an at-most-once group was still fetching when the shutdown began', async () => {
  const link = new Freezable();
  const handled: string[] = [];
  const billing = group('billing', { delivery: 'at-most-once' }, ({ paymentId }) => handled.push(paymentId));
  const { namespace, close } = await startApp({ redis: link.redis, providers: [billing] });
  const { bus } = await startApp({ namespace });
  link.freezeAtReplyWith = '"admitted"';
  await bus.publish(paid('A'));
  await until('the reply is held up', () => link.frozen);
  const closed = close();
  await bus.publish(paid('B'));
  link.thaw();
  await closed;
  expect(handled).toEqual(['A-1']);
});

it('hands back a batch whose reply was lost just before the shutdown', async () => {
  const link = new Freezable();
  const attempts: number[] = [];
  const billing = () => group('billing', {}, (_, { attempt }) => attempts.push(attempt));
  const { namespace, close, logs } = await startApp({ redis: link.redis, providers: [billing()] });
  const { bus } = await startApp({ namespace });
  link.freezeAtReplyWith = '"admitted"';
  await bus.publish(paid('A'));
  await until('the reply is held up', () => link.frozen);
  link.freezeAtReplyWith = undefined;
  link.repliesToLose = Infinity;
  link.thaw();
  await until('the pod has noticed', () => logs.some(({ msg }) => msg.startsWith('Consuming')));
  link.repliesToLose = 0;
  await close();

  await startApp({ namespace, providers: [billing()] });
  await until('another pod has run it', () => attempts.length > 0);
  expect(attempts).toEqual([1]);
});
