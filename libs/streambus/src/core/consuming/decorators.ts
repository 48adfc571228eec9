import type { EventMethodDecorator } from '../events/apply.js';
import type { EventClass } from '../events/declarations.js';
import type { IdentifierOf, UserValue } from '../events/event-type.js';
import { ClassMark, MethodMark } from '../marks.js';
import type { Duration } from '../options.js';
import type { DeadLetter } from './dead-letter.js';
import type { ConsumerGroupOptions } from './group-options.js';
import type { BatchContext, BatchItem, HandlerContext } from './handler-context.js';

/** The options of `@Handle`. */
export interface HandleOptions<Event> {
  /** The property or function that gives the ID by which this group deduplicates. Default: the event's business ID. */
  businessId?: (keyof Event & string) | IdentifierOf<Event>;
}

/** The options of `@HandleBatch`. */
export interface HandleBatchOptions<Event> extends HandleOptions<Event> {
  /** The most events in one call. Default 100, at most 5,000. */
  size?: number;
  /** How long the first event waits for the batch to fill. Default 0. */
  wait?: Duration;
}

// The decorators' arguments, unchecked: mistakes are reported at boot, not when the class is loaded.
export const groupMark = new ClassMark<{ name: unknown; options: unknown }>();
export const handleMark = new MethodMark<{ eventClass: unknown; options: unknown; batched?: true }>();
export const deadLetterMark = new MethodMark<true>();

/**
 * Makes a provider a consumer group: every event that it handles reaches one pod at least once, in its key's order.
 * Several classes may share a name. Bad options and bad wiring fail the boot with `INVALID_CONFIG`.
 */
export function ConsumerGroup(name: string, options: ConsumerGroupOptions = {}): ClassDecorator {
  return (target) => groupMark.set(target, { name, options });
}

/**
 * Marks a method of a `@ConsumerGroup` as the handler of one event type. It gets the event and a `HandlerContext`.
 * Returning acknowledges, throwing retries, and a `PermanentError` makes a dead letter at once.
 */
export function Handle<Event extends object>(
  eventClass: EventClass<Event>,
  options: HandleOptions<NoInfer<Event>> = {},
): EventMethodDecorator<Event, HandlerContext<UserValue>> {
  return (prototype, method) => handleMark.add(prototype, method, { eventClass, options });
}

/**
 * Like `@Handle`, for many events at once. Events of one key come in order. If the method throws, it is called again
 * with smaller and smaller parts of the batch, so that only the event at fault spends an attempt.
 */
export function HandleBatch<Event extends object>(
  eventClass: EventClass<Event>,
  options: HandleBatchOptions<NoInfer<Event>> = {},
): EventMethodDecorator<BatchItem<Event, UserValue>[], BatchContext<UserValue>> {
  return (prototype, method) => handleMark.add(prototype, method, { eventClass, options, batched: true });
}

/**
 * Marks a method of a `@ConsumerGroup` that is called at least once for each of the group's dead letters. If the method
 * throws, it is called again.
 */
export function OnDeadLetter(): EventMethodDecorator<DeadLetter, never> {
  return (prototype, method) => deadLetterMark.add(prototype, method, true);
}
