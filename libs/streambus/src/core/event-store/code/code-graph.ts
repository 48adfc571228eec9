import { createHash, hash } from 'node:crypto';
import { types } from 'node:util';
import { getMetadataStorage } from 'class-validator';
import { declaredTypes } from '../../events/shape.js';
import { describeFailure } from '../../reporting/failure.js';
import { type Class, lineage } from '../../marks.js';
import { Closures } from './closures.js';
import { freeNamesOf } from './free-names.js';

const MAX_FUNCTIONS = { throughDependencies: 200, ownCode: 2_000 };
const MAX_VALUES = 200_000;

// `this.#x`, and what TypeScript, SWC, Babel and esbuild make of it for older targets.
const HIDDEN_STATE = /\.#[\p{ID_Start}_$]|\.set\(this,|class_?private_?field|__privateAdd/iu;

/** Why a state cannot be stored so that it comes back exactly. */
export class Inexact extends Error {}

/**
 * All that some code leads to: its source, the functions, classes and constants that it names, theirs in turn, and what
 * their decorators declare. Equal fingerprints mean the same graph, whatever a minifier has made of names and texts.
 */
export class CodeGraph {
  readonly fingerprint: string;
  /** In the order in which they were met, which is the same in every process with this fingerprint. */
  private readonly places = new Map<object, number>();
  private functions = 0;

  /** Throws `Inexact` if the code cannot be followed. */
  static of(root: unknown[]): CodeGraph {
    try {
      return new CodeGraph(root, 'throughDependencies');
    } catch {
      // Most code leads to few of its dependencies' functions, which are quicker to follow than to tell apart.
      return new CodeGraph(root, 'ownCode');
    }
  }

  private constructor(
    root: unknown[],
    private readonly reach: keyof typeof MAX_FUNCTIONS,
  ) {
    const digest = createHash('sha256');
    let closures: Closures | undefined;
    try {
      closures = new Closures({ tellDependencies: reach === 'ownCode' });
      this.nameOf(root);
      for (const object of this.places.keys()) {
        for (const part of this.partsOf(object, closures)) digest.update(`${this.nameOf(part)} `);
        digest.update('\n');
      }
    } catch (error) {
      throw error instanceof Inexact
        ? error
        : new Inexact(`its code cannot be followed: ${describeFailure(error).message}`);
    } finally {
      closures?.close();
    }
    this.fingerprint = digest.digest('base64url');
  }

  /** Undefined for an object that the code does not lead to. */
  placeOf(object: object): number | undefined {
    return this.places.get(object);
  }

  private nameOf(value: unknown): string {
    if (!isObject(value))
      return `${typeof value} ${JSON.stringify(Object.is(value, -0) ? '-0' : String(value as string))}`;
    if (!this.places.has(value)) this.places.set(value, this.places.size);
    if (this.places.size > MAX_VALUES) throw new Inexact(`its code leads to over ${MAX_VALUES} objects`);
    return `#${this.places.get(value)}`;
  }

  private *partsOf(object: object, closures: Closures): Generator {
    if (types.isProxy(object)) throw new Inexact('its code uses a Proxy');
    if (typeof object === 'function') return yield* this.partsOfFunction(object as Class, closures);
    const owner = ownerOf(object);
    // The class stands for its prototype, so that a package's is not followed.
    if (owner) return yield* ['prototype of', owner];
    if (hasHiddenState(object))
      throw new Inexact(`its code uses a ${object.constructor.name}, which has #private fields`);
    if (types.isDate(object)) yield object.getTime();
    else if (types.isRegExp(object)) return yield String(object);
    else if (types.isMap(object) || types.isSet(object)) for (const entry of object.entries()) yield* entry;
    else if (ArrayBuffer.isView(object))
      return yield hash('sha256', new Uint8Array(object.buffer, object.byteOffset, object.byteLength));
    yield* propertiesOf(object);
  }

  private *partsOfFunction(target: Class, closures: Closures): Generator {
    const most = MAX_FUNCTIONS[this.reach];
    if (++this.functions > most) throw new Inexact(`its code leads to over ${most} functions`);
    const source = Function.prototype.toString.call(target);
    const native = source.endsWith('{ [native code] }');
    yield* [source, Object.getOwnPropertyDescriptor(target, 'name')?.value];
    if (native && !target.name.startsWith('bound ')) return;
    const { scopes, dependency, bound } = closures.of(target);
    if (native) return yield* bound;
    if (dependency?.startsWith('node:')) return;
    const used = freeNamesOf(source).flatMap(({ name, members }) => {
      const scope = scopes.find((one) => name in one);
      return scope ? valuesUsed(scope[name], members) : [];
    });
    // A package's own data changes as it runs. But it may wrap a function of the application's.
    if (dependency)
      return yield* [
        dependency,
        ...used.filter((value) => typeof value === 'function' && !closures.of(value).dependency),
      ];
    yield* [...used, ...propertiesOf(target)];
    const prototype: unknown = target.prototype;
    if (isObject(prototype)) yield* [...propertiesOf(prototype), ...declarationsOf(target)];
  }
}

/** Whether the object's class, or a base of it, keeps fields where no other code can read them. */
export function hasHiddenState(object: object): boolean {
  return [...lineage(object)].some((prototype) => HIDDEN_STATE.test(String(ownerOf(prototype) ?? '')));
}

/** The class whose prototype this is. */
export function ownerOf(prototype: object): Class | undefined {
  const owner: unknown = Object.getOwnPropertyDescriptor(prototype, 'constructor')?.value;
  return typeof owner === 'function' && owner.prototype === prototype ? (owner as Class) : undefined;
}

/** Of a module's exports or another plain object, only the members that are named, unless one may reach the others as `this`. */
function valuesUsed(value: unknown, members: string[] | undefined): unknown[] {
  const plain = isObject(value) && typeof value !== 'function' && [...lineage(value)].length <= 2;
  if (!plain || !members) return [value];
  const values = members.map((member): unknown => Reflect.get(value, member));
  const isMethod = (one: unknown) =>
    typeof one === 'function' && /^(?!class\b).*(\bthis\b|\[native code])/s.test(String(one));
  return values.some(isMethod) ? [value, ...values] : values;
}

function* propertiesOf(object: object): Generator {
  yield Reflect.getPrototypeOf(object);
  for (const key of Reflect.ownKeys(object)) {
    // Sloppy functions have these, and they tell of the current call.
    if (typeof object === 'function' && (key === 'caller' || key === 'arguments')) continue;
    const found = Reflect.getOwnPropertyDescriptor(object, key)!;
    yield* 'value' in found ? [key, found.value] : [key, ...Object.values(found)];
  }
}

/** What decorators say of a class: they decide how an event is read, and whether it can be. */
function* declarationsOf(target: Class): Generator {
  for (const { propertyName, typeFunction, reflectedType, options } of declaredTypes(target)) {
    yield* [propertyName, typeFunction, reflectedType, options];
  }
  const storage = getMetadataStorage();
  for (const rule of storage.getTargetValidationMetadatas(target, '', false, false)) {
    const { propertyName, type, name, each, constraints, constraintCls, validateIf } = rule;
    yield* [propertyName, type, name, each, constraints, constraintCls, validateIf];
    yield Reflect.getMetadata('design:type', target.prototype as object, propertyName);
  }
}

function isObject(value: unknown): value is object {
  return (typeof value === 'object' && value !== null) || typeof value === 'function';
}
