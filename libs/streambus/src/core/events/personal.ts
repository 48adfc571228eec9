import { type Class, MethodMark } from '../marks.js';

export const personalMark = new MethodMark<true>();

/**
 * Marks a field of an event or a saga, or of a class that one nests, as personal data. It is stored encrypted, and reads as
 * `null` once its subject has been erased. It needs the module's `personalData`, and `subject` on an event's `@EventType`.
 */
export function Personal(): PropertyDecorator {
  return (prototype, property) => personalMark.add(prototype, property, true);
}

export function personalProperties(target: Class): Set<string> {
  return new Set(personalMark.of(target).map(({ method }) => String(method)));
}
