// Takes one order through every entry point but the transport, and prints what each has seen of it.
import 'reflect-metadata';
import { Injectable, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { CommandHandler, CqrsModule, EventBus, EventsHandler, ofType, Saga } from '@nestjs/cqrs';
import { trace } from '@opentelemetry/api';
import { BasicTracerProvider, InMemorySpanExporter, SimpleSpanProcessor } from '@opentelemetry/sdk-trace-base';
import { Type } from 'class-transformer';
import { IsInt, IsString, ValidateNested } from 'class-validator';
import {
  ConsumerGroup,
  EventType,
  Handle,
  type HandlerContext,
  StreamBus,
  type StreamBusError,
  StreamBusModule,
} from 'nestjs-streambus';
import { StreamBusCqrsModule } from 'nestjs-streambus/cqrs';
import { StreamBusDashboardModule } from 'nestjs-streambus/dashboard';
import { StreamBusMetricsModule } from 'nestjs-streambus/metrics';
import { postgresLedger } from 'nestjs-streambus/postgres';
import { settle } from 'nestjs-streambus/testing';
import { StreamBusTracingModule } from 'nestjs-streambus/tracing';
import pg from 'pg';
import { register } from 'prom-client';
import { firstValueFrom, map, type Observable } from 'rxjs';

const TOKEN = 'a-token-for-the-dashboard';
const pool = new pg.Pool({ connectionString: process.env.DATABASE_URL });
const chronicled: string[] = [];
const commanded: string[] = [];

class Line {
  @IsInt() pence!: number;

  total(): number {
    return this.pence;
  }
}

@EventType('order.placed', { topic: 'orders', key: 'orderId', businessId: 'orderId' })
class OrderPlaced {
  @IsString() orderId!: string;
  @ValidateNested() @Type(() => Line) line!: Line;
}

const order = (orderId: string, pence: number) =>
  Object.assign(new OrderPlaced(), { orderId, line: Object.assign(new Line(), { pence }) });

@ConsumerGroup('billing', { ledger: { store: postgresLedger(pool) } })
class Billing {
  @Handle(OrderPlaced)
  async invoice({ orderId, line }: OrderPlaced, { tx }: HandlerContext<pg.PoolClient>): Promise<void> {
    await tx.query('INSERT INTO invoices VALUES ($1, $2)', [orderId, line.total()]);
  }
}

@EventsHandler(OrderPlaced)
class Chronicle {
  handle({ orderId }: OrderPlaced): void {
    chronicled.push(orderId);
  }
}

class Ship {
  constructor(readonly orderId: string) {}
}

@CommandHandler(Ship)
class Shipping {
  async execute({ orderId }: Ship): Promise<void> {
    commanded.push(orderId);
  }
}

@Injectable()
class Sagas {
  @Saga()
  ship = (events: Observable<object>) =>
    events.pipe(
      ofType(OrderPlaced),
      map(({ orderId }) => new Ship(orderId)),
    );
}

@Module({
  imports: [
    CqrsModule.forRoot(),
    StreamBusModule.forRoot({
      redis: process.env.REDIS_URL!,
      namespace: process.env.STREAMBUS_NAMESPACE!,
      publishTimeout: '1m',
      logger: false,
    }),
    StreamBusCqrsModule.forRoot({ group: 'chronicle' }),
    StreamBusDashboardModule.forRoot({ path: 'bus', token: TOKEN }),
    StreamBusMetricsModule.forRoot(),
    StreamBusTracingModule,
  ],
  providers: [Billing, Chronicle, Shipping, Sagas],
})
class AppModule {}

const exporter = new InMemorySpanExporter();
const tracing = new BasicTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] });
trace.setGlobalTracerProvider(tracing);
await pool.query('CREATE TABLE invoices (id text, pence int)');
const app = await NestFactory.create(AppModule, { logger: ['error'] });
await app.listen(0, '127.0.0.1');
const bus = app.get(StreamBus);

await app.get(EventBus).publish(order('A1', 7));
await settle(app, { timeout: '1m' });
await tracing.forceFlush();
const spans = [...exporter.getFinishedSpans()];
const status = await fetch(`${await app.getUrl()}/bus/api/status`, { headers: { 'x-streambus-token': TOKEN } });

console.log(
  JSON.stringify({
    refused: await bus.publish(order('A2', 0.5)).catch(({ code, message }: StreamBusError) => ({ code, message })),
    rows: (await pool.query('SELECT * FROM invoices')).rows,
    chronicled,
    commanded,
    observed: (await firstValueFrom(bus.observe(OrderPlaced, { from: 'start' }))).event.orderId,
    metrics: await register.metrics(),
    spans: spans.map(({ name }) => name),
    traces: new Set(spans.map((span) => span.spanContext().traceId)).size,
    dashboard: await status.json(),
  }),
);
await app.close();
await pool.end();
