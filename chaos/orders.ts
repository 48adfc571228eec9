import { setTimeout as pause } from 'node:timers/promises';
import type { INestApplicationContext } from '@nestjs/common';
import { BusAdmin, StreamBus } from 'nestjs-streambus';
import { Placed } from './app/checkout.js';
import { insist } from './app/insist.js';

/** So that the orders never outrun the pods. */
const MOST_OPEN = 500;

/** Places orders for the checkout saga, as many at a time as `next` says. Resolves once it says none. */
export async function placeOrders(
  app: INestApplicationContext,
  pauseMs: number,
  next: (placed: number) => number,
): Promise<void> {
  for (let placed = 0; next(placed) > 0; await pause(pauseMs)) {
    const { sagas, groups } = await insist(() => app.get(BusAdmin).status());
    const lag = groups.reduce((sum, group) => sum + (group.name === 'checkout' ? group.lag : 0), 0);
    if (!sagas || sagas[0]!.open + lag > MOST_OPEN) continue;
    const orders = Array.from({ length: next(placed) }, () => new Placed(`order ${placed++}`));
    await insist(() => app.get(StreamBus).publishAll(orders));
  }
}
