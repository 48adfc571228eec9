import type { EventMethodDecorator } from '../events/apply.js';
import type { EventClass } from '../events/declarations.js';
import type { EventMeta } from '../events/entry.js';
import { MethodMark } from '../marks.js';

/** The second argument of an `@OnBroadcast` method. */
export interface BroadcastContext {
  /** The name given to `@EventType`. */
  readonly type: string;
  /** What was sent beside the payload; empty if nothing was. */
  readonly meta: EventMeta;
}

/** Holds the argument of `@OnBroadcast`, unchecked: `definitionOf` validates it at boot. */
export const broadcastMark = new MethodMark<unknown>();

/**
 * Calls a provider's method, in every live process, for each `bus.broadcast` of this event. A failure is logged and not
 * retried. Bad wiring fails the boot with `INVALID_CONFIG`.
 */
export function OnBroadcast<Event extends object>(
  eventClass: EventClass<Event>,
): EventMethodDecorator<Event, BroadcastContext> {
  return (prototype, method) => broadcastMark.add(prototype, method, eventClass);
}
