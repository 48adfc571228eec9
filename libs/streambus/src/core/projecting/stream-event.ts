import { StreamBusError } from '../errors.js';
import type { Decoded } from '../events/decode.js';
import { describeFailure } from '../failure.js';
import type { StreamRef } from '../log/log.js';
import type { Span } from './checkpoint.js';

/** A stream as one projection reads it. */
export interface ProjectedStream extends StreamRef {
  decode(fields: readonly string[]): Decoded;
}

/** One entry on its way into a projection. `after` is the position before it. */
export interface StreamEvent extends Span {
  stream: ProjectedStream;
  fields: readonly string[];
  decoded: Decoded;
}

/** An event that a projection cannot apply. */
export class ApplyFailure extends StreamBusError {
  declare readonly event: StreamEvent;

  constructor(projection: string, event: StreamEvent, cause: unknown) {
    const what = `${event.stream.name}/${event.id}`;
    super('APPLY_FAILED', `Projection "${projection}" cannot apply ${what}: ${describeFailure(cause).message}`, {
      cause,
    });
    // Not enumerable: it holds the payload, which must stay out of logs.
    Object.defineProperty(this, 'event', { value: event, enumerable: false });
  }
}
