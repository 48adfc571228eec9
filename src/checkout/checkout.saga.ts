import { DurableSaga, On, OnDeadline, type SagaContext, StartOn } from 'nestjs-streambus';
import { OrderPlaced, totalPence } from '../orders/order.events.js';
import { ParcelShipped, RefundRequested } from './checkout.events.js';

/** An order that has not been shipped after three days is refunded, even if shipping holds it behind a dead letter. */
@DurableSaga('checkout', { from: 'start', concurrency: 64 })
export class Checkout {
  pence = 0;

  @StartOn(OrderPlaced, 'orderId')
  placed(order: OrderPlaced, ctx: SagaContext): void {
    this.pence = totalPence(order);
    if (order.lines.some(({ quantity }) => quantity > 0)) ctx.deadline('shipped', '3d');
    else ctx.end();
  }

  @On(ParcelShipped, 'orderId')
  shipped(_parcel: ParcelShipped, ctx: SagaContext): void {
    ctx.end();
  }

  @OnDeadline('shipped')
  late(ctx: SagaContext): void {
    if (this.pence > 0) ctx.publish(new RefundRequested(ctx.sagaId));
    ctx.end();
  }
}
