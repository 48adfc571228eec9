import type { Observable } from 'rxjs';
import { configError, quote, StreamBusError } from '../errors.js';
import type { EventMeta } from '../events/entry.js';
import { definitionOf, definitionsOfTopic, type EventClass } from '../events/event-type.js';
import { parseId, ZERO_ID } from '../log/stream-id.js';
import type { Topic } from '../topic.js';

/** The options of `observe`. */
export interface ObserveOptions {
  /**
   * `'now'` (the default), `'start'`, or the ID of the last event already seen. With several partitions one ID counts
   * for each of them, and a list gives one for each.
   */
  from?: string | readonly string[];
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

/** `'now'` or the ID to read after, for all partitions or for each. */
export type Start = string | readonly string[];

export type Observation = ReturnType<typeof toObservation>;

export interface Observers {
  observe(observation: Observation): Observable<Observed>;
}

/** Fails with `INVALID_CONFIG` or `INVALID_RANGE`. */
export function toObservation(source: EventClass | string, options: ObserveOptions) {
  const from = Array.isArray(options.from) ? options.from.map(parsePosition) : parsePosition(options.from ?? 'now');
  if (typeof source !== 'string') {
    const definition = definitionOf(source, 'observe');
    return { topic: definition.topic, definitions: new Map([[definition.type, definition]]), from };
  }
  const definitions = definitionsOfTopic(source);
  if (definitions.size > 0) return { topic: source, definitions, from };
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

function parsePosition(from: unknown): string {
  if (from === 'now') return from;
  const id = from === 'start' ? ZERO_ID : typeof from === 'string' && parseId(from, 'last');
  if (id) return id;
  throw new StreamBusError('INVALID_RANGE', `"from" is ${quote(String(from))}. Give 'now', 'start' or a stream ID.`);
}
