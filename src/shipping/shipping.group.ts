import { ConsumerGroup, Handle, StreamBus } from 'nestjs-streambus';
import { ParcelShipped } from '../checkout/checkout.events.js';
import { Database } from '../database.js';
import { OrderPlaced } from '../orders/order.events.js';

/** Gets every order too, at its own pace and with its own retries. Refunds pass it by. */
@ConsumerGroup('shipping', { from: 'start', concurrency: 4, retry: { attempts: 5 } })
export class Shipping {
  constructor(
    private readonly database: Database,
    private readonly bus: StreamBus,
  ) {}

  @Handle(OrderPlaced)
  async pack({ orderId, country, lines }: OrderPlaced): Promise<void> {
    const items = lines.filter((line) => line.quantity > 0).map(({ sku, quantity }) => ({ sku, quantity }));
    if (items.length === 0) return;
    await this.database.upsert('parcels', orderId, { country, items });
    await this.bus.publish(new ParcelShipped(orderId));
  }
}
