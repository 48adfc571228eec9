import { Inject } from '@nestjs/common';
import {
  ConsumerGroup,
  DurableSaga,
  EventType,
  Handle,
  On,
  OnDeadline,
  PermanentError,
  type SagaContext,
  StartOn,
  StreamBus,
} from 'nestjs-streambus';
import { IS_RENAMED } from './domain.js';
import { SHIPPING_MS } from '../history.js';

/** What the saga publishes has no business ID, so that a second copy would be stored. */
function orderEvent(type: string, topic: string, businessId?: 'order') {
  @EventType(type, { topic, key: 'order', businessId })
  class OrderEvent {
    constructor(readonly order: string) {}
  }
  return OrderEvent;
}

export const Placed = orderEvent('placed', 'orders', 'order');
const [Charged, Shipped] = [orderEvent('charged', 'charges', 'order'), orderEvent('shipped', 'orders', 'order')];
const [Charge, Ship, Refund, Close] = ['charge', 'ship', 'refund', 'close'].map((type) =>
  orderEvent(type, 'decisions'),
);
type Order = { order: string };
const options = { lease: '2s', retry: { attempts: 1_000, delay: '10ms', maxDelay: '200ms' } };

@DurableSaga('checkout', options)
export class Checkout {
  paid = false;

  @StartOn(Placed, 'order') placed({ order }: Order, ctx: SagaContext): void {
    ctx.publish(new Charge!(order));
  }

  @On(Charged, 'order') charged({ order }: Order, ctx: SagaContext): void {
    this.paid = true;
    ctx.publish(new Ship!(order));
    ctx.deadline('shipped', SHIPPING_MS);
    if (Math.random() < 0.005) throw new Error('A planned failure');
  }

  @On(Shipped, 'order') shipped({ order }: Order, ctx: SagaContext): void {
    ctx.publish(new Close!(order));
    ctx.end();
  }

  @OnDeadline('shipped') late(ctx: SagaContext): void {
    if (this.paid) ctx.publish(new Refund!(ctx.sagaId));
    ctx.end();
  }
}

/** One order in ten cannot be shipped, and stays held behind its dead letter. An order's last digit is its tenant. */
@ConsumerGroup(IS_RENAMED ? 'suppliers' : 'partners', {
  ...options,
  ...(IS_RENAMED && { formerly: 'partners' }),
  rateLimit: { max: 2, per: '100ms', by: ({ order }: Order) => order.at(-1) },
})
export class Partners {
  constructor(@Inject(StreamBus) private readonly bus: StreamBus) {}

  @Handle(Charge!) async charge({ order }: Order): Promise<void> {
    await this.bus.publish(new Charged(order));
  }

  @Handle(Ship!) async ship({ order }: Order): Promise<void> {
    if (order.endsWith('7')) throw new PermanentError('A planned death');
    await this.bus.publish(new Shipped(order));
  }
}
