import { setTimeout as pause } from 'node:timers/promises';
import type { INestApplicationContext } from '@nestjs/common';
import { BusAdmin, StreamBus } from 'nestjs-streambus';
import { customerOfTheMoment, Registered } from './app/customers.js';
import { insist } from './app/insist.js';
import type { Note } from './history.js';

/** Time for the pods to read a new customer. */
const LIFE_MS = 1_000;

/** Registers one customer after another, and erases each. */
export async function eraseSubjects(
  app: INestApplicationContext,
  note: (note: Note) => void,
  ending: AbortSignal,
): Promise<void> {
  try {
    while (!ending.aborted) {
      const customer = customerOfTheMoment();
      await insist(() => app.get(StreamBus).publish(new Registered(customer)));
      await pause(LIFE_MS);
      note({ what: 'erasing', customer });
      await insist(() => app.get(BusAdmin).erase(customer));
      note({ what: 'erased', customer, at: Date.now() });
    }
  } catch (error) {
    if (!ending.aborted) throw error;
  }
}
