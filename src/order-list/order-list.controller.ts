import { readFileSync } from 'node:fs';
import { Controller, Get, Header, Query, Req, Sse } from '@nestjs/common';
import { Projections, StreamBus } from 'nestjs-streambus';
import { OrderPlaced, totalPence } from '../orders/order.events.js';
import type { ListedOrder } from './order-list.projection.js';

const PAGE = readFileSync(new URL('page.html', import.meta.url), 'utf8');

/** The bus checks the cursor, the token and the country, and the exception filter answers a bad one with 400. */
@Controller()
export class OrderListController {
  constructor(
    private readonly bus: StreamBus,
    private readonly projections: Projections,
  ) {}

  @Get()
  @Header('content-type', 'text/html; charset=utf-8')
  page(): string {
    return PAGE;
  }

  @Get('orders')
  async list(@Query('country') country?: string, @Query('cursor') cursor?: string, @Query('after') after?: string) {
    const view = this.projections.view<ListedOrder>('order-list');
    const where = country ? { country } : {};
    const page = await view.query({ where, orderBy: { placedAt: 'desc' }, limit: 10, cursor, after });
    return { ...page, total: await view.count({ where }) };
  }

  /** Anyone may watch, so the customer is left out. */
  @Sse('orders/live')
  live(@Req() request: Request) {
    return this.bus.live(OrderPlaced, {
      request,
      send: (order) => ({ orderId: order.orderId, country: order.country, totalPence: totalPence(order) }),
    });
  }
}
