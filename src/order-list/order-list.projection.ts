import { Apply, Projection, type ProjectionContext } from 'nestjs-streambus';
import { OrderPlaced, totalPence } from '../orders/order.events.js';

export interface ListedOrder {
  country: string;
  totalPence: number;
  placedAt: string;
}

/** One document for each order. The indexes give the newest first, of all countries or of one. */
@Projection('order-list', { indexes: [['placedAt'], ['country', 'placedAt']] })
export class OrderList {
  @Apply(OrderPlaced)
  placed(order: OrderPlaced, { view, recordedAt }: ProjectionContext): void {
    const listed = { country: order.country, totalPence: totalPence(order), placedAt: recordedAt.toISOString() };
    view.set(order.orderId, listed satisfies ListedOrder);
  }
}
