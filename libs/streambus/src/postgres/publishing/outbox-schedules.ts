import type { EncodedEvent } from '../../core/events/entry.js';
import type { DueEvent, Schedules } from '../../core/scheduling/schedule.js';
import type { RelayEnv } from './relay.js';

/**
 * Schedules wait in the outbox as a separate queue, under a name that is not a valid namespace. A row's `meta` holds
 * the due time and the name, and wraps the event's own meta.
 */
export function schedulesNamespace(namespace: string): string {
  return `${namespace} schedules`;
}

/** A delay counts from this call, however long the commit and the relay take. */
export function toOutboxRow({ due, name, ...event }: DueEvent): EncodedEvent {
  const atMs = 'atMs' in due! ? due.atMs : Date.now() + due!.delayMs;
  return { ...event, meta: JSON.stringify({ due: { atMs }, name, meta: event.meta }) };
}

/** The sink for the relay of scheduled rows. */
export function intoSchedules(schedules: Schedules): RelayEnv['sink'] {
  return {
    async append(rows) {
      const events = rows.map((row) => ({
        ...row,
        ...(JSON.parse(row.meta) as Pick<DueEvent, 'due' | 'name' | 'meta'>),
      }));
      await schedules.addWithinStream(events.filter(({ name }) => name === undefined));
      // Named schedules go one at a time, so that the last with a given name wins.
      for (const event of events) if (event.name !== undefined) await schedules.add(event);
    },
  };
}
