import { lineage } from '../../marks.js';
import { Inexact } from './inexact.js';

/** `this.#x`, and what TypeScript, SWC, Babel and esbuild make of it for older targets, unless it is minified. */
const PRIVATE_FIELD = /\.#[\p{ID_Start}_$]|\.set\(this,|class_?private_?field|__privateAdd/iu;
/** `this` as an argument or an assigned value, but not in `const { pence } = this`. */
const PASSED_THIS = /(?:[(,:[]|(?<!}\s*)=)\s*this(?!\s*(?:\??\.|\[))\s*(?:[,;)}\]]|$)/m;
/** As in `Object.assign(this, event)`, and in a decorator's `method.apply(this, args)`. */
const HARMLESS_CALL = /(?:\bObject\.\w+|\bJSON\.stringify|\.apply)\(\s*this\b/g;
/** What compilers make of a public field: `define(this, "pence", 0)`. */
const FIELD_DEFINITION = /\(\s*this,\s*["'`]([^"'`]+)["'`]/g;

/** The class whose prototype this is. */
export function ownerOf(prototype: object): { name: string; toString(): string } | undefined {
  const owner: unknown = Object.getOwnPropertyDescriptor(prototype, 'constructor')?.value;
  return typeof owner === 'function' && owner.prototype === prototype ? owner : undefined;
}

export function isBuiltIn(prototype: object): boolean {
  const owner = ownerOf(prototype);
  return owner !== undefined && Function.prototype.toString.call(owner).endsWith('{ [native code] }');
}

/** The members that a class and its base classes declare, with their constructors. */
export function membersOf(prototype: object): [name: string, member: PropertyDescriptor][] {
  return [...lineage(prototype)]
    .filter((link) => !isBuiltIn(link))
    .flatMap((link) => Object.entries(Object.getOwnPropertyDescriptors(link)));
}

/** The text of a class and its base classes, and of the methods that mixins and decorators have put on them. */
export function sourceOf(prototype: object): string {
  return membersOf(prototype)
    .flatMap(([, member]): unknown[] => Object.values(member))
    .flatMap((value) => (typeof value === 'function' ? Function.prototype.toString.call(value) : []))
    .join('\n');
}

/** Whether the text of a class or of a base class shows #private fields. */
export function hasPrivateFields(prototype: object): boolean {
  return [...lineage(prototype)].some((link) => PRIVATE_FIELD.test(ownerOf(link)?.toString() ?? ''));
}

/**
 * Throws `Inexact` if the object's class may keep state that a copy would lose. A minifier turns a #private field into
 * a WeakMap behind renamed helpers, so the only sign left is that the class passes `this` to a function.
 */
export function assertNoHiddenState(object: object, className: string): void {
  const prototype = Reflect.getPrototypeOf(object)!;
  if (hasPrivateFields(prototype)) throw new Inexact(`${className} has #private fields`);
  const source = sourceOf(prototype)
    .replaceAll(HARMLESS_CALL, '')
    .replaceAll(FIELD_DEFINITION, (call, field: string) => (Object.hasOwn(object, field) ? '' : call));
  if (PASSED_THIS.test(source))
    throw new Inexact(`${className} passes "this" to other code, as a class with compiled #private fields does`);
}
