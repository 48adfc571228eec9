import { types } from 'node:util';
import { Inexact } from './inexact.js';

/** Each object of a state with its keys and values, in an order that is the same for equal states. */
export type StateGraph = Map<object, unknown[]>;

/** Throws `Inexact` at anything but plain data. */
export function graphOf(state: object): StateGraph {
  const graph: StateGraph = new Map([[state, []]]);
  for (const object of graph.keys()) {
    const contents = contentsOf(object);
    graph.set(object, contents);
    for (const value of contents) {
      if (typeof value === 'function' || typeof value === 'symbol') throw new Inexact(`it holds a ${typeof value}`);
      if (typeof value === 'object' && value !== null && !graph.has(value)) graph.set(value, []);
    }
  }
  return graph;
}

/** Whether two graphs hold the same values in the same order, with the same references between their objects. */
export function haveSameData(one: StateGraph, other: StateGraph): boolean {
  const others = [...other];
  const counterparts = new Map<unknown, unknown>([...one.keys()].map((object, place) => [object, others[place]?.[0]]));
  const isSame = (ours: unknown[], theirs: unknown[]) =>
    ours.length === theirs.length && ours.every((value, at) => Object.is(counterparts.get(value) ?? value, theirs[at]));
  return one.size === other.size && [...one.values()].every((contents, place) => isSame(contents, others[place]![1]));
}

function contentsOf(object: object): unknown[] {
  if (types.isProxy(object)) throw new Inexact('it holds a Proxy');
  const frozen = Object.isFrozen(object);
  if (!frozen && !Object.isExtensible(object)) throw new Inexact('it holds a sealed object');
  const properties = Reflect.ownKeys(object);
  if (types.isDate(object) || types.isMap(object) || types.isSet(object)) {
    if (properties.length > 0) throw new Inexact('it holds a Date, Map or Set with properties of its own');
    if (types.isDate(object)) return [frozen, Date.prototype.getTime.call(object)];
    return types.isSet(object)
      ? [frozen, ...Set.prototype.values.call(object)]
      : [frozen, ...Map.prototype.keys.call(object), ...Map.prototype.values.call(object)];
  }
  const values = properties.map((property): unknown => {
    const found = Object.getOwnPropertyDescriptor(object, property)!;
    const ordinary = found.enumerable && 'value' in found && (frozen || (found.writable && found.configurable));
    if (ordinary || (property === 'length' && Array.isArray(object))) return found.value;
    throw new Inexact('it holds a getter, or a hidden or read-only property');
  });
  return [frozen, ...properties, ...values];
}
