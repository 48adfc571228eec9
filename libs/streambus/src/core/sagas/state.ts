import { isDeepStrictEqual, types } from 'node:util';
import { quote, StreamBusError } from '../errors.js';
import { toJson } from '../events/json-safety.js';
import { hydrate, type Payload, shapeOf } from '../events/shape.js';
import { type Class, lineage } from '../marks.js';
import { construct, type Injected, injectedFields } from './injection.js';

/** An instance's fields as stored. `unset` names the undefined ones, so that they do not get their defaults back. */
export interface StoredState {
  fields: Payload;
  unset?: string[];
}

/**
 * Creates a saga's instances, and serializes their fields as it would an event's. A field that comes from injection is
 * not stored until a step sets or changes it.
 */
export class SagaStates {
  private fromInjection: ReturnType<typeof injectedFields> | undefined;
  /** The fields derived from injection that hold a plain array or object. Each instance gets its own copy. */
  private copied: string[] | undefined;

  constructor(
    private readonly target: Class,
    private readonly injected: Injected,
  ) {}

  /** Fields missing from `stored` keep their defaults. `store` fails with `INVALID_EVENT` if a value would be lost. */
  open(stored?: StoredState, { holdsInjected = false } = {}): { instance: Payload; store(): StoredState } {
    const { target, injected } = this;
    const fromInjection = (this.fromInjection ??= injectedFields(target, injected));
    const instance = construct(target, injected);
    const shape = shapeOf(target);
    this.copied ??= Object.keys(instance).filter(
      (field) => fromInjection.get(field) === 'derived' && isPlainData(instance[field]),
    );
    for (const field of this.copied) instance[field] = jsonCopy(instance[field]);
    const assigned = watchAssignments(instance, fromInjection.keys());
    const isState = (field: string) => !holdsInjected || fromInjection.get(field) !== 'itself';
    for (const [field, value] of Object.entries(hydrate(jsonCopy(stored?.fields ?? {}) as Payload, shape)))
      if (isState(field)) Object.assign(instance, { [field]: value });
    for (const field of stored?.unset ?? []) if (isState(field)) Reflect.set(instance, field, undefined);
    if (holdsInjected) assigned.clear();
    const subject = `The state of ${target.name} cannot be stored`;
    const services = [...injected.args, ...Object.values(injected.properties ?? {})];

    function store(): StoredState {
      const fresh = fromInjection.size > 0 ? construct(target, injected) : {};
      const own = Object.entries(instance).filter(
        ([field, value]) =>
          !(Object(value) === value && services.includes(value)) &&
          !(fromInjection.has(field) && !assigned.has(field) && isDeepStrictEqual(value, fresh[field])),
      );
      const { json, copy: read } = toJson(Object.fromEntries(own), shape, subject);
      const copy = hydrate(read as Payload, shape) as Payload;
      for (const [field, value] of own) {
        const lost = lostClass(value, copy[field]);
        if (!lost) continue;
        const remedy = `Declare it with @Type(() => ${lost}), or, if it is a helper, inject it or make it static`;
        throw new StreamBusError(
          'INVALID_EVENT',
          `${subject}: ${quote(field)} holds a ${lost}, which would lose its methods. ${remedy}.`,
        );
      }
      const unset = own.flatMap(([field, value]) => (value === undefined ? [field] : []));
      return { fields: JSON.parse(json) as Payload, ...(unset.length > 0 && { unset }) };
    }
    return { instance, store };
  }
}

const jsonCopy = (value: unknown): unknown => JSON.parse(JSON.stringify(value));

function isPlainData(value: unknown): boolean {
  try {
    return typeof value === 'object' && isDeepStrictEqual(jsonCopy(value), value);
  } catch {
    return false;
  }
}

/** Returns a set to which each of `fields` is added when it is assigned, even with an unchanged value. */
function watchAssignments(instance: Payload, fields: Iterable<string>): Set<string> {
  const assigned = new Set<string>();
  for (const field of fields) {
    let value = instance[field];
    Reflect.defineProperty(instance, field, {
      enumerable: true,
      configurable: true,
      get: () => value,
      set(given) {
        value = given;
        assigned.add(field);
      },
    });
  }
  return assigned;
}

/** The name of a class with methods that the value holds, and its copy does not. */
function lostClass(value: unknown, copy: unknown): string | undefined {
  if (typeof value !== 'object' || value === null) return undefined;
  const prototype = Reflect.getPrototypeOf(value);
  if (prototype && prototype !== Reflect.getPrototypeOf(copy as object)) {
    // Drop the last prototype: it is `Object.prototype`, possibly of another realm.
    const owners = Array.isArray(value) || types.isDate(value) ? [] : [...lineage(prototype)].slice(0, -1);
    if (owners.some((owner) => Reflect.ownKeys(owner).length > 1)) return prototype.constructor.name;
  }
  for (const [name, inner] of Object.entries(value)) {
    const lost = lostClass(inner, (copy as Payload)[name]);
    if (lost) return lost;
  }
  return undefined;
}
