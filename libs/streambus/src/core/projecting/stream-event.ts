import { StreamBusError } from '../errors.js';
import type { Decoded } from '../events/decode.js';
import { failureWithoutPersonalData } from '../events/hiding.js';
import type { StreamRef } from '../log/log.js';
import type { Failure } from '../reporting/failure.js';
import type { Span } from './checkpoint.js';

/** A stream as one projection reads it. */
export interface ProjectedStream extends StreamRef {
  decode(fields: readonly string[]): Decoded;
  /** Gives the entries with their personal data in place. */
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

/** The index of the first event of the append that contains `events[place]`. */
export function startOfAppend(events: readonly StreamEvent[], place: number): number {
  while (place > 0 && events[place]!.joined) place--;
  return place;
}

/** Rounds `count` up so that the first `count` events do not end inside an append. */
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
  /** The cause, with the personal values of the event's append hidden. */
  readonly failure: Failure;

  constructor(projection: string, events: readonly StreamEvent[], place: number, cause: unknown) {
    const event = events[place]!;
    const failure = failureWithoutPersonalData(
      cause,
      events.slice(startOfAppend(events, place), place + 1).map(({ fields }) => fields),
    );
    const message = `Projection "${projection}" cannot apply ${event.stream.name}/${event.id}: ${failure.message}`;
    super('APPLY_FAILED', message, { cause });
    this.failure = failure;
    // Not enumerable: it holds the payload, which must stay out of logs.
    Object.defineProperty(this, 'event', { value: event, enumerable: false });
  }
}

/** Copies of the events with personal data decrypted. Call it just before use, so that a recent erasure counts. */
export async function withPersonalData(events: readonly StreamEvent[]): Promise<readonly StreamEvent[]> {
  const opened = new Map<StreamEvent, StreamEvent>();
  const sealedOnes = events.filter(({ decoded }) => decoded.kind === 'sealed');
  for (const stream of new Set(sealedOnes.map((event) => event.stream))) {
    const own = sealedOnes.filter((event) => event.stream === stream);
    for (const [place, fields] of ((await stream.open?.(own.map((event) => event.fields))) ?? []).entries())
      opened.set(own[place]!, { ...own[place]!, fields, decoded: stream.decode(fields) });
  }
  return opened.size === 0 ? events : events.map((event) => opened.get(event) ?? event);
}
