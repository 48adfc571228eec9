import { hash, randomBytes } from 'node:crypto';
import { deserialize, serialize } from 'node:v8';
import { lineage } from '../../marks.js';
import { assertNoHiddenState, isBuiltIn, ownerOf, sourceOf } from './class-source.js';
import { Inexact } from './inexact.js';
import { graphOf, haveSameData } from './state-graph.js';

// V8's serializer keeps Dates, Maps, Sets, BigInts, cycles and shared references, but drops prototypes. So each object is
// listed with a label for its class, the state itself first, and gets its prototype back on reading.
type Listed = [object: object, label: string, frozen: boolean];

const BUILT_IN = new Map<string, object | null>([
  ['', null],
  ...[Object, Array, Date, Map, Set].map(({ name, prototype }) => [name, prototype] as [string, object]),
]);

/**
 * Turns the states of one aggregate into bytes and back. Two classes can share a name and source text, as when one
 * factory made both. So a class is labelled by its position in the initial state, or else randomly; other processes
 * must `learn` a random label.
 */
export class StateCodec {
  private readonly prototypes = new Map(BUILT_IN);
  private readonly labels = new WeakMap<object, string>();

  /** Throws `Inexact`. */
  constructor(newState: object) {
    for (const [place, object] of [...graphOf(newState).keys()].entries()) this.labelOf(object, String(place));
  }

  /** Throws `Inexact`. */
  encode(state: object): Buffer {
    const objects = [...graphOf(state).keys()];
    return serialize(objects.map((object): Listed => [object, this.labelOf(object), Object.isFrozen(object)]));
  }

  /** Undefined if it has a label that this process has yet to learn. */
  decode(bytes: Buffer): object | undefined {
    const listed = deserialize(bytes) as Listed[];
    if (listed.some(([, label]) => !this.prototypes.has(label))) return undefined;
    for (const [object, label, frozen] of listed) {
      Object.setPrototypeOf(object, this.prototypes.get(label)!);
      if (frozen) Object.freeze(object);
    }
    return listed[0]![0];
  }

  /** Whether the bytes encode this state. If so, records which class each label stands for. Throws `Inexact`. */
  learn(bytes: Buffer, state: object): boolean {
    const [listed, graph] = [deserialize(bytes) as Listed[], graphOf(state)];
    for (const [object, , frozen] of listed) if (frozen) Object.freeze(object);
    if (!haveSameData(graphOf(listed[0]![0]), graph)) return false;
    return [...graph.keys()].every((object, place) => {
      const [theirs, ours] = [listed[place]![1], this.labelOf(object)];
      if (this.prototypes.has(theirs)) return this.prototypes.get(theirs) === this.prototypes.get(ours);
      // If the class's source differs from ours, its label stays unknown, so snapshots with it are never used.
      if (theirs.split(' ')[0] === ours.split(' ')[0]) this.setLabel(Reflect.getPrototypeOf(object)!, theirs);
      return true;
    });
  }

  private labelOf(object: object, place?: string): string {
    const prototype = Reflect.getPrototypeOf(object);
    if (!prototype) return '';
    const known = this.labels.get(prototype);
    if (known !== undefined) return known;

    const links = [...lineage(prototype)];
    if (!links.every(ownerOf)) throw new Inexact('it holds an object whose prototype belongs to no class');
    const [name, builtIn] = [ownerOf(prototype)!.name, links.find(isBuiltIn)];
    if (builtIn && !BUILT_IN.has(ownerOf(builtIn)!.name)) throw new Inexact(`it holds a ${name}`);
    if (builtIn === prototype) return this.labels.set(prototype, name).get(prototype)!;
    assertNoHiddenState(object, name);
    const text = hash('sha256', sourceOf(prototype), 'base64url').slice(0, 12);
    return this.setLabel(prototype, `${text} ${place ?? randomBytes(9).toString('base64url')}`);
  }

  private setLabel(prototype: object, label: string): string {
    this.prototypes.set(label, prototype);
    this.labels.set(prototype, label);
    return label;
  }
}
