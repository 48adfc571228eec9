import { Body, Controller, Post, UnprocessableEntityException, UsePipes, ValidationPipe } from '@nestjs/common';
import { EventStore, type Receipt, StreamBus, tokenOf } from 'nestjs-streambus';
import { Customer } from './customer.aggregate.js';
import { OrderPlaced, OrderRefunded, totalPence } from './order.events.js';

/** A client sends the token with its next read, which then has this write in it. */
type Accepted = Receipt & { token: string };

const accepted = (receipt: Receipt): Accepted => ({ ...receipt, token: tokenOf(receipt) });

@Controller()
@UsePipes(new ValidationPipe({ transform: true, whitelist: true }))
export class OrdersController {
  constructor(
    private readonly bus: StreamBus,
    private readonly store: EventStore,
  ) {}

  /** Safe to retry: the same order again gives the first receipt, with `duplicate: true`. */
  @Post('orders')
  async place(@Body() order: OrderPlaced): Promise<Accepted> {
    return accepted(await this.bus.publish(order));
  }

  /** Of two refunds that race, on whichever pods, the second is decided again with the first counted. */
  @Post('refunds')
  async refund(@Body() refund: OrderRefunded): Promise<Accepted> {
    if (!refund.customerId || totalPence(refund) >= 0) {
      throw new UnprocessableEntityException('A refund needs a customerId, and lines with a negative total.');
    }
    const [receipt] = await this.store.execute(Customer, refund.customerId, (customer) => {
      if (customer.canRefund(refund)) return [refund];
      throw new UnprocessableEntityException(`This customer can be refunded at most ${customer.paidPence} pence.`);
    });
    return accepted(receipt!);
  }
}
