import { expect, it } from '@jest/globals';
import {
  Catch,
  Controller,
  Inject,
  Injectable,
  Module,
  ParseIntPipe,
  Scope,
  UseFilters,
  UseGuards,
  UseInterceptors,
} from '@nestjs/common';
import { APP_FILTER, ContextIdFactory, NestFactory, REQUEST } from '@nestjs/core';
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
import { BusAdmin, EventType, PermanentError } from 'nestjs-streambus';
import { StreamBusClient, StreamBusRecord, StreamBusServer } from 'nestjs-streambus/microservices';
import { postgresOutbox } from 'nestjs-streambus/postgres';
import { catchError, EMPTY, lastValueFrom, of, Subject, tap, throwError } from 'rxjs';
import { Runtime } from '../../libs/streambus/src/nest/runtime.js';
import { drivers } from '../postgres/fixtures/drivers.js';
import { newNamespace, startApp } from '../support/app.js';
import { onCleanup } from '../support/cleanup.js';
import { paid } from '../support/events.js';
import { group } from '../support/groups.js';
import { freshDatabase } from '../support/postgres.js';
import { startProxy } from '../support/proxy.js';
import { redisUrl } from '../support/redis.js';
import { until } from '../support/until.js';

const place = () => ({ redis: redisUrl(), namespace: newNamespace(), logger: false as const });

function moduleOf(metadata) {
  @Module(metadata)
  class Root {}
  return Root;
}

