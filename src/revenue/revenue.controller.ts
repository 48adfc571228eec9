import { Controller, Get, Query } from '@nestjs/common';
import { type RevenueReport, RevenueService } from './revenue.service.js';

@Controller('revenue')
export class RevenueController {
  constructor(private readonly revenue: RevenueService) {}

  /** `?after=TOKEN`, with the token of an order or a refund, waits until that is counted. */
  @Get()
  read(@Query('after') after?: string): Promise<RevenueReport> {
    return this.revenue.report(after);
  }
}
