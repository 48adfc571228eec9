// The application of the soak run. Everything that it stores has an end, so nothing in Redis or the heap should grow.
import { Inject } from '@nestjs/common';
import {
  Aggregate,
  Apply,
  ConsumerGroup,
  DurableSaga,
  EventType,
  Handle,
  type HandlerContext,
  On,
  OnDeadline,
  Personal,
  Projection,
  type ProjectionContext,
  type SagaContext,
  StartOn,
  StreamBus,
} from 'nestjs-streambus';
import { postgresLedger } from 'nestjs-streambus/postgres';
import pg from 'pg';
import { Clicked, Paid } from '../../test/support/events.js';

export const WINDOW = '30s';

@EventType('moved', { topic: 'wallets', key: 'wallet' })
export class Moved {
  constructor(
    readonly wallet: string,
    readonly pence: number,
  ) {}
}

@EventType('ordered', { topic: 'orders', key: 'order', businessId: 'order', subject: 'buyer' })
export class Ordered {
  @Personal() email: string | null;

  constructor(
    readonly order: number,
    readonly buyer: string,
  ) {
    this.email = `${buyer}@example.com`;
  }
}

@EventType('shipped', { topic: 'orders', key: 'order', businessId: 'order' })
class Shipped {
  constructor(readonly order: number) {}
}

@Aggregate({ topic: 'wallets', snapshotEvery: 20 })
export class Wallet {
  pence = 0;

  @Apply(Moved)
  moved({ pence }: Moved): void {
    this.pence += pence;
  }
}

/** Each account is a tenant, and one run in a hundred fails. */
@ConsumerGroup('billing', {
  ledger: { ttl: WINDOW },
  retry: { delay: 5, maxDelay: 20 },
  rateLimit: { max: 200, per: '1s', by: (event: Partial<Paid>) => event.account },
})
class Billing {
  @Handle(Paid)
  @Handle(Clicked)
  bill(): void {
    if (Math.random() < 0.01) throw new Error('A planned failure');
  }
}

/** Ships every other order, through the outbox. */
@ConsumerGroup('warehouse', { concurrency: 4, ledger: { ttl: WINDOW, store: postgresLedger(pg.Pool) } })
class Warehouse {
  constructor(@Inject(StreamBus) private readonly bus: StreamBus) {}

  @Handle(Ordered)
  async ship({ order }: Ordered, { tx }: HandlerContext<pg.PoolClient>): Promise<void> {
    if (order % 2 === 0) await this.bus.publish(new Shipped(order), { tx });
  }
}

@DurableSaga('checkout')
class Checkout {
  @Personal() email: string | null = null;

  @StartOn(Ordered, 'order')
  ordered({ email }: Ordered, ctx: SagaContext): void {
    this.email = email;
    ctx.deadline('shipping', '2s');
  }

  @On(Shipped, 'order')
  shipped(_: Shipped, ctx: SagaContext): void {
    ctx.end();
  }

  @OnDeadline('shipping')
  late(ctx: SagaContext): void {
    ctx.end();
  }
}

@Projection('pages', { dedup: WINDOW, indexes: [['count']] })
class Pages {
  @Apply(Paid)
  @Apply(Clicked)
  async count({ page = 'payments' }: Partial<Clicked>, { view }: ProjectionContext): Promise<void> {
    view.set(page, { count: ((await view.get<{ count: number }>(page))?.count ?? 0) + 1 });
  }
}

export const PROVIDERS = [Billing, Warehouse, Checkout, Pages];
