import 'reflect-metadata';
import type { TypeMetadata } from 'class-transformer';
import { defaultMetadataStorage } from 'class-transformer/cjs/storage.js';
import { getMetadataStorage, ValidationTypes } from 'class-validator';
import { configError } from '../errors.js';
import { type Class, lineage } from '../marks.js';
import { personalProperties } from './personal.js';

export type Payload = Record<string, unknown>;

/** What a class declares about its properties that JSON cannot carry. */
export interface Shape {
  readonly prototype: object;
  readonly dates: ReadonlySet<string>;
  readonly personal: ReadonlySet<string>;
  /** By property: the shape of a nested value. */
  readonly nested: ReadonlyMap<string, (value: Payload, parent: Payload) => Shape | undefined>;
  /** By property, where a `@Type` has a discriminator: its name, and its value for each subclass. */
  readonly discriminators: ReadonlyMap<string, Discriminator>;
  /** Properties that must be converted when they arrive as text. */
  readonly scalars: ReadonlyMap<string, 'number' | 'boolean'>;
}

export type Discriminator = NonNullable<TypeMetadata['options']['discriminator']>;

const BUILT_IN = new Set<unknown>([String, Number, Boolean, Date, Object, Array]);
const ISO_TIME = /^((?:\d{4}|[+-]\d{6})-\d\d-(\d\d))(T\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:\d\d))?$/;
const shapes = new WeakMap<Class, Shape>();

export function shapeOf(target: Class): Shape {
  let shape = shapes.get(target);
  if (!shape) shapes.set(target, (shape = readShape(target)));
  return shape;
}

/** Turns parsed JSON into an instance, in place: no constructor runs, and every property stays. */
export function hydrate(payload: Payload, shape: Shape): object {
  for (const property of shape.dates) {
    if (Object.hasOwn(payload, property)) payload[property] = toDates(payload[property]);
  }
  for (const [property, shapeFor] of shape.nested) hydrateNested(payload[property], payload, shapeFor);
  return Object.setPrototypeOf(payload, shape.prototype) as object;
}

export function isPayload(value: unknown): value is Payload {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

function hydrateNested(
  value: unknown,
  parent: Payload,
  shapeFor: (value: Payload, parent: Payload) => Shape | undefined,
): void {
  if (Array.isArray(value)) {
    for (const item of value) hydrateNested(item, parent, shapeFor);
  } else if (isPayload(value)) {
    const shape = shapeFor(value, parent);
    if (shape) hydrate(value, shape);
  }
}

// Text that is not an ISO time with a zone stays text and fails @IsDate; `new Date` would guess instead.
export function toDates(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(toDates);
  const match = typeof value === 'string' && ISO_TIME.exec(value);
  return match && isRealDay(match[1]!, Number(match[2])) ? new Date(match[0]) : value;
}

// `new Date` silently turns 30 February into a day in March.
function isRealDay(date: string, day: number): boolean {
  return day <= 28 || new Date(date).getUTCDate() === day;
}

function readShape(target: Class): Shape {
  const prototype = target.prototype as object;
  const dates = new Set<string>();
  const nested = new Map<string, (value: Payload, parent: Payload) => Shape | undefined>();
  const scalars = new Map<string, 'number' | 'boolean'>();
  const discriminators = new Map<string, Discriminator>();
  const note = (property: string, type: unknown) => {
    if (type === Date) dates.add(property);
    if (type === Number) scalars.set(property, 'number');
    if (type === Boolean) scalars.set(property, 'boolean');
  };

  for (const declared of declaredTypes(target)) {
    if (declared.options.discriminator) discriminators.set(declared.propertyName, declared.options.discriminator);
    const type =
      declared.typeFunction?.({ newObject: {}, object: {}, property: declared.propertyName }) ?? declared.reflectedType;
    if (BUILT_IN.has(type) && !declared.options.discriminator) note(declared.propertyName, type);
    else nested.set(declared.propertyName, (value, parent) => nestedShape(declared, value, parent));
  }
  const rules = getMetadataStorage().getTargetValidationMetadatas(target, '', false, false);
  const texts = new Set(rules.filter(({ name }) => TEXT_RULES.has(name)).map(({ propertyName }) => propertyName));
  for (const rule of rules) {
    const property = rule.propertyName;
    // As in `@IsDateString() at: Date`, a rule that only text can pass outranks the declared type.
    const declared: unknown = texts.has(property) ? String : Reflect.getMetadata('design:type', prototype, property);
    note(property, RULE_TYPES.get(rule.name) ?? declared);
    if (rule.type === ValidationTypes.NESTED_VALIDATION && !nested.has(property)) {
      throw configError(
        'bad-wiring',
        `${target.name}.${property} has @ValidateNested() but no class to validate against. Add @Type(() => TheClass).`,
      );
    }
  }
  return { prototype, dates, personal: personalProperties(target), nested, discriminators, scalars };
}

const TEXT_RULES = new Set<string | undefined>([
  'isString',
  'isDateString',
  'isIso8601',
  'isRFC3339',
  'isNumberString',
  'isBooleanString',
  'matches',
]);

const RULE_TYPES = new Map<string | undefined, unknown>([
  ['isDate', Date],
  ['isInt', Number],
  ['isNumber', Number],
  ['isBoolean', Boolean],
]);

export function declaredTypes(target: Class): TypeMetadata[] {
  const properties = new Set<string>();
  for (let owner: unknown = target; owner; owner = Object.getPrototypeOf(owner)) {
    for (const property of defaultMetadataStorage._typeMetadatas.get(owner)?.keys() ?? []) properties.add(property);
  }
  return [...properties].map((property) => defaultMetadataStorage.findTypeMetadata(target, property)!);
}

/** Finds the subtype by the discriminator property, or else by class: class-transformer removes that property. */
export function subTypeOf(value: Payload, { property, subTypes }: Discriminator) {
  if (value[property] !== undefined) return subTypes.find(({ name }) => name === value[property]);
  for (const prototype of lineage(value)) {
    const found = subTypes.find((subType) => subType.value.prototype === prototype);
    if (found) return found;
  }
  return undefined;
}

function nestedShape(declared: TypeMetadata, value: Payload, parent: Payload): Shape | undefined {
  const { discriminator } = declared.options;
  const type: unknown =
    (discriminator && subTypeOf(value, discriminator)?.value) ??
    declared.typeFunction?.({ newObject: parent, object: parent, property: declared.propertyName }) ??
    declared.reflectedType;
  return typeof type === 'function' && !BUILT_IN.has(type) ? shapeOf(type as Class) : undefined;
}
