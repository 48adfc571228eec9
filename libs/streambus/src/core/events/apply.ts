import { MethodMark } from '../marks.js';
import type { ProjectionContext } from '../projecting/context.js';
import type { EventClass } from './declarations.js';
import type { UserValue } from './event-type.js';

/** Decorates a method whose parameters take `Event` and `Context`. Any other method does not compile. */
export type EventMethodDecorator<Event, Context> = <Method extends (event: Event, context: Context) => unknown>(
  prototype: object,
  method: string | symbol,
  descriptor: TypedPropertyDescriptor<Method>,
) => void;

/** Holds the argument of `@Apply`, unchecked: `definitionOf` validates it at boot. */
export const applyMark = new MethodMark<unknown>();

/** Marks the method of a projection or an aggregate that applies one event type. Bad wiring fails with `INVALID_CONFIG`. */
export function Apply<Event extends object>(
  eventClass: EventClass<Event>,
): EventMethodDecorator<Event, ProjectionContext<UserValue>> {
  return (prototype, method) => applyMark.add(prototype, method, eventClass);
}
