import { expect, it } from '@jest/globals';
import { Inject, Injectable, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { Apply, BusAdmin, OnBroadcast, Projection, Projections, StreamBus, StreamBusModule } from 'nestjs-streambus';
import { Runtime } from '../../libs/streambus/src/nest/runtime.js';
import { newNamespace, startApp } from '../support/app.js';
import { onCleanup } from '../support/cleanup.js';
import { Clicked, paid, Paid } from '../support/events.js';
import { expectNothingLeft, figuresOf, group } from '../support/groups.js';
import { redisUrl } from '../support/redis.js';
import { until } from '../support/until.js';
import { Totals } from '../testing/fixtures/totals.js';

/** A module with one provider. */
function moduleOf(provider: any, global = false) {
  @Module({ providers: [provider] })
  class Other {}
  return { module: Other, global };
}

async function withBacklog() {
  const publisher = await startApp();
  const receipts = await publisher.bus.publishAll(Array.from({ length: 20 }, (_, n) => paid(`k${n}`)));
  /** Resolves once a group of another application has worked through the backlog, which gives an early one its time. */
  async function meanwhile() {
    await startApp({ namespace: publisher.namespace, providers: [group('marker', {}, () => {})] });
    await expectNothingLeft(publisher.namespace, 'marker');
  }
  return { ...publisher, receipts, meanwhile };
}

it('runs no handler, @Apply or listener before the last bootstrap hook, and loses nothing by that', async () => {
  const { namespace, bus, meanwhile } = await withBacklog();
  let booted = false;
  const runs: boolean[] = [];
  @Projection('early')
  class Reader {
    @Apply(Paid) applied() {
      runs.push(booted);
    }
    @OnBroadcast(Clicked) heard() {
      runs.push(booted);
    }
  }
  class Slow {
    async onApplicationBootstrap() {
      await bus.broadcast(new Clicked('home'));
      await meanwhile();
      booted = true;
    }
  }
  await startApp({ namespace, providers: [group('billing', {}, () => void runs.push(booted)), Reader, Slow] });
  await until('all have run', () => runs.length === 41);
  expect(runs).not.toContain(false);
});

it('runs no handler after a failed boot', async () => {
  const { namespace, get, meanwhile } = await withBacklog();
  @Injectable()
  class Failing {
    constructor(@Inject(Runtime) runtime: any) {
      onCleanup(() => runtime.drain().then(() => runtime.env.connections.close()));
    }
    onApplicationBootstrap() {
      throw new Error('no licence');
    }
  }
  await expect(startApp({ namespace, providers: [group('billing', {}, () => {}), Failing] })).rejects.toThrow(
    'no licence',
  );
  await meanwhile();
  expect(await figuresOf(get(BusAdmin), 'billing')).toMatchObject({ received: 0, lag: 20, consumers: 0 });
});

it.each([false, true])(
  'lets a bootstrap hook publish and read a view, in a module that is global: %s',
  async (global) => {
    let total: unknown;
    @Injectable()
    class Seeding {
      constructor(
        private readonly bus: StreamBus,
        private readonly projections: Projections,
      ) {}
      async onApplicationBootstrap() {
        total = await this.projections.view('totals').get('A', { after: await this.bus.publish(paid('A', 5)) });
      }
    }
    await startApp({ providers: [Totals], imports: [moduleOf(Seeding, global)] });
    expect(total).toBe(5);
  },
);

it("publishes from any module's onApplicationShutdown", async () => {
  const receipts: unknown[] = [];
  @Injectable()
  class Farewell {
    constructor(private readonly bus: StreamBus) {}
    async onApplicationShutdown() {
      receipts.push(await this.bus.publish(new Clicked('goodbye')).catch(({ code }) => code));
    }
  }
  const bus = StreamBusModule.forRoot({ redis: redisUrl(), namespace: newNamespace(), logger: false });
  @Module({ imports: [moduleOf(Farewell, true), bus, moduleOf(Farewell, true), moduleOf(Farewell)] })
  class Root {}
  await (await NestFactory.createApplicationContext(Root, { logger: false })).close();
  expect(receipts).toMatchObject(Array(3).fill({ topic: 'clicks', duplicate: false }));
});
