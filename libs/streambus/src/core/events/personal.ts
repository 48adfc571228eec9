import { type Class, MethodMark } from '../marks.js';

export const personalMark = new MethodMark<true>();

/**
 * Marks a field of an event, a saga or a class nested in either as personal data. The field is stored encrypted, and
 * reads as `null` once its subject has been erased. Needs the module's `personalData` option, and for an event the
 * `subject` option of `@EventType`.
 */
export function Personal(): PropertyDecorator {
  return (prototype, property) => personalMark.add(prototype, property, true);
}

export function personalProperties(target: Class): Set<string> {
  return new Set(personalMark.of(target).map(({ method }) => String(method)));
}
