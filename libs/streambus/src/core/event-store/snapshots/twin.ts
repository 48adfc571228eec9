import { isDeepStrictEqual, types } from 'node:util';
import type { Fold } from '../fold.js';
import { membersOf } from './class-source.js';
import { Inexact } from './inexact.js';
import { graphOf, haveSameData } from './state-graph.js';

/** Getters are compared on this many objects of each class, since each may give a large part of the state. */
const ASKED_PER_CLASS = 20;

/** Applies a load's events to a second state, to test whether the state can be copied without touching the caller's. */
export class Twin {
  private readonly lastOfType = new Map<string | undefined, readonly string[]>();

  constructor(private readonly fold: Fold) {}

  apply(fields: readonly string[]): void {
    this.lastOfType.set(tryToApply(this.fold, fields), fields);
  }

  /** Throws `Inexact` unless `copy` behaves as `state` does. It changes the copy and the twin. */
  assertAlike(state: object, copy: object): void {
    const [original, twin] = [graphOf(state), graphOf(this.fold.state)];
    // The two states share an object only if it came from outside, such as a constant.
    if ([...twin.keys()].some((object) => original.has(object)))
      throw new Inexact('it holds a shared object, such as a constant, and a copy would not be === to the original');
    if (!haveSameData(original, twin)) throw new Inexact('the same events gave two different states');

    const copies = [...graphOf(copy).keys()];
    const asked = new Map<object | null, number>();
    for (const [place, object] of [...twin.keys()].entries()) {
      const prototype = Reflect.getPrototypeOf(object);
      asked.set(prototype, (asked.get(prototype) ?? 0) + 1);
      if (!prototype || asked.get(prototype)! > ASKED_PER_CLASS) continue;
      for (const [name, member] of membersOf(prototype))
        if ('get' in member) assertSameGetter(object, copies[place]!, name);
    }

    // The key's next event does not exist yet, so the last one of each type stands in for it.
    const copyFold = this.fold.withState(copy);
    const events = [...this.lastOfType.values()];
    const endAlike = events.every((fields) => tryToApply(this.fold, fields) === tryToApply(copyFold, fields));
    if (!endAlike || !haveSameData(graphOf(this.fold.state), graphOf(copy)))
      throw new Inexact('an event had another effect on a copy of it');
  }
}

/** The event's type, or undefined if it was refused, as a repeated event may well be. */
function tryToApply(fold: Fold, fields: readonly string[]): string | undefined {
  try {
    return fold.apply(fields);
  } catch {
    return undefined;
  }
}

function assertSameGetter(object: object, copy: object, name: string): void {
  const [first, ofCopy, second] = [object, copy, object, copy].map((one) => {
    try {
      const value: unknown = Reflect.get(one, name);
      // A rejection that nothing handles would end the process.
      return types.isPromise(value) ? void value.catch(() => {}) : { value };
    } catch {
      return 'threw';
    }
  });
  // A getter whose result changes between calls, such as one that reads the clock, proves nothing about the copy.
  if (isDeepStrictEqual(first, second) && !isDeepStrictEqual(first, ofCopy))
    throw new Inexact(`the getter "${name}" gave another result on a copy of it`);
}
