import { types } from 'node:util';
import { deserialize, serialize } from 'node:v8';
import { lineage } from '../marks.js';
import type { AggregateClass } from './aggregate.js';
import { type CodeGraph, hasHiddenState, Inexact, ownerOf } from './code/code-graph.js';

// V8's serializer keeps Dates, Maps, Sets, BigInts, cycles and shared references, but drops prototypes. So each object is
// listed beside the state with the name of its class, and gets its prototype back on reading.
type Listed = [object: object, className: string, frozen: boolean];

const BUILT_IN = new Map<string, object | null>([
  ['', null],
  ...[Object, Array, Date, Map, Set].map(({ name, prototype }) => [name, prototype] as [string, object]),
]);

/** Stores and restores the states of one aggregate, or refuses to. */
export class StateCodec {
  /** A nested class is known once this process has seen it in a state. */
  private readonly prototypes = new Map(BUILT_IN);
  private readonly names = new WeakMap<object, string>();
  private readonly seen = new WeakSet<object>();

  constructor(
    private readonly target: AggregateClass,
    private readonly code: CodeGraph,
  ) {}

  /** Throws `Inexact`. Each state may be given only once. */
  encode(state: object): string {
    // Listing a new state first shows up the constants that every state begins with.
    this.list(new this.target());
    return serialize([state, this.list(state)]).toString('base64');
  }

  /** Undefined if it holds a class that this process has not met. Throws if the text is not from `encode`. */
  decode(text: string): object | undefined {
    const [state, listed] = deserialize(Buffer.from(text, 'base64')) as [object, Listed[]];
    if (listed.some(([, name]) => !this.prototypes.has(name))) this.list(new this.target());
    for (const [object, name, frozen] of listed) {
      const prototype = this.prototypes.get(name);
      if (prototype === undefined) return undefined;
      Object.setPrototypeOf(object, prototype);
      if (frozen) Object.freeze(object);
    }
    return state;
  }

  private list(state: object): Listed[] {
    const listed: Listed[] = [];
    const objects = new Set([state]);
    for (const object of objects) {
      if (types.isProxy(object)) throw new Inexact('it holds a Proxy');
      listed.push([object, this.classNameOf(object), Object.isFrozen(object)]);
      if (this.seen.has(object) || this.code.placeOf(object) !== undefined) {
        throw new Inexact('it holds a shared object, such as a constant, and a copy would not be === to that');
      }
      this.seen.add(object);
      for (const value of contentsOf(object)) {
        if (typeof value === 'function' || typeof value === 'symbol') throw new Inexact(`it holds a ${typeof value}`);
        if (typeof value === 'object' && value !== null) objects.add(value);
      }
    }
    return listed;
  }

  private classNameOf(object: object): string {
    const prototype = Reflect.getPrototypeOf(object);
    if (!prototype) return '';
    let name = this.names.get(prototype);
    if (name === undefined) this.names.set(prototype, (name = this.learn(prototype)));
    return name;
  }

  private learn(prototype: object): string {
    const owners = [...lineage(prototype)].map(ownerOf);
    if (owners.includes(undefined)) throw new Inexact('it holds an object whose prototype belongs to no class');
    const owner = owners[0]!;
    const builtIn = owners.find((one) => String(one).endsWith('{ [native code] }'));
    if (builtIn && !BUILT_IN.has(builtIn.name)) throw new Inexact(`it holds a ${builtIn.name}`);
    if (builtIn === owner) return owner.name;
    if (hasHiddenState(prototype)) throw new Inexact(`${owner.name} has #private fields`);
    // Names and source texts need not differ, least of all once minified.
    const place = this.code.placeOf(owner);
    if (place === undefined) throw new Inexact(`it holds a ${owner.name}, a class that its code does not name`);
    this.prototypes.set(`#${place}`, prototype);
    return `#${place}`;
  }
}

function contentsOf(object: object): unknown[] {
  const frozen = Object.isFrozen(object);
  if (!frozen && !Object.isExtensible(object)) throw new Inexact('it holds a sealed object');
  const properties = Reflect.ownKeys(object).filter((property) => property !== 'length' || !Array.isArray(object));
  if (types.isDate(object) || types.isMap(object) || types.isSet(object)) {
    if (properties.length > 0) throw new Inexact('it holds a Date, Map or Set with properties of its own');
    return types.isDate(object) ? [] : [...object.keys(), ...object.values()];
  }
  return properties.map((property): unknown => {
    const found = Object.getOwnPropertyDescriptor(object, property)!;
    const ordinary = found.enumerable && 'value' in found && (frozen || (found.writable && found.configurable));
    if (ordinary && typeof property === 'string') return found.value;
    throw new Inexact('it holds a getter, or a hidden, read-only or symbol-named property');
  });
}
