import type { TypeMetadata } from 'class-transformer';
import type { Class } from '../marks.js';
import type { EncodedEvent, EventMeta, Path, PersonalValues } from './entry.js';
import { personalMark, personalProperties } from './personal.js';
import { declaredTypes, isPayload, type Shape } from './shape.js';

/** The placeholder for a personal value in a stored payload. */
export const HIDDEN = '[hidden]';
/** The meta field that holds an event's encrypted personal values. */
export const SEALED = '$personal';

/** Whether the class, or a class nested in it, has a `@Personal` field. */
export function holdsPersonal(target: Class): boolean {
  return [...nestedClasses(target)].some((one) => personalMark.of(one).length > 0);
}

/** The class's own properties that are `@Personal`, or nest a class with such a field. */
export function personalHolders(target: Class): string[] {
  const nesting = declaredTypes(target).filter((declared) => classesOf(declared).some(holdsPersonal));
  return [...new Set([...personalProperties(target), ...nesting.map(({ propertyName }) => propertyName)])];
}

/** The paths of the class's `@Personal` fields. A recursive class is followed one level into itself. */
export function markedPaths(target: Class, above: readonly Class[] = []): string[][] {
  if (above.filter((one) => one === target).length > 1 || !holdsPersonal(target)) return [];
  const nested = declaredTypes(target).flatMap((declared) =>
    classesOf(declared).flatMap((type) =>
      markedPaths(type, [...above, target]).map((path) => [declared.propertyName, ...path]),
    ),
  );
  return [...Array.from(personalProperties(target), (property) => [property]), ...nested];
}

/** The class, and every class reachable through its `@Type` decorators. */
export function nestedClasses(root: Class): Set<Class> {
  const found = new Set([root]);
  for (const target of found) for (const type of declaredTypes(target).flatMap(classesOf)) found.add(type);
  return found;
}

function classesOf({ typeFunction, reflectedType, propertyName: property, options }: TypeMetadata): Class[] {
  const types: unknown[] = [
    typeFunction?.({ newObject: {}, object: {}, property }) ?? reflectedType,
    ...(options.discriminator?.subTypes.map(({ value }) => value) ?? []),
  ];
  return types.filter((type) => typeof type === 'function') as Class[];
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

/** Replaces the values at these paths and returns the old ones. Missing paths are skipped; undefined deletes. */
export function swapValues(payload: unknown, paths: readonly Path[], valueAt: (place: number) => unknown): unknown[] {
  return paths.map((path, place) => {
    const parent = path.length === 1 ? payload : path.slice(0, -1).reduce(ownValue, payload);
    const before = ownValue(parent, path.at(-1)!);
    if (before === undefined) return before;
    const value = valueAt(place);
    // It is an own property, so this is safe for `__proto__` too.
    if (value === undefined) Reflect.deleteProperty(parent as object, path.at(-1)!);
    else (parent as Record<PropertyKey, unknown>)[path.at(-1)!] = value;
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

/** The JSON payload of an event that is not yet encrypted, with its personal values put back. */
export function plainData({ data, personal }: Pick<EncodedEvent, 'data' | 'personal'>): string {
  if (!personal) return data;
  const payload: unknown = JSON.parse(data);
  for (const { paths, values } of personal) swapValues(payload, paths, (place) => values[place]);
  return JSON.stringify(payload);
}

/** A property on the fields of a decrypted entry: the personal values that were put back into its payload. */
export const REVEALED = Symbol('revealed');

export function isSealed(fields: readonly string[]): boolean {
  return fields.at(-2) === 'meta' && fields.at(-1)!.includes(`"${SEALED}"`);
}

/** The personal values of a decrypted entry. An erased value is null, and an omitted value is undefined. */
export function revealedIn(fields: readonly string[] & { [REVEALED]?: PersonalValues[] }): PersonalValues[] {
  return fields[REVEALED] ?? [];
}

/**
 * Encrypted personal values in an entry's meta: the key IDs joined by `+`, the values' paths, and the IV, tag and
 * ciphertext in base64.
 */
export type Seal = [keyIds: string, paths: Path[], box: string];

/** The well-formed seals in a meta. Another program may have written anything in that field. */
export function sealsOf(meta: EventMeta): Seal[] {
  const seals = meta[SEALED];
  return Array.isArray(seals) ? seals.filter(isSeal) : [];
}

function isSeal(seal: unknown): seal is Seal {
  if (!Array.isArray(seal)) return false;
  const [keyIds, paths, box] = seal as unknown[];
  return typeof keyIds === 'string' && Array.isArray(paths) && paths.every(Array.isArray) && typeof box === 'string';
}

export function withSeals(meta: string, seals: readonly Seal[]): string {
  return `${meta === '' ? '{' : `${meta.slice(0, -1)},`}"${SEALED}":${JSON.stringify(seals)}}`;
}

/** Whether a decrypted entry has values that are erased or omitted. */
export function lacksValues(fields: readonly string[]): boolean {
  return revealedIn(fields).some(({ values }) => values.some((value) => value == null));
}
