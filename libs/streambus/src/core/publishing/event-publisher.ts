import { z } from 'zod';
import type { PublishedTypes } from '../catalog/published-types.js';
import { type ContextOptions, withContext } from '../context.js';
import { reworded, StreamBusError } from '../errors.js';
import { encodeEvent } from '../events/encode.js';
import type { EncodedEvent, EventMeta } from '../events/entry.js';
import { isPayload } from '../events/shape.js';
import { time } from '../events/time.js';
import { MAX_CALL_BYTES, MAX_CALL_EVENTS } from '../limits.js';
import { type Duration, parseOptions, positiveDuration } from '../options.js';
import type { PersonalData } from '../personal/personal-data.js';
import type { Probe } from '../reporting/telemetry.js';

/** The options of `StreamBus.publish`. */
export interface PublishOptions {
  /** Overrides the business ID that the event's type would derive. */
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
  constructor(
    private readonly parts: {
      probes: readonly Probe[];
      personal: PersonalData;
      context?: ContextOptions;
      published?: PublishedTypes;
    },
  ) {}

  /**
   * Encodes all events, then passes them to `store` after those of earlier calls. That happens in the same tick, unless
   * encryption keys must be fetched.
   */
  async publish<Result>(
    events: readonly object[],
    options: PublishOptions & { key?: string; encode?: typeof encodeEvent },
    store: (encoded: EncodedEvent[]) => Promise<Result>,
  ): Promise<Result> {
    const { probes, personal, context } = this.parts;
    const { businessId, key, encode = encodeEvent } = options;
    const plain = options.unique === undefined && options.occurredAt === undefined;
    const { unique: uniqueMs, occurredAt: occurredAtMs } = plain ? {} : parseOptions(optionsSchema, options, 'publish');
    const own = withContext(options.meta, context);
    const send = (meta: EventMeta | undefined) => {
      const encoded = encodeAll(events, (event) => encode(event, { businessId, key, uniqueMs, occurredAtMs, meta }));
      this.parts.published?.note(encoded);
      return personal.sealing(encoded, store);
    };
    if (probes.length === 0) return send(own);

    const added: EventMeta = {};
    let run = () => send(own === undefined || isPayload(own) ? { ...own, ...added } : own);
    for (const probe of probes) {
      const inner = run;
      if (probe.aroundPublish) run = () => probe.aroundPublish!(events, added, inner);
    }
    return run();
  }
}

function encodeAll(events: readonly object[], encode: (event: object) => EncodedEvent): EncodedEvent[] {
  if (events.length > MAX_CALL_EVENTS) throw tooMany(`${MAX_CALL_EVENTS} events`);
  const all: EncodedEvent[] = [];
  let size = 0;
  // Unlike `map`, this visits the holes of a sparse array.
  for (const event of events) {
    const encoded = events.length === 1 ? encode(event) : encodeNth(event, all.length, encode);
    size += Buffer.byteLength(encoded.data) + Buffer.byteLength(encoded.meta);
    if (size > MAX_CALL_BYTES) throw tooMany(`${MAX_CALL_BYTES / 2 ** 20} MiB`);
    all.push(encoded);
  }
  return all;
}

function encodeNth(event: object, index: number, encode: (event: object) => EncodedEvent): EncodedEvent {
  try {
    return encode(event);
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
