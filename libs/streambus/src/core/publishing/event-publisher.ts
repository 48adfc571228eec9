import { z } from 'zod';
import { reworded, StreamBusError } from '../errors.js';
import { encodeEvent, type EncodeOptions } from '../events/encode.js';
import type { EncodedEvent, EventMeta } from '../events/entry.js';
import { isPayload } from '../events/shape.js';
import { time } from '../events/time.js';
import { MAX_CALL_BYTES, MAX_CALL_EVENTS } from '../limits.js';
import { type Duration, parseOptions, positiveDuration } from '../options.js';
import type { Probe } from '../telemetry.js';

/** The options of `StreamBus.publish`. */
export interface PublishOptions {
  /** Stands in for the business ID that the event's type would derive. */
  businessId?: string | number;
  /** Stored beside the payload, and given to handlers as `ctx.meta`. */
  meta?: EventMeta;
  /** Drops the event if an equal payload of its type was published with `unique` within this time. */
  unique?: Duration;
  /** When the event happened: a Date, epoch milliseconds or an ISO time with its zone. It affects neither order nor retention. */
  occurredAt?: Date | number | string;
}

const optionsSchema = z.object({ unique: positiveDuration.optional(), occurredAt: time.optional() });

/** The part of every kind of publish that comes before storage: limits, validation, encoding and probes. */
export class EventPublisher {
  constructor(private readonly probes: readonly Probe[]) {}

  /** Encodes all events, then passes them to `store` in the same tick, so that calls keep their order. */
  async publish<Result>(
    events: readonly object[],
    options: PublishOptions & { key?: string },
    store: (encoded: EncodedEvent[]) => Promise<Result>,
  ): Promise<Result> {
    const { businessId, key } = options;
    const plain = options.unique === undefined && options.occurredAt === undefined;
    const { unique: uniqueMs, occurredAt: occurredAtMs } = plain ? {} : parseOptions(optionsSchema, options, 'publish');
    if (this.probes.length === 0)
      return store(encodeAll(events, { businessId, key, uniqueMs, occurredAtMs, meta: options.meta }));

    const added: EventMeta = {};
    const { meta = {} } = options;
    let run = () =>
      store(
        encodeAll(events, {
          businessId,
          key,
          uniqueMs,
          occurredAtMs,
          meta: isPayload(meta) ? { ...meta, ...added } : meta,
        }),
      );
    for (const probe of this.probes) {
      const inner = run;
      if (probe.aroundPublish) run = () => probe.aroundPublish!(events, added, inner);
    }
    return run();
  }
}

function encodeAll(events: readonly object[], options: EncodeOptions): EncodedEvent[] {
  if (events.length > MAX_CALL_EVENTS) throw tooMany(`${MAX_CALL_EVENTS} events`);
  let size = 0;
  // Unlike `map`, this visits the holes of a sparse array.
  return Array.from(events, (event, index) => {
    const encoded = events.length === 1 ? encodeEvent(event, options) : encodeNth(event, index, options);
    size += encoded.data.length + encoded.meta.length;
    if (size > MAX_CALL_BYTES) throw tooMany(`${MAX_CALL_BYTES / 2 ** 20} MiB`);
    return encoded;
  });
}

function encodeNth(event: object, index: number, options: EncodeOptions): EncodedEvent {
  try {
    return encodeEvent(event, options);
  } catch (error) {
    if (!(error instanceof StreamBusError)) throw error;
    throw reworded(error, `At index ${index}: ${error.message} Nothing was published.`);
  }
}

function tooMany(limit: string): StreamBusError {
  return new StreamBusError(
    'EVENT_TOO_LARGE',
    `One call takes at most ${limit}. Nothing was published; split the call.`,
  );
}
