import { setTimeout as pause } from 'node:timers/promises';
import type { INestApplicationContext } from '@nestjs/common';
import { BusAdmin, StreamBus } from 'nestjs-streambus';
import { Placed } from './app/checkout.js';
import { insist } from './app/insist.js';

const AT_ONCE = 10;
/** So that the orders are spread over the faults, and never outrun the pods. */
const [PAUSE_MS, MOST_OPEN] = [100, 500];

/** Places orders for the checkout saga, and resolves when the last has been confirmed. */
export async function placeOrders(app: INestApplicationContext, count: number, ending: AbortSignal): Promise<void> {
  for (let placed = 0; placed < count && !ending.aborted; await pause(PAUSE_MS)) {
    const { sagas, groups } = await insist(() => app.get(BusAdmin).status());
    const lag = groups.reduce((sum, group) => sum + (group.name === 'checkout' ? group.lag : 0), 0);
    if (!sagas || sagas[0]!.open + lag > MOST_OPEN) continue;
    const orders = Array.from({ length: Math.min(AT_ONCE, count - placed) }, () => new Placed(`order ${placed++}`));
    await insist(() => app.get(StreamBus).publishAll(orders));
  }
}
