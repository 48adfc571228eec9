import { expect, it } from '@jest/globals';
import { Catch, Controller, Module, ParseIntPipe, Scope, UseFilters, UseGuards, UseInterceptors } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import {
  type ClientProxy,
  ClientsModule,
  Ctx,
  EventPattern,
  MessagePattern,
  Payload,
  type RedisContext,
  Transport,
} from '@nestjs/microservices';
import { BusAdmin, PermanentError } from 'nestjs-streambus';
import { StreamBusClient, StreamBusRecord, StreamBusServer } from 'nestjs-streambus/microservices';
import { postgresOutbox } from 'nestjs-streambus/postgres';
import { lastValueFrom, of, tap, throwError } from 'rxjs';
import { Runtime } from '../../libs/streambus/src/nest/runtime.js';
import { drivers } from '../postgres/fixtures/drivers.js';
import { newNamespace, startApp } from '../support/app.js';
import { onCleanup } from '../support/cleanup.js';
import { paid } from '../support/events.js';
import { group } from '../support/groups.js';
import { freshDatabase } from '../support/postgres.js';
import { redisUrl } from '../support/redis.js';
import { until } from '../support/until.js';

const place = () => ({ redis: redisUrl(), namespace: newNamespace(), logger: false as const });

function moduleOf(metadata) {
  @Module(metadata)
  class Root {}
  return Root;
}

async function serve(controllers, configuration) {
  const app = await NestFactory.createMicroservice(moduleOf({ controllers }), {
    ...configuration,
    logger: false,
    abortOnError: false,
  });
  onCleanup(() => app.close());
  await app.listen();
  return app;
}

async function clientOf(configuration): Promise<ClientProxy> {
  const imports = [ClientsModule.register([{ name: 'BUS', ...configuration }])];
  const app = await NestFactory.createApplicationContext(moduleOf({ imports }), { logger: false });
  onCleanup(() => app.close());
  return app.get('BUS');
}

const ours = (options, server = {}) => ({
  server: () => ({
    strategy: new StreamBusServer({ ...options, group: 'service', retry: { attempts: 2, delay: 1 }, ...server }),
  }),
  client: { customClass: StreamBusClient, options },
});

it('runs a service written for the built-in Redis transport, and then loses nothing while it is down', async () => {
  let seen: unknown[] = [];
  @Controller()
  @UseInterceptors({ intercept: (context, next) => next.handle().pipe(tap(() => seen.push(context.getType()))) })
  class Service {
    @EventPattern('user created') created(@Payload() data, @Ctx() context: RedisContext) {
      seen.push(data, context.getChannel());
    }
    @EventPattern({ kind: 'count' }, Transport.REDIS) counted(@Payload(ParseIntPipe) count: number) {
      seen.push(count);
    }
  }
  async function story(client: ClientProxy) {
    seen = [];
    client.emit('user created', { at: new Date(0), tags: ['a'] });
    await until('the first has run', () => seen.length === 3);
    client.emit({ kind: 'count' }, '7');
    await until('the second has run', () => seen.length === 5);
    return seen;
  }
  const { hostname: host, port } = new URL(redisUrl());
  const builtIn = { transport: Transport.REDIS, options: { host, port: Number(port) } };
  await serve([Service], builtIn);
  const expected = await story(await clientOf(builtIn));

  const { server, client: configuration } = ours(place());
  const [service, client] = [await serve([Service], server()), await clientOf(configuration)];
  expect(await story(client)).toEqual(expected);
  await service.close();
  await lastValueFrom(client.emit({ kind: 'count' }, 8));
  await serve([Service], server());
  await until('it has run after all', () => seen.includes(8));
});

