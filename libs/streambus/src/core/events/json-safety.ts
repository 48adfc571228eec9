import { types } from 'node:util';
import { StreamBusError } from '../errors.js';
import { MAX_EVENT_BYTES, MAX_NESTING } from '../limits.js';
import { undeclaredFault } from './class-faults.js';
import { layoutOf, quoted } from './json-text.js';
import { type Payload, type Shape, subTypeOf } from './shape.js';

const PLAIN_PROPERTY = { enumerable: true, writable: true, configurable: true };

/** A payload in the three forms that publishing needs. One walk builds all three, twice as fast as separate calls. */
export interface Written {
  json: string;
  /** The same with each object's properties sorted, as `safe-stable-stringify` gives it. */
  sorted: string;
  /** What parsing the JSON would give. */
  copy: unknown;
}

/** A value that JSON would change. Its path is filled in while the walk unwinds, so a valid payload builds none. */
interface Fault {
  what: string;
  path: (string | number)[];
}

/** What a class declares of a property's value, or of its items. */
interface Declared {
  shape: Shape;
  parent: Payload;
  property: string;
}

/**
 * Fails with `INVALID_EVENT` if parsing the JSON would give a different value, and with `EVENT_TOO_LARGE` as soon as
 * the size is sure to be over the limit. `subject` starts the message. With a `shape`, it also refuses a nested
 * instance whose decorators would be ignored, such as `@Personal` in a class that the shape does not declare.
 */
export function toJson(value: object, shape: Shape | undefined, subject: string, takesDates = false): Written {
  const walk = new Walk(subject, takesDates, shape !== undefined);
  const fault = walk.write(value, 1, undefined, shape);
  if (!fault) return walk;
  const steps = fault.path.toReversed().map((step) => (typeof step === 'number' ? `[${step}]` : `.${step}`));
  const path = steps.join('').replace(/^\./, '').slice(0, 200);
  throw new StreamBusError('INVALID_EVENT', `${subject}: ${path ? JSON.stringify(path) : 'it'} ${fault.what}.`, {
    path,
  });
}

export function tooLarge(subject: string): StreamBusError {
  return new StreamBusError(
    'EVENT_TOO_LARGE',
    `${subject} is over the limit of 1 MiB. Store large content elsewhere and put a reference to it in the event.`,
  );
}

/** After a successful `write`, `json`, `sorted` and `copy` hold the three forms of the value just written. */
class Walk implements Written {
  json = '';
  sorted = '';
  copy: unknown = undefined;
  private leastBytes = 0;

  constructor(
    private readonly subject: string,
    private readonly takesDates: boolean,
    /** Off within a personal value, which is encrypted whole. */
    private checksClasses: boolean,
  ) {}

  write(value: unknown, depth: number, declared?: Declared, shape?: Shape): Fault | undefined {
    this.count(typeof value === 'string' ? value.length + 2 : 1);
    if (typeof value === 'string') return this.hold(quoted(value), value);
    if (typeof value === 'boolean' || value === null) return this.hold(String(value), value);
    // Adding 0 turns -0 into 0, as JSON does.
    if (typeof value === 'number')
      return Number.isFinite(value) ? this.hold(`${value}`, value + 0) : changed(String(value));
    if (typeof value !== 'object') return changed(typeof value === 'bigint' ? 'a BigInt' : `of type ${typeof value}`);
    const isDeclaredDate = declared?.shape.dates.has(declared.property) && types.isDate(value);
    if (depth > MAX_NESTING && !isDeclaredDate) {
      return { what: `is nested over the limit of ${MAX_NESTING} levels, or holds itself. Flatten it`, path: [] };
    }
    if (Array.isArray(value)) return this.writeItems(value, depth + 1, declared);
    const tag = Object.prototype.toString.call(value);
    if (tag !== '[object Object]' && types.isDate(value))
      return this.writeDate(value, isDeclaredDate || this.takesDates);
    if (tag !== '[object Object]') return changed(Buffer.isBuffer(value) ? 'a Buffer' : `a ${tag.slice(8, -1)}`);
    const payload = value as Payload;
    if (typeof payload.toJSON === 'function') return changed('an object with a toJSON method');
    const own = declared ? declared.shape.nested.get(declared.property)?.(payload, declared.parent) : shape;
    const what = this.checksClasses && undeclaredFault(Reflect.getPrototypeOf(payload), own);
    if (what) return { what, path: [] };
    return this.writeProperties(declared ? tagged(payload, declared) : payload, depth + 1, own);
  }

