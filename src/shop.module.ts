import { Module } from '@nestjs/common';
import { APP_FILTER } from '@nestjs/core';
import { StreamBusExceptionFilter, StreamBusModule } from 'nestjs-streambus';
import { StreamBusDashboardModule } from 'nestjs-streambus/dashboard';
import { postgresArchive } from 'nestjs-streambus/postgres';
import { destination, pino } from 'pino';
import { Billing } from './billing/billing.group.js';
import { BackOffice } from './checkout/back-office.group.js';
import { Checkout } from './checkout/checkout.saga.js';
import { config } from './config.js';
import { databaseProvider, pool } from './database.js';
import { GiftCardsController } from './gift-cards/gift-cards.controller.js';
import { OrderListController } from './order-list/order-list.controller.js';
import { OrderList } from './order-list/order-list.projection.js';
import { OrdersController } from './orders/orders.controller.js';
import { RevenueController } from './revenue/revenue.controller.js';
import { Revenue } from './revenue/revenue.projection.js';
import { RevenueService } from './revenue/revenue.service.js';
import { Shipping } from './shipping/shipping.group.js';

@Module({
  imports: [
    StreamBusModule.forRoot({
      redis: config.redisUrl,
      namespace: config.namespace,
      service: 'shop',
      ...(pool && {
        archive: postgresArchive(pool),
        topics: {
          orders: { archive: true, retention: { maxAge: '1d' } },
          'saga.checkout': { archive: true, retention: { maxAge: '1d' } },
        },
      }),
      logger: pino({ level: 'warn' }, destination({ dest: process.stderr.fd, sync: true })),
    }),
    // Only because the shop listens on loopback. Anywhere else, give it "guards" or a "token".
    StreamBusDashboardModule.forRoot({ unprotected: true }),
  ],
  controllers: [OrdersController, OrderListController, GiftCardsController, RevenueController],
  providers: [
    Billing,
    Shipping,
    Checkout,
    BackOffice,
    OrderList,
    Revenue,
    RevenueService,
    databaseProvider,
    { provide: APP_FILTER, useClass: StreamBusExceptionFilter },
  ],
})
export class ShopModule {}
