// Sends two events through the transport, each of which fails once, and prints what became of them.
import 'reflect-metadata';
import { setImmediate as nextTurn, setTimeout as pause } from 'node:timers/promises';
import { Catch, Controller, Inject, Module, Scope, UseFilters } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { Ctx, EventPattern } from '@nestjs/microservices';
import { StreamBusClient, StreamBusContext, StreamBusServer } from 'nestjs-streambus/microservices';
import { EMPTY, lastValueFrom } from 'rxjs';

const shared: string[] = [];
const scoped: string[] = [];
let connections = 0;

@Controller()
class Orders {
  @EventPattern<string>('shared')
  audit() {
    return EMPTY;
  }

  @EventPattern<string>('shared')
  async ship(@Ctx() context: StreamBusContext) {
    const { attempt } = context.getHandlerContext();
    // By now the other handler has ended.
    await nextTurn();
    shared.push(`${attempt === 1 ? 'failed' : 'ran'} on attempt ${attempt}`);
    if (attempt === 1) throw new Error('Not yet');
  }
}

@Catch()
class OnlyLogs {
  async catch({ message }: Error) {
    scoped.push(`filtered ${message}`);
  }
}

@Controller()
@UseFilters(new OnlyLogs())
class Tenants {
  constructor(@Inject('connection') _connection: object) {}

  @EventPattern<string>('scoped')
  run(@Ctx() context: StreamBusContext) {
    scoped.push(`ran on attempt ${context.getHandlerContext().attempt}`);
  }
}

@Controller()
class Neighbour {
  constructor(@Inject('connection') private readonly connection: { number: number }) {}

  @EventPattern<string>('scoped')
  async run() {
    await nextTurn();
    scoped.push(this.connection.number === 2 && connections === 2 ? 'and shared the connection' : 'and had its own');
  }
}

async function connect() {
  if (++connections === 1) throw new Error('No connection');
  return { number: connections };
}

@Module({
  controllers: [Orders, Tenants, Neighbour],
  providers: [{ provide: 'connection', scope: Scope.REQUEST, useFactory: connect }],
})
class Service {}

const options = {
  redis: process.env.REDIS_URL!,
  namespace: `${process.env.STREAMBUS_NAMESPACE}:transport`,
  publishTimeout: '1m',
  logger: false as const,
};
const client = new StreamBusClient(options);
for (const pattern of ['shared', 'scoped']) await lastValueFrom(client.emit(pattern, {}));
const strategy = new StreamBusServer({ ...options, group: 'service', retry: { attempts: 2, delay: 1 } });
const app = await NestFactory.createMicroservice(Service, { strategy, logger: false });
await app.listen();

// It ends when the group is done with both, whether or not the handlers ran.
const isDone = async () =>
  (await client.unwrap().status()).groups.some(({ succeeded, dead }) => succeeded + dead === 2);
while (!(await isDone())) await pause(20);
await Promise.all([app.close(), client.close()]);
console.log(JSON.stringify({ shared, scoped }));
