import { setTimeout as pause } from 'node:timers/promises';
import { type EventStore, EventType, Personal } from 'nestjs-streambus';
import type { Note } from '../history.js';

@EventType('registered', { topic: 'customers', key: 'customer', businessId: 'customer', subject: 'customer' })
export class Registered {
  @Personal() email: string | null;

  constructor(readonly customer: string) {
    this.email = `${customer}@example.com`;
  }
}

const TURN_MS = 2_000;

export const customerOfTheMoment = (turnsAgo = 0) => `c${Math.floor(Date.now() / TURN_MS) - turnsAgo}`;

/** Reads the latest customers again and again, so that the process has their keys when they are erased. */
export async function readCustomers(store: EventStore, note: (note: Note) => void): Promise<never> {
  async function read(customer: string): Promise<void> {
    const since = Date.now();
    for await (const { event } of store.read('customers', customer))
      note({ what: 'read', customer, since, hidden: (event as Registered).email === null });
  }
  for (; ; await pause(200)) await Promise.allSettled([0, 1].map((turnsAgo) => read(customerOfTheMoment(turnsAgo))));
}
