/** A class, as decorators and discovery see it. */
export type Class<Instance extends object = object> = abstract new (...args: never[]) => Instance;

/** The decorated classes that no application has looked for yet. Weak references let them be garbage-collected. */
class Unseen {
  private classes: WeakRef<Class>[] = [];

  add(target: Class): void {
    if (this.classes.at(-1)?.deref() !== target) this.classes.push(new WeakRef(target));
  }

  take(): Class[] {
    return this.classes.splice(0).flatMap((reference) => reference.deref() ?? []);
  }
}

/** What a class decorator has recorded. A subclass inherits it, unless it has its own. */
export class ClassMark<Value> {
  readonly unseen = new Unseen();
  private readonly values = new WeakMap<object, Value>();

  set(target: object, value: Value): void {
    this.unseen.add(target as Class);
    this.values.set(target, value);
  }

  of(target: object): Value | undefined {
    for (const ancestor of lineage(target)) if (this.values.has(ancestor)) return this.values.get(ancestor);
    return undefined;
  }
}

/** What a method decorator has recorded. It is kept by name, so it survives other decorators that wrap the method. */
export class MethodMark<Value> {
  readonly unseen = new Unseen();
  private readonly values = new WeakMap<object, Map<string | symbol, Value[]>>();

  add(prototype: object, method: string | symbol, value: Value): void {
    this.unseen.add(prototype.constructor as Class);
    const methods = this.values.get(prototype) ?? new Map<string | symbol, Value[]>();
    this.values.set(prototype, methods.set(method, [value, ...(methods.get(method) ?? [])]));
  }

  /** Base classes' methods come first. An override keeps its base's marks, unless it has its own. */
  of(target: Class): { method: string | symbol; value: Value }[] {
    const prototypes = [...lineage(target.prototype as object)].toReversed();
    const methods = new Map(prototypes.flatMap((prototype) => [...(this.values.get(prototype) ?? [])]));
    return [...methods].flatMap(([method, values]) => values.map((value) => ({ method, value })));
  }
}

export function* lineage(start: object): Generator<object> {
  for (let link: object | null = start; link; link = Reflect.getPrototypeOf(link)) yield link;
}
