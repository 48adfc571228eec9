import { z } from 'zod';
import type { EventClass } from '../events/declarations.js';
import { toKey } from '../events/identifier.js';
import { badToken, placesOf } from '../log/token.js';
import { callback, parseOptions } from '../options.js';
import { Browser, requestSchema } from './browser.js';
import { type Observed, typesOf } from './observe.js';

/** The options of `live`. */
export interface LiveOptions<Event = object> {
  /** The method's `@Req()` parameter, on Express or Fastify. It shows the browser's position and read speed. */
  request: object;
  /** Sends only this key's events. `key: undefined` is refused, so a missing value never exposes everyone's events. */
  key?: string | number;
  /** Maps an event to the value that the browser gets as JSON. Return undefined to send nothing. It may be async. */
  send: (event: Event, observed: Observed<Event>) => unknown;
}

/** One message of a live feed, as Nest's `@Sse` takes it. */
export interface LiveMessage {
  /** A token for the feed's position. You can pass it to a view as `after`. */
  id: string;
  /** Absent for an event. `'start'` begins a new feed, and `'trimmed'` says that events were missed. */
  type?: 'start' | 'trimmed';
  /** The data as JSON. A message without data only updates the browser's `Last-Event-ID`, and fires no event there. */
  data?: string;
}

export type LiveRequest = ReturnType<typeof toLiveRequest>;

const optionsSchema = z.strictObject({
  request: requestSchema,
  key: z.unknown().optional(),
  send: callback<LiveOptions['send']>(),
});

/** Fails with `INVALID_CONFIG`, with `INVALID_EVENT` for a bad key, and with `INVALID_RANGE` for a bad place. */
export function toLiveRequest(source: EventClass | string, options: LiveOptions) {
  const { request, send } = parseOptions(optionsSchema, options, 'live');
  const { topic, definitions } = typesOf(source, 'live');
  const browser = new Browser(request);
  // Nest gives its own messages, such as an interceptor's error, a numeric ID that overwrites the browser's position.
  const isPlaceless = /^\d{1,15}$/.test(browser.lastEventId);
  const places = isPlaceless ? [] : placesOf(browser.lastEventId);
  if (places.some((place) => place.topic !== topic)) throw badToken('in Last-Event-ID is that of another feed');
  return {
    topic,
    definitions,
    key: 'key' in options ? toKey(options.key) : undefined,
    send,
    browser,
    places,
    isPlaceless,
  };
}
