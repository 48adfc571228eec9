import { entryFields } from '../../core/events/entry.js';

/** As lua/lib/bodies.lua writes them. */
export type Bodies = (string | string[])[];

/** The fields of each entry. */
export function fieldsOf(bodies: Bodies): string[][] {
  const entries: string[][] = [];
  let place = 0;
  const next = () => bodies[place++] as string;
  while (place < bodies.length) {
    const body = bodies[place++]!;
    entries.push(typeof body === 'string' ? entryFields(body, next(), next(), next(), next()) : body);
  }
  return entries;
}