  private writeDeclared(value: unknown, depth: number, declared: Declared): Fault | undefined {
    const { checksClasses } = this;
    this.checksClasses &&= !declared.shape.personal.has(declared.property);
    const fault = this.write(value, depth, declared);
    this.checksClasses = checksClasses;
    return fault;
  }

  private writeDate(date: Date, allowed: boolean): Fault | undefined {
    if (!allowed)
      return { what: 'is a Date, which would come back as text. Declare it with @IsDate(), or pass text', path: [] };
    return Number.isNaN(date.getTime()) ? changed('an invalid Date') : this.write(date.toJSON(), 0);
  }

  private writeItems(items: unknown[], depth: number, declared: Declared | undefined): Fault | undefined {
    this.count(items.length);
    const copy: unknown[] = [];
    let [json, sorted] = ['', ''];
    for (let index = 0; index < items.length; index++) {
      const fault = this.write(items[index], depth, declared);
      if (fault) return below(fault, index);
      json += index === 0 ? this.json : `,${this.json}`;
      sorted += index === 0 ? this.sorted : `,${this.sorted}`;
      copy.push(this.copy);
    }
    return this.hold(`[${json}]`, copy, `[${sorted}]`);
  }

  private writeProperties(parent: Payload, depth: number, shape: Shape | undefined): Fault | undefined {
    const names = Object.keys(parent);
    this.count(names.length);
    const { heads, order } = layoutOf(names, shape);
    const copy: Payload = {};
    const members: (string | undefined)[] = [];
    let [json, sorted] = ['', ''];
    for (let place = 0; place < names.length; place++) {
      const property = names[place]!;
      const value = parent[property];
      members.push(undefined);
      if (value === undefined) continue;
      this.leastBytes += property.length;
      const fault =
        shape && typeof value === 'object'
          ? this.writeDeclared(value, depth, { shape, parent, property })
          : this.write(value, depth);
      if (fault) return below(fault, property);
      const member = heads[place] + this.json;
      json += json === '' ? member : `,${member}`;
      members[place] = typeof value === 'object' ? heads[place] + this.sorted : member;
      if (property === '__proto__') Object.defineProperty(copy, property, { ...PLAIN_PROPERTY, value: this.copy });
      else copy[property] = this.copy;
    }
    for (const place of order) {
      const member = members[place];
      if (member !== undefined) sorted += sorted === '' ? member : `,${member}`;
    }
    return this.hold(`{${json}}`, copy, `{${sorted}}`);
  }

  private hold(json: string, copy: unknown, sorted = json): undefined {
    this.json = json;
    this.sorted = sorted;
    this.copy = copy;
  }

  private count(bytes: number): void {
    if ((this.leastBytes += bytes) > MAX_EVENT_BYTES) throw tooLarge(this.subject);
  }
}

/** Adds the discriminator property to a nested instance that lacks it. Readers need it to find the class. */
function tagged(item: Payload, { shape, property }: Declared): Payload {
  const discriminator = shape.discriminators.get(property);
  const subType = discriminator && item[discriminator.property] === undefined && subTypeOf(item, discriminator);
  return subType ? { ...item, [discriminator.property]: subType.name } : item;
}

function changed(found: string): Fault {
  return {
    what: `is ${found}, which JSON would change. Use text, finite numbers, booleans, arrays and objects`,
    path: [],
  };
}

function below(fault: Fault, step: string | number): Fault {
  fault.path.push(step);
  return fault;
}
