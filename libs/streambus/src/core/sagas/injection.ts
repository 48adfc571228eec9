import { isDeepStrictEqual } from 'node:util';
import type { Class } from '../marks.js';

/** What Nest gives a saga: its constructor's arguments, and the properties that it sets afterwards. */
export interface Injected {
  args: readonly unknown[];
  properties?: Record<PropertyKey, unknown>;
}

/** Stands in for any object or function, and for whatever is read from it or returned by it. */
const ANYTHING: object = new Proxy(() => {}, {
  get: (_, name) =>
    name === Symbol.toPrimitive ? () => NaN : name === Symbol.iterator ? [][Symbol.iterator].bind([]) : ANYTHING,
  apply: () => ANYTHING,
});

/** A stand-in for an injected value that inverts all that is read or returned: truthy becomes falsy, and back. */
function opposite(value: unknown, owner?: unknown): unknown {
  if (Object(value) !== value) return value ? undefined : true;
  return new Proxy(() => {}, {
    get: (_, name) => opposite(Reflect.get(value as object, name), value),
    apply: (_, __, args) => opposite(Reflect.apply(value as () => unknown, owner, args)),
  });
}

export function construct(target: Class, { args, properties }: Injected): Record<string, unknown> {
  return Object.assign(Reflect.construct(target, args) as Record<string, unknown>, properties);
}

/**
 * The fields of a new instance that come from injection: those that hold the injected value `'itself'`, and those
 * `'derived'` from it (`this.fee = config.fee`). Found by constructing the class with other arguments and comparing.
 */
export function injectedFields(target: Class, injected: Injected): Map<string, 'itself' | 'derived'> {
  const found = new Map<string, 'itself' | 'derived'>(
    Object.keys(injected.properties ?? {}).map((field) => [field, 'itself']),
  );
  const probes = injected.args.flatMap((given, place) =>
    [otherThan(given), opposite(given)].map((other) => ({ given, place, other })),
  );
  for (const { given, place, other } of probes) {
    const before = construct(target, injected);
    const probe = tryToConstruct(target, { ...injected, args: injected.args.with(place, other) });
    // If the constructor rejects the `opposite` stand-in, that says nothing about which fields are injected.
    if (!probe && other !== otherThan(given)) continue;
    const after = construct(target, injected);
    for (const [field, value] of Object.entries(before)) {
      if (value === given && (!probe || probe[field] === other)) found.set(field, 'itself');
      else if (probe && !found.has(field) && isDerived(value, after[field], probe[field])) found.set(field, 'derived');
    }
  }
  return found;
}

/** A field that differs between two identical constructions, such as a time or a random ID, is not derived. */
function isDerived(before: unknown, after: unknown, probed: unknown): boolean {
  return probed === ANYTHING || (isDeepStrictEqual(before, after) && !isDeepStrictEqual(before, probed));
}

function otherThan(value: unknown): unknown {
  if (typeof value === 'string') return `0${value}0`;
  if (typeof value === 'number') return 2 * Math.abs(value) + 1;
  return typeof value === 'boolean' ? !value : ANYTHING;
}

/** Undefined if the constructor throws, as it may when it checks its arguments. */
function tryToConstruct(target: Class, injected: Injected): Record<string, unknown> | undefined {
  try {
    return construct(target, injected);
  } catch {
    return undefined;
  }
}
