import type { Observable } from 'rxjs';
import { z } from 'zod';
import { configError, quote, StreamBusError } from '../errors.js';
import type { EventClass } from '../events/declarations.js';
import { type Decoded, unreadable } from '../events/decode.js';
import type { EventMeta } from '../events/entry.js';
import { definitionOf, definitionsOfTopic } from '../events/event-type.js';
import { parseId, ZERO_ID } from '../log/stream-id.js';
import { parseOptions } from '../options.js';
import type { Topic } from '../topic.js';

/** The options of `observe`. */
export interface ObserveOptions {
  /**
   * `'now'` (the default), `'start'`, `'oldest'` for whatever retention has left, or the ID of the last event already
   * seen. With several partitions, give one value for all of them or a list with one value for each.
   */
  from?: string | readonly string[];
  /** What to do with an invalid entry: `'fail'` the Observable (default), or log it and `'skip'` it. */
  onInvalid?: 'fail' | 'skip';
}

/** One event, as an observer gets it. */
export interface Observed<Event = object> {
  /** The entry's stream ID. Pass it as `from` to go on after this event. */
  id: string;
  /** A validated instance of its class. */
  event: Event;
  /** From 0, and always 0 on a topic that has no partitions. */
  partition: number;
  /** What was stored beside the payload; empty if nothing was. */
  meta: EventMeta;
}

/** `'now'`, `'oldest'` or the ID to read after, for all partitions or for each. */
export type Start = string | readonly string[];

export type Observation = ReturnType<typeof toObservation>;

export interface Observers {
  observe(observation: Observation): Observable<Observed>;
}

const optionsSchema = z.strictObject({
  from: z.unknown().optional(),
  onInvalid: z.enum(['fail', 'skip']).default('fail'),
});

/** Fails with `INVALID_CONFIG` or `INVALID_RANGE`. */
export function toObservation(source: EventClass | string, options: ObserveOptions) {
  const { from: given, onInvalid } = parseOptions(optionsSchema, options, 'observe');
  const from = Array.isArray(given) ? given.map(parsePosition) : parsePosition(given ?? 'now');
  return { ...typesOf(source, 'observe'), from, onInvalid };
}

/** A class, or all the loaded classes of a topic. Fails with `INVALID_CONFIG`. */
export function typesOf(source: EventClass | string, subject: string) {
  if (typeof source !== 'string') {
    const definition = definitionOf(source, subject);
    return { topic: definition.topic, definitions: new Map([[definition.type, definition]]) };
  }
  const definitions = definitionsOfTopic(source);
  if (definitions.size > 0) return { topic: source, definitions };
  throw configError(
    'bad-option',
    `No event class in this process has the topic ${quote(source)}. Correct the name, or import its @EventType classes.`,
  );
}

/** One position for each partition. Fails with `INVALID_RANGE` for a list of another length. */
export function startsOf(from: Start, { name, partitions }: Pick<Topic, 'name' | 'partitions'>): readonly string[] {
  if (typeof from === 'string') return Array.from({ length: partitions }, () => from);
  if (from.length === partitions) return from;
  throw new StreamBusError(
    'INVALID_RANGE',
    `"from" lists ${from.length} positions, but topic "${name}" has ${partitions} partitions. Give one for each.`,
  );
}

/** Undefined for an entry of another type, or a skipped one. Fails with `INVALID_EVENT` or `UNKNOWN_EVENT`. */
export function observedOf(
  decoded: Decoded,
  { stream, partition, id }: { stream: string; partition: number; id: string },
  { onInvalid }: Pick<Observation, 'onInvalid'>,
  log: { error(fields: object, message: string): void },
): Observed | undefined {
  if (decoded.kind === 'event') return { id, event: decoded.event, partition, meta: decoded.meta };
  if (decoded.kind === 'unknown-type') return undefined;
  if (decoded.kind !== 'invalid' || onInvalid === 'fail') throw unreadable(decoded, `Event ${stream}/${id}`);
  log.error({ stream, id, error: decoded.error.message }, 'An observer passed over an entry that is no valid event');
  return undefined;
}

function parsePosition(from: unknown): string {
  if (from === 'now' || from === 'oldest') return from;
  const id = from === 'start' ? ZERO_ID : typeof from === 'string' && parseId(from, 'last');
  if (id) return id;
  throw new StreamBusError(
    'INVALID_RANGE',
    `"from" is ${quote(String(from))}. Give 'now', 'start', 'oldest' or a stream ID.`,
  );
}
