import type { Class } from '../marks.js';
import type { EncodedEvent, Path, PersonalValues } from './entry.js';
import { personalMark } from './personal.js';
import { declaredTypes, isPayload, type Shape } from './shape.js';

/** What stands in a stored payload for a personal value. */
export const HIDDEN = '[hidden]';
/** In an event's stored meta: its personal values, encrypted. */
export const SEALED = '$personal';

/** Whether the class, or one that it nests, has a `@Personal` field. */
export function holdsPersonal(target: Class, seen = new Set<unknown>()): boolean {
  if (seen.has(target)) return false;
  seen.add(target);
  const nested = declaredTypes(target).flatMap(
    ({ typeFunction, reflectedType, propertyName: property, options }): unknown[] => [
      typeFunction?.({ newObject: {}, object: {}, property }) ?? reflectedType,
      ...(options.discriminator?.subTypes.map(({ value }) => value) ?? []),
    ],
  );
  return (
    personalMark.of(target).length > 0 ||
    nested.some((type) => typeof type === 'function' && holdsPersonal(type as Class, seen))
  );
}

/** Where a payload has `@Personal` fields with a value. */
export function personalPaths(value: unknown, shape: Shape | undefined, above: Path = []): Path[] {
  if (!shape || !isPayload(value)) return [];
  const paths: Path[] = [];
  for (const property of shape.personal) if (value[property] != null) paths.push([...above, property]);
  for (const [property, shapeFor] of shape.nested) {
    const within = (inner: unknown, path: Path): Path[] =>
      Array.isArray(inner)
        ? inner.flatMap((item, index) => within(item, [...path, index]))
        : personalPaths(inner, isPayload(inner) ? shapeFor(inner, value) : undefined, path);
    if (!shape.personal.has(property)) paths.push(...within(value[property], [...above, property]));
  }
  return paths;
}

/** Puts values at paths that the payload has, and gives those that were there. */
export function swapValues(payload: unknown, paths: readonly Path[], valueAt: (place: number) => unknown): unknown[] {
  return paths.map((path, place) => {
    const parent = path.length === 1 ? payload : path.slice(0, -1).reduce(ownValue, payload);
    const before = ownValue(parent, path.at(-1)!);
    // It is an own property, so this is safe for `__proto__` too.
    if (before !== undefined) (parent as Record<PropertyKey, unknown>)[path.at(-1)!] = valueAt(place);
    return before;
  });
}

export function ownValue(parent: unknown, step: PropertyKey): unknown {
  return typeof parent === 'object' && parent !== null && Object.hasOwn(parent, step)
    ? Reflect.get(parent, step)
    : undefined;
}

/** The event with the values at these paths taken out of its payload, to be sealed. */
export function withPersonal(event: EncodedEvent, parts: readonly Omit<PersonalValues, 'values'>[]): EncodedEvent {
  if (parts.length === 0) return event;
  const payload: unknown = JSON.parse(event.data);
  const personal = parts.map((part) => ({ ...part, values: swapValues(payload, part.paths, () => HIDDEN) }));
  return { ...event, data: JSON.stringify(payload), personal };
}

/** The payload of an event that is not sealed yet, with its values. */
export function plainData({ data, personal }: Pick<EncodedEvent, 'data' | 'personal'>): string {
  if (!personal) return data;
  const payload: unknown = JSON.parse(data);
  for (const { paths, values } of personal) swapValues(payload, paths, (place) => values[place]);
  return JSON.stringify(payload);
}
