import { IsString } from 'class-validator';
import { EventType } from 'nestjs-streambus';

class AboutOrder {
  @IsString() orderId: string;

  constructor(orderId: string) {
    this.orderId = orderId;
  }
}

@EventType('parcel.shipped', { topic: 'checkouts', key: 'orderId', businessId: 'orderId' })
export class ParcelShipped extends AboutOrder {}

@EventType('refund.requested', { topic: 'checkouts', key: 'orderId', businessId: 'orderId' })
export class RefundRequested extends AboutOrder {}

@EventType('day.closed', { topic: 'checkouts' })
export class DayClosed {}