async function serve(controllers, configuration, providers: unknown[] = []) {
  const app = await NestFactory.createMicroservice(moduleOf({ controllers, providers }), {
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

/** Emits one event, and gives the error of its dead letter, or else 'acknowledged'. */
async function fateOf(client: ClientProxy, pattern: unknown): Promise<string> {
  const admin = client.unwrap<BusAdmin>();
  const succeeded = async () => (await admin.status()).groups.reduce((sum, group) => sum + group.succeeded, 0);
  const before = await succeeded();
  const { id } = await lastValueFrom(client.emit(pattern, {}));
  return until('the event is acknowledged or dead', async () => {
    const letter = (await admin.deadLetters('service')).find((letter) => letter.id === id);
    return letter?.error ?? ((await succeeded()) > before && 'acknowledged');
  });
}

@Catch()
class OnlyLogs {
  async catch() {}
}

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

it.each(['request', 'transient', 'durable', 'guard', 'context strategy'])(
  'does not acknowledge an event whose scope cannot be made: %s',
  async (kind) => {
    let broken = true;
    let runs = 0;
    const connect = () => {
      if (broken) throw new Error('No connection');
      return {};
    };
    const tenant = { id: 1 };
    ContextIdFactory.apply({
      attach(contextId) {
        if (kind === 'context strategy') connect();
        return ({ isTreeDurable }) => (isTreeDurable ? tenant : contextId);
      },
    });
    onCleanup(() => ContextIdFactory.apply(undefined as never));
    @Injectable({ scope: Scope.TRANSIENT })
    class Repository {
      constructor(@Inject('connection') _connection) {}
    }
    @Injectable()
    class Guard {
      constructor(@Inject('connection') _connection) {}
      canActivate = () => true;
    }
    @Controller()
    @UseFilters(OnlyLogs)
    @UseGuards(...(kind === 'guard' ? [Guard] : []))
    class Service {
      constructor(@Inject({ transient: Repository, guard: 'plain' }[kind] ?? 'connection') _dependency) {}
      @EventPattern('placed') placed() {
        runs++;
      }
    }
    const { server, client: configuration } = ours(place());
    await serve([Service], server(), [
      Repository,
      { provide: 'plain', useValue: {} },
      { provide: 'connection', scope: Scope.REQUEST, durable: kind === 'durable', useFactory: async () => connect() },
    ]);
    const client = await clientOf(configuration);
    expect([await fateOf(client, 'placed'), runs]).toEqual(['No connection', 0]);
    broken = false;
    expect([await fateOf(client, 'placed'), runs]).toEqual(['acknowledged', 1]);
  },
);

it.each([true, false])('is not misled by global filters, with inheritAppConfig %s', async (inheritAppConfig) => {
  @Controller()
  class Scoped {
    constructor(@Inject('connection') _connection) {}
    @EventPattern('scoped') scoped() {}
  }
  @Controller({ scope: Scope.TRANSIENT })
  class Guarded {
    @EventPattern('guarded') @UseGuards({ canActivate: () => of(false) }) guarded() {}
  }
  const providers = [
    { provide: APP_FILTER, useClass: OnlyLogs },
    { provide: 'connection', scope: Scope.REQUEST, useFactory: () => Promise.reject(new Error('No connection')) },
  ];
  const { server, client: configuration } = ours(place());
  const app = await NestFactory.create(moduleOf({ controllers: [Scoped, Guarded], providers }), { logger: false });
  onCleanup(() => app.close());
  app.connectMicroservice(server(), { inheritAppConfig });
  await app.startAllMicroservices();
  const client = await clientOf(configuration);
  expect([await fateOf(client, 'scoped'), await fateOf(client, 'guarded')]).toEqual([
    'No connection',
    'Forbidden resource',
  ]);
});

it('runs the handlers of a pattern together, in one request scope, and waits for the last of them', async () => {
  const requests: any[] = [];
  const slow = new Subject<void>();
  @Controller()
  class First {
    constructor(@Inject(REQUEST) private readonly request) {}
    @EventPattern({ kind: 'shared' }) empty() {
      requests.push(this.request);
      return EMPTY;
    }
  }
  @Controller()
  @UseFilters(OnlyLogs)
  class Singleton {
    @EventPattern({ kind: 'shared' }) slow() {
      return slow;
    }
  }
  @Controller()
  class Last {
    constructor(@Inject(REQUEST) private readonly request) {}
    @EventPattern({ kind: 'shared' }) last() {
      requests.push(this.request);
    }
  }
  const { server, client } = ours(place(), { retry: { attempts: 1 } });
  await serve([First, Singleton, Last], server());
  const fate = fateOf(await clientOf(client), { kind: 'shared' });
  await until('all three have begun', () => requests.length === 2 && slow.observed);
  slow.error(new Error('Late'));
  expect(await fate).toBe('Late');
  expect(requests[0]).toBe(requests[1]);
  expect(requests[0]).toMatchObject({ pattern: { kind: 'shared' }, data: {} });
});

it('lets an interceptor decide for its handler', async () => {
  const fail = () => throwError(() => new Error('Declined'));
  @Controller()
  @UseFilters(OnlyLogs)
  class Service {
    @EventPattern('fails') @UseInterceptors({ intercept: fail }) fails() {}
    @EventPattern('skips') @UseInterceptors({ intercept: () => EMPTY }) skips() {}
    @EventPattern('catches')
    @UseInterceptors({ intercept: (_, next) => next.handle().pipe(catchError(() => EMPTY)) })
    catches() {
      return fail();
    }
  }
  const { server, client: configuration } = ours(place());
  await serve([Service], server());
  const client = await clientOf(configuration);
  expect(await fateOf(client, 'fails')).toBe('Declined');
  expect(await fateOf(client, 'skips')).toBe('acknowledged');
  expect(await fateOf(client, 'catches')).toBe('acknowledged');
});

function listeningTo(...patterns) {
  @Controller()
  class Service {
    @EventPattern(patterns) any() {}
  }
  return Service;
}

it.each([
  '*',
  'orders.*',
  'orders*',
  'order?',
  'order[sz]',
  'orders.>',
  '>',
  'orders/+/paid',
  '+/paid',
  'orders/#',
  'orders.#',
  /^orders/,
])('refuses the wildcard %s', async (pattern) => {
  await expect(serve([listeningTo('fine', pattern)], ours(place()).server())).rejects.toMatchObject({
    code: 'INVALID_CONFIG',
    message: expect.stringContaining(`@EventPattern("${pattern}") would get no events. List the names`),
  });
});

it('takes names and objects that only look like wildcards', async () => {
  @EventType('ready?', { topic: 'events' })
  class _Ready {}
  const patterns = ['c++', 'issue#opened', 'draft->sent', 'tags[]', 'ready?', 7, { cmd: '*', path: 'a/+/b' }];
  const { server, client: configuration } = ours(place());
  await serve([listeningTo(...patterns)], server());
  const client = await clientOf(configuration);
  for (const pattern of patterns) expect(await fateOf(client, pattern)).toBe('acknowledged');
});

it('refuses two patterns for one event type, of which only one would run', async () => {
  @EventType('parcel.sent', { topic: 'parcels', formerly: ['parcel.posted'] })
  class _Sent {}
  await expect(
    serve([listeningTo('parcel.sent'), listeningTo('parcel.posted')], ours(place()).server()),
  ).rejects.toThrow('Use @EventPattern("parcel.sent") for both');
});

it('leaves no socket open when it fails to listen', async () => {
  const proxy = await startProxy(redisUrl());
  const { strategy } = ours({ ...place(), redis: proxy.url }).server();
  await strategy.unwrap().status();
  expect(proxy.connections).toBeGreaterThan(0);
  await expect(serve([listeningTo('orders.*')], { strategy })).rejects.toThrow('orders.*');
  await until('its sockets are closed', () => proxy.connections === 0);
});

it.each([
  ['businessID', 'businessId', (extra) => new StreamBusRecord({}, extra)],
  ['unique', 'occurredAt', (extra) => new StreamBusRecord({}, extra)],
  ['topik', 'topic,', (extra) => new StreamBusClient({ ...place(), ...extra })],
  ['outbox', 'archive', (extra) => new StreamBusClient({ ...place(), ...extra })],
  ['consume', 'namespace', (extra) => new StreamBusClient({ ...place(), ...extra })],
  ['consume', 'concurrency', (extra) => new StreamBusServer({ ...place(), group: 'service', ...extra })],
])('refuses the option %s, and lists those that it takes, such as %s', (unknown, known, make) => {
  expect(() => make({ [unknown]: false })).toThrow(
    expect.objectContaining({
      code: 'INVALID_CONFIG',
      message: expect.stringMatching(`no option "${unknown}"; it takes .*${known}`),
    }),
  );
});