it('retries and dead-letters whatever an exception filter makes of a failure, in a hybrid application', async () => {
  @Catch()
  class Swallow {
    catch() {
      return of('handled');
    }
  }
  @Controller({ scope: Scope.REQUEST })
  @UseFilters(Swallow)
  class Service {
    @EventPattern('throws') throws() {
      throw new Error('Declined');
    }
    @EventPattern('streams') streams() {
      return throwError(() => new PermanentError('Never'));
    }
    @EventPattern('guarded') @UseGuards({ canActivate: () => false }) guarded() {}
    @EventPattern('shared') first() {}
    @EventPattern('shared') second() {
      return Promise.reject(new Error('The second'));
    }
  }
  const { server, client: configuration } = ours(place());
  const app = await NestFactory.create(moduleOf({ controllers: [Service] }), { logger: false });
  onCleanup(() => app.close());
  app.connectMicroservice(server());
  await app.startAllMicroservices();
  const client = await clientOf(configuration);
  for (const pattern of ['throws', 'streams', 'guarded', 'shared']) client.emit(pattern, {});
  const letters = () => client.unwrap<BusAdmin>().deadLetters('service');
  await until('all are dead', async () => (await letters()).length === 4);
  expect((await letters()).map(({ error, attempts }) => `${error} ${attempts}`)).toEqual([
    'Declined 2',
    'Never 1',
    'Forbidden resource 2',
    'The second 2',
  ]);
});

it('shares ordinary events with @Handle, and takes a key and a business ID', async () => {
  const options = place();
  const [byPattern, byHandle]: unknown[][] = [[], []];
  @Controller()
  class Service {
    @EventPattern(['paid', 'noted']) any(@Ctx() context) {
      const { key, businessId } = context.getHandlerContext();
      byPattern.push(`${key} ${businessId}`);
    }
  }
  const { server, client: configuration } = ours(options);
  await serve([Service], server());
  const { bus } = await startApp({
    ...options,
    providers: [group('billing', {}, ({ paymentId }) => byHandle.push(paymentId))],
  });
  const client = await clientOf(configuration);
  await lastValueFrom(client.emit('paid', { account: 'A', paymentId: 'A-1', pence: 1 }));
  await bus.publish(paid('A', 2));
  const note = () => lastValueFrom(client.emit('noted', new StreamBusRecord('text', { key: 'B', businessId: 'n' })));
  expect([(await note()).duplicate, (await note()).duplicate]).toEqual([false, true]);
  await until('all have run', () => byPattern.length === 3 && byHandle.length === 2);
  expect({ byPattern: byPattern.toSorted(), byHandle }).toEqual({
    byPattern: ['A A-1', 'A A-2', 'B n'],
    byHandle: ['A-1', 'A-2'],
  });
  await expect(lastValueFrom(client.emit('paid', { account: 'A' }))).rejects.toMatchObject({ code: 'INVALID_EVENT' });
});

it('fires schedules and recurring events, and relays an outbox, as the only process', async () => {
  const seen = new Set<string>();
  @Controller()
  class Service {
    @EventPattern('paid') paid(@Payload() { account }) {
      seen.add(account);
    }
  }
  const options = place();
  const { pool } = await freshDatabase();
  const job = await startApp({ namespace: options.namespace, outbox: postgresOutbox(pool) });
  await job.get(Runtime).drain();
  await job.bus.schedule(paid('scheduled'), { delay: 0 });
  await job.bus.repeat('tick', paid('recurring'), { every: 50 });
  await drivers[0].transaction(pool, (tx) => job.bus.publish(paid('relayed'), { tx }));
  await job.close();
  await serve([Service], ours(options, { outbox: postgresOutbox(pool) }).server());
  await until('all three have come', () => seen.size === 3);
});

it('refuses send and @MessagePattern, and says what to use', async () => {
  @Controller()
  class Service {
    @MessagePattern('sum') sum() {}
  }
  const { server, client } = ours(place());
  await expect(serve([Service], server())).rejects.toThrow('cannot serve @MessagePattern("sum"). Use @EventPattern');
  await expect(lastValueFrom((await clientOf(client)).send('sum', [1]))).rejects.toThrow('Use emit with @EventPattern');
  expect(() => new StreamBusServer({ ...place(), group: 'service', concurency: 1 } as never)).toThrow(
    'no option "concurency"',
  );
});
