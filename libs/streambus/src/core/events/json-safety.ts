import { types } from 'node:util';
import { StreamBusError } from '../errors.js';
import { MAX_EVENT_BYTES, MAX_NESTING } from '../limits.js';
import { type Discriminator, isPayload, type Payload, type Shape, subTypeOf } from './shape.js';

/** A value that JSON would change. Its path is filled in while the walk unwinds, so a sound payload builds none. */
interface Fault {
  what: string;
  path: (string | number)[];
}

/**
 * Fails with `INVALID_EVENT` if reading the JSON back would give something else, and with `EVENT_TOO_LARGE` as
 * soon as it is sure to be over the limit. `subject` starts the message.
 */
export function toJson(value: object, shape: Shape | undefined, subject: string, takesDates = false): string {
  const walk = new Walk(subject, takesDates);
  const fault = walk.check(value, shape, 1);
  const { tags } = walk;
  if (!fault)
    return tags
      ? JSON.stringify(value, (_, part: unknown) =>
          tags.has(part) ? { ...(part as object), ...tags.get(part) } : part,
        )
      : JSON.stringify(value);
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

class Walk {
  /** The discriminators that nested instances lack, and that readers need to find their class. */
  tags: Map<unknown, Payload> | undefined;
  private leastBytes = 0;

  constructor(
    private readonly subject: string,
    private readonly takesDates: boolean,
  ) {}

  check(value: unknown, shape: Shape | undefined, depth: number): Fault | undefined {
    this.leastBytes += typeof value === 'string' ? value.length + 2 : 1;
    if (this.leastBytes > MAX_EVENT_BYTES) throw tooLarge(this.subject);
    if (typeof value === 'string' || typeof value === 'boolean' || value === null) return undefined;
    if (typeof value === 'number') return Number.isFinite(value) ? undefined : changed(String(value));
    if (typeof value !== 'object') return changed(typeof value === 'bigint' ? 'a BigInt' : `of type ${typeof value}`);
    if (depth > MAX_NESTING) {
      return { what: `is nested over the limit of ${MAX_NESTING} levels, or holds itself. Flatten it`, path: [] };
    }
    if (Array.isArray(value)) return this.checkItems(value, (item) => this.check(item, undefined, depth + 1));
    if (types.isDate(value)) {
      if (this.takesDates) return Number.isNaN(value.getTime()) ? changed('an invalid Date') : undefined;
      return { what: 'is a Date, which would come back as text. Declare it with @IsDate(), or pass text', path: [] };
    }
    const payload = value as Payload;
    const tag = Object.prototype.toString.call(value);
    if (tag !== '[object Object]') return changed(Buffer.isBuffer(value) ? 'a Buffer' : `a ${tag.slice(8, -1)}`);
    if (typeof payload.toJSON === 'function') return changed('an object with a toJSON method');
    for (const property of Object.keys(payload)) {
      if (payload[property] === undefined) continue;
      this.leastBytes += property.length;
      const fault = this.checkProperty(payload, property, shape, depth + 1);
      if (fault) return below(fault, property);
    }
    return undefined;
  }

  private checkProperty(parent: Payload, property: string, shape: Shape | undefined, depth: number): Fault | undefined {
    const value = parent[property];
    if (typeof value !== 'object' || !shape) return this.check(value, undefined, depth);
    const holdsDates = shape.dates.has(property);
    const shapeFor = shape.nested.get(property);
    const discriminator = shape.discriminators.get(property);
    const checkDeclared = (item: unknown, level: number): Fault | undefined => {
      if (Array.isArray(item) && level <= MAX_NESTING)
        return this.checkItems(item, (inner) => checkDeclared(inner, level + 1));
      if (holdsDates && types.isDate(item))
        return Number.isNaN(item.getTime()) ? changed('an invalid Date') : undefined;
      if (discriminator && isPayload(item)) this.tag(item, discriminator);
      return this.check(
        item,
        item && typeof item === 'object' ? shapeFor?.(item as Payload, parent) : undefined,
        level,
      );
    };
    return checkDeclared(value, depth);
  }

  private tag(item: Payload, discriminator: Discriminator): void {
    const subType = item[discriminator.property] === undefined && subTypeOf(item, discriminator);
    if (subType) (this.tags ??= new Map()).set(item, { [discriminator.property]: subType.name });
  }

  private checkItems(items: unknown[], checkItem: (item: unknown) => Fault | undefined): Fault | undefined {
    this.leastBytes += items.length;
    if (this.leastBytes > MAX_EVENT_BYTES) throw tooLarge(this.subject);
    for (let index = 0; index < items.length; index++) {
      const fault = checkItem(items[index]);
      if (fault) return below(fault, index);
    }
    return undefined;
  }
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
