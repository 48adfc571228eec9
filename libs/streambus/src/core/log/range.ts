import { types } from 'node:util';
import { z } from 'zod';
import { quote, StreamBusError } from '../errors.js';
import { NOT_SECONDS } from '../events/time.js';
import { compareIds, MAX_ID, parseId, ZERO_ID } from './stream-id.js';
import { parseEventRef } from '../topic.js';
import type { StreamRef } from './log.js';

/** A stream ID, `topic[:partition]/id`, `-`, `+`, epoch milliseconds, a Date, or an ISO time with its zone. */
export type Bound = string | number | Date;

/** Both ends are included. */
export interface Range {
  from: string;
  to: string;
  /** The topic or partition that a bound has named. Without it the range holds for every stream. */
  stream?: string;
}

const zonedTime = z.iso.datetime({ offset: true });
const MINUTES_ONLY = /(?<=T\d\d:\d\d)(?=[Z+-])/;

/** The first or last ID that a bound stands for. Undefined if the bound is invalid or names a stream. */
export function idOfBound(bound: unknown, end: 'first' | 'last'): string | undefined {
  if (types.isDate(bound)) return idOfTime(bound.getTime(), end);
  if (looksLikeSeconds(bound)) return undefined;
  if (typeof bound === 'number') return Number.isSafeInteger(bound) ? parseId(String(bound), end) : undefined;
  if (typeof bound !== 'string') return undefined;
  if (bound === '-') return ZERO_ID;
  if (bound === '+') return MAX_ID;
  const time = bound.replace(MINUTES_ONLY, ':00');
  return zonedTime.safeParse(time).success ? idOfTime(Date.parse(time), end) : parseId(bound, end);
}

/** Fails with `INVALID_RANGE`. */
export function parseRange(from: unknown = '-', to: unknown = '+'): Range {
  const first = parseBound(from, 'from');
  const last = parseBound(to, 'to');
  if (first.stream && last.stream && first.stream !== last.stream) {
    throw invalidRange(`The range begins in "${first.stream}" and ends in "${last.stream}". Name one stream, or none.`);
  }
  if (compareIds(first.id, last.id) > 0) {
    const [begin, end] = [from, to].map((bound) => (types.isDate(bound) ? bound.toISOString() : String(bound)));
    throw invalidRange(`The range begins at ${begin}, after its end at ${end}. Swap "from" and "to".`);
  }
  const stream = first.stream ?? last.stream;
  return { from: first.id, to: last.id, ...(stream && { stream }) };
}

export function invalidRange(message: string): StreamBusError {
  return new StreamBusError('INVALID_RANGE', message);
}

function parseBound(bound: unknown, option: 'from' | 'to'): { id: string; stream?: string } {
  const id = idOfBound(bound, option === 'from' ? 'first' : 'last');
  if (id) return { id };
  const text = String(bound);
  if (looksLikeSeconds(bound)) throw invalidRange(`"${option}" is ${text}: ${NOT_SECONDS}.`);
  const ref = parseEventRef(text);
  if (ref?.topic) return { id: ref.id, stream: text.slice(0, text.indexOf('/')) };
  throw invalidRange(
    /^\d{4}-\d\d-\d\d([T ][\d:.]+)?$/.test(text)
      ? `"${option}" is ${quote(text)}, which has no time zone and so means another moment on each machine. Write it as 2025-01-31T09:00:00Z.`
      : `"${option}" is ${quote(text)}. Give a stream ID, "-", "+", a Date or an ISO time such as 2025-01-31T09:00:00Z.`,
  );
}

/**
 * Epoch seconds read as milliseconds would mean 1970, and select everything or nothing. A number below nine digits is
 * taken as a custom ID.
 */
function looksLikeSeconds(bound: unknown): boolean {
  return /^\d{9,11}$/.test(String(bound));
}

function idOfTime(ms: number, end: 'first' | 'last'): string | undefined {
  return ms < 0 ? ZERO_ID : parseId(String(ms), end);
}

/** Whether a range's `stream` (a partition, a whole topic, or undefined for all) includes this stream. */
export function isNamed({ name, topic }: StreamRef, stream: Range['stream']): boolean {
  return stream === undefined || stream === name || stream === topic.name;
}
