import { Logger, type OnApplicationBootstrap } from '@nestjs/common';
import { ConsumerGroup, Handle, type HandlerContext, StreamBus } from 'nestjs-streambus';
import { Database } from '../database.js';
import { DayClosed, RefundRequested } from './checkout.events.js';

/** Acts on what the saga decides, and closes the books each night. */
@ConsumerGroup('back-office', { from: 'start' })
export class BackOffice implements OnApplicationBootstrap {
  constructor(
    private readonly bus: StreamBus,
    private readonly database: Database,
  ) {}

  /** Every pod may say so. Redis keeps the series, so a pod that boots while Redis is away need not fail for it. */
  onApplicationBootstrap(): void {
    this.bus
      .repeat('close-the-day', new DayClosed(), { cron: '0 3 * * *', timeZone: 'Europe/London' })
      .catch((error: Error) => Logger.warn(error.message, BackOffice.name));
  }

  @Handle(RefundRequested)
  async refund({ orderId }: RefundRequested): Promise<void> {
    await this.database.upsert('refunds-due', orderId, {});
  }

  @Handle(DayClosed)
  async close(_day: DayClosed, { occurredAt }: HandlerContext): Promise<void> {
    await this.database.upsert('days', occurredAt.toISOString(), { invoices: await this.database.count('invoices') });
  }
}
