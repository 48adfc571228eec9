import { StreamBusError } from '../errors.js';
import type { Decoded } from '../events/decode.js';
import type { StreamRef } from '../log/log.js';
import { failureWithoutPersonalData, isSealed } from '../personal/personal-data.js';
import type { Span } from './checkpoint.js';

/** A stream as one projection reads it. */
export interface ProjectedStream extends StreamRef {
  decode(fields: readonly string[]): Decoded;
  /** Present if it has personal data. Gives the entries with that in place. */
  open?(entries: readonly (readonly string[])[]): Promise<(readonly string[])[]>;
}

/** One entry on its way into a projection. `after` is the position before it. */
export interface StreamEvent extends Span {
  stream: ProjectedStream;
  fields: readonly string[];
  decoded: Decoded;
  /** It is in one append with the event before it, and no commit may come between them. */
  joined?: boolean;
}

/** The place of the first event of the append that the event at a place is in. */
export function startOfAppend(events: readonly StreamEvent[], place: number): number {
  while (place > 0 && events[place]!.joined) place--;
  return place;
}

/** The least number of events from `count` on that cuts no append. */
export function throughAppend(events: readonly StreamEvent[], count: number): number {
  while (events[count]?.joined) count++;
  return count;
}

export function firstAppend(events: readonly StreamEvent[]): readonly StreamEvent[] {
  return events.slice(0, throughAppend(events, 1));
}

/** An event that a projection cannot apply. */
export class ApplyFailure extends StreamBusError {
  declare readonly event: StreamEvent;

  constructor(projection: string, event: StreamEvent, cause: unknown) {
    const what = `${event.stream.name}/${event.id}`;
    super(
      'APPLY_FAILED',
      `Projection "${projection}" cannot apply ${what}: ${failureWithoutPersonalData(cause, [event.fields]).message}`,
      {
        cause,
      },
    );
    // Not enumerable: it holds the payload, which must stay out of logs.
    Object.defineProperty(this, 'event', { value: event, enumerable: false });
  }
}

/** Copies of the events with their personal data, for use at once: a page may have been read before an erasure. */
export async function withPersonalData(events: readonly StreamEvent[]): Promise<readonly StreamEvent[]> {
  const opened = new Map<StreamEvent, StreamEvent>();
  for (const stream of new Set(events.map((event) => event.stream))) {
    const own = stream.open ? events.filter((event) => event.stream === stream && isSealed(event.fields)) : [];
    for (const [place, fields] of ((await stream.open?.(own.map((event) => event.fields))) ?? []).entries())
      opened.set(own[place]!, { ...own[place]!, fields, decoded: stream.decode(fields) });
  }
  return opened.size === 0 ? events : events.map((event) => opened.get(event) ?? event);
}
