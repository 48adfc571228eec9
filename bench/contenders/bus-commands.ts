import { Aggregate, Apply, EventStore } from 'nestjs-streambus';
import { sale } from '../workload.js';
import { startApp } from './bus-app.js';
import { Sold } from './bus-events.js';
import type { Place } from './contender.js';

/** As many again come first, to warm up. */
export async function runCommands(place: Place, count: number, onWarm: () => void): Promise<number> {
  // Here, since an aggregate makes its topic event-sourced in every application that the process boots.
  @Aggregate({ topic: 'orders', snapshotEvery: 100 })
  class Customer {
    pence = 0;
    @Apply(Sold) sold({ totalPence }: Sold): void {
      this.pence += totalPence;
    }
  }
  const app = await startApp(place);
  const store = app.get(EventStore);
  const key = sale(0, 1).customerId;
  for (let n = 0; n < 2 * count; n++) {
    if (n === count) onWarm();
    await store.execute(Customer, key, () => [new Sold(sale(n, 1))]);
  }
  const { version } = await store.load(Customer, key);
  await app.close();
  return version;
}
