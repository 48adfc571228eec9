import { type Class, MethodMark } from '../marks.js';

export const personalMark = new MethodMark<true>();

/**
 * Marks a field of an event, or of a class that it nests, as personal data. It is stored encrypted, and reads as `null`
 * once its subject has been erased. It needs `subject` on the `@EventType`, and the module's `personalData`.
 */
export function Personal(): PropertyDecorator {
  return (prototype, property) => personalMark.add(prototype, property, true);
}

export function personalProperties(target: Class): Set<string> {
  return new Set(personalMark.of(target).map(({ method }) => String(method)));
}
