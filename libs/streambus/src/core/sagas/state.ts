import { types } from 'node:util';
import { quote, StreamBusError } from '../errors.js';
import { toJson } from '../events/json-safety.js';
import { hydrate, type Payload, shapeOf } from '../events/shape.js';
import { type Class, lineage } from '../marks.js';

/** An instance's fields as they are stored. `unset` names those that are undefined, so that no default returns. */
export interface StoredState {
  fields: Payload;
  unset?: string[];
}

/** Makes a saga's instances, and stores their fields as an event's are. What was injected into them is no state. */
export class SagaStates {
  constructor(
    private readonly target: Class,
    private readonly make: () => { instance: object; injected: readonly unknown[] },
  ) {}

  /** A field that the stored state lacks has its default. `store` fails with `INVALID_EVENT` for what would not come back. */
  open(stored?: StoredState): { instance: Payload; store(): StoredState } {
    const { instance, injected } = this.make();
    const shape = shapeOf(this.target);
    if (stored) Object.assign(instance, hydrate(structuredClone(stored.fields), shape));
    for (const field of stored?.unset ?? []) Reflect.set(instance, field, undefined);
    const subject = `The state of ${this.target.name} cannot be stored`;

    function store(): StoredState {
      const own = Object.entries(instance).filter(([, value]) => Object(value) !== value || !injected.includes(value));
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
    return { instance: instance as Payload, store };
  }
}

/** The name of a class with methods that the value holds, and its copy does not. */
function lostClass(value: unknown, copy: unknown): string | undefined {
  if (typeof value !== 'object' || value === null) return undefined;
  const prototype = Reflect.getPrototypeOf(value);
  if (prototype && prototype !== Reflect.getPrototypeOf(copy as object)) {
    // The last is that of all objects, of whichever realm.
    const owners = Array.isArray(value) || types.isDate(value) ? [] : [...lineage(prototype)].slice(0, -1);
    if (owners.some((owner) => Reflect.ownKeys(owner).length > 1)) return prototype.constructor.name;
  }
  for (const [name, inner] of Object.entries(value)) {
    const lost = lostClass(inner, (copy as Payload)[name]);
    if (lost) return lost;
  }
  return undefined;
}
