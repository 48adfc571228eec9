import type { StandardSchemaV1 } from '@standard-schema/spec';
import { z } from 'zod';
import { configError, StreamBusError } from '../errors.js';
import { callback, parseOptions, topicName } from '../options.js';
import { assertStorable } from './class-faults.js';
import {
  declarationOf,
  declareEvent,
  type EventClass,
  isEventClass,
  loadedEventClasses,
  unload,
} from './declarations.js';
import { holdsPersonal } from './personal-fields.js';
import { type Shape, shapeOf } from './shape.js';

/** For values that only the user's own code can type, so that a callback compiles with or without an annotation. */
// oxlint-disable-next-line typescript/no-explicit-any
export type UserValue = any;

/** Derives a key or business ID. A number counts as its decimal text; undefined or null means none. */
export type IdentifierOf<Event> = (event: Event) => string | number | undefined | null;

/** The options of `@EventType`. */
export interface EventTypeOptions<
  Event = UserValue,
  Key extends string = string,
  Id extends string = string,
  Output = unknown,
> {
  /** The topic that stores these events. It exists once an event names it. */
  topic: string;
  /** A property name or a function. Events with the same key keep their order. Default: none, so no order is kept. */
  key?: Key | IdentifierOf<Event>;
  /** Identifies one occurrence, so that a repeat has no second effect: a property name or a function. Default: none. */
  businessId?: Id | IdentifierOf<Event>;
  /** A repeated business ID with another payload fails with `DUPLICATE_CONFLICT` (the default), or is ignored. */
  onChanged?: 'fail' | 'ignore';
  /** The version of the payload's schema. Default 1. */
  schema?: number;
  /** Converts old payloads, by schema version: `upcast[1]` turns a stored version 1 payload into version 2. */
  upcast?: Record<number, (old: UserValue) => unknown>;
  /** The type's earlier names, oldest first. Events stored under any of them are read and deduplicated as this type. */
  formerly?: readonly string[];
  /** The type name to store on new events. Default: the oldest, so that code from before a rename can read them. */
  storeAs?: string;
  /** Identifies the person whose data the `@Personal` fields hold: a property name or a function. */
  subject?: string | IdentifierOf<Event>;
  /** A Standard Schema, such as zod's or valibot's. Its output is stored, and the class must have that type. */
  validate?: StandardSchemaV1<unknown, Output>;
}

export interface EventDefinition {
  readonly eventClass: EventClass;
  readonly type: string;
  /** All the type's names. The first is the oldest, under which ledgers record it. */
  readonly names: readonly string[];
  readonly storeAs: string;
  readonly topic: string;
  readonly schema: number;
  readonly upcast: Readonly<Record<string, (old: unknown) => unknown>>;
  readonly ignoreChanges: boolean;
  readonly keyOf: IdentifierSource | undefined;
  readonly businessIdOf: IdentifierSource | undefined;
  /** Present if it has `@Personal` fields. */
  readonly subjectOf?: IdentifierSource;
  readonly validate?: StandardSchemaV1;
  readonly shape: Shape;
}

/** A function that derives an identifier. `property` is set if the option was a property name. */
export type IdentifierSource = IdentifierOf<object> & { property?: string };

/** A property name or a function, parsed to a function. */
export const identifierSource = z
  .union([z.string().min(1), callback<IdentifierOf<object>>()], { error: 'expected a property name or a function' })
  .transform((source): IdentifierSource =>
    typeof source === 'string'
      ? Object.assign((event: object) => Reflect.get(event, source) as string, { property: source })
      : source,
  );

/** A type name has no spaces, so `<type> <business ID>` is unambiguous. */
export const TYPE_PATTERN = /^[^\s\p{C}]{1,200}$/u;

const typeName = z.string().regex(TYPE_PATTERN, { error: 'expected 1 to 200 characters without spaces' });

const declarationSchema = z
  .strictObject({
    type: typeName,
    formerly: z.array(typeName).default([]),
    storeAs: typeName.optional(),
    subject: identifierSource.optional(),
    validate: z
      .custom<StandardSchemaV1>(
        (value) => typeof (value as StandardSchemaV1 | null)?.['~standard']?.validate === 'function',
        { error: 'expected a Standard Schema' },
      )
      .optional(),
    topic: topicName,
    key: identifierSource.optional(),
    businessId: identifierSource.optional(),
    onChanged: z.enum(['fail', 'ignore']).default('fail'),
    schema: z.int().min(1).max(999_999).default(1),
    upcast: z.record(z.string(), callback<(old: unknown) => unknown>()).default({}),
  })
  .refine(({ type, formerly, storeAs = type }) => storeAs === type || formerly.includes(storeAs), {
    path: ['storeAs'],
    error: 'expected the type, or one of "formerly"',
  })
  .refine(({ schema, upcast }) => Object.keys(upcast).every((from) => Number(from) >= 1 && Number(from) < schema), {
    path: ['upcast'],
    error: 'expected only schemas below "schema"; raise "schema" when you add an upcast',
  })
  .refine(
    ({ schema, upcast }) =>
      Object.keys(upcast).every((from) => Number(from) + 1 >= schema || Number(from) + 1 in upcast),
    {
      path: ['upcast'],
      error: 'expected one for every schema from the oldest on; each lifts a payload by one step',
    },
  );

// Checked on first use, not in the decorator: nested classes may be declared later, and errors should surface at boot.
const definitions = new WeakMap<EventClass, EventDefinition>();

type HavingProperties<Class extends EventClass, Names> = [Names] extends [keyof InstanceType<Class>]
  ? unknown
  : string extends Names
    ? unknown
    : { 'is no property of this event': Exclude<Names, keyof InstanceType<Class>> };

type Agreeing<Class extends EventClass, Output> = unknown extends Output
  ? unknown
  : [InstanceType<Class>, Output] extends [Output, DataOf<InstanceType<Class>>]
    ? unknown
    : { 'the class and the output of its "validate" schema differ': Output };

type DataOf<Instance> = {
  [Name in keyof Instance as Instance[Name] extends (...args: never[]) => unknown ? never : Name]: Instance[Name];
};

/**
 * Makes a class an event. `type` is what is stored, so the class can be renamed freely. Bad options fail with
 * `INVALID_CONFIG` at boot, or at the first use of a class that is loaded later.
 */
export function EventType<
  Event extends object = UserValue,
  Key extends string = never,
  Id extends string = never,
  Output = unknown,
>(
  type: string,
  options: EventTypeOptions<Event, Key, Id, Output>,
): <Class extends EventClass<Event>>(
  target: Class & HavingProperties<Class, Key | Id> & Agreeing<Class, Output>,
) => void {
  return (target) => declareEvent(target, { ...options, type });
}

/** Fails with `INVALID_CONFIG`, naming `usedBy`, unless `eventClass` has a valid `@EventType` of its own. */
export function definitionOf(eventClass: unknown, usedBy = 'The bus'): EventDefinition {
  const known = definitions.get(eventClass as EventClass);
  if (known) return known;
  if (!isEventClass(eventClass)) {
    const remedy =
      typeof eventClass === 'function'
        ? `${eventClass.name}, which is not an event. Add @EventType to that class`
        : 'something that is not a class. Look for an import cycle or a type-only import';
    throw configError('bad-wiring', `${usedBy} was given ${remedy}.`);
  }
  try {
    definitions.set(eventClass, readDefinition(eventClass));
  } catch (error) {
    unload(eventClass);
    throw error;
  }
  return definitions.get(eventClass)!;
}

function readDefinition(eventClass: EventClass): EventDefinition {
  const { key, businessId, onChanged, formerly, storeAs, subject, ...rest } = parseOptions(
    declarationSchema,
    declarationOf(eventClass),
    `@EventType on ${eventClass.name}`,
  );
  assertStorable(eventClass);
  const isPersonal = holdsPersonal(eventClass);
  if (isPersonal && !subject)
    throw configError(
      'bad-wiring',
      `${eventClass.name} has @Personal fields. Give its @EventType a "subject", which says whose they are.`,
    );
  const names = [...new Set([...formerly, rest.type])];
  const definition: EventDefinition = {
    ...rest,
    eventClass,
    names,
    storeAs: storeAs ?? names[0]!,
    subjectOf: isPersonal ? subject : undefined,
    ignoreChanges: onChanged === 'ignore',
    keyOf: key,
    businessIdOf: businessId,
    shape: shapeOf(eventClass),
  };
  for (const [option, source] of Object.entries({ key, businessId, subject }))
    assertNotMarked(source, definition, `The "${option}" of @EventType on ${eventClass.name}`);
  return definition;
}

/** Fails with `INVALID_CONFIG` if `source` names a `@Personal` field, since identifiers are stored in plain text. */
export function assertNotMarked(source: IdentifierSource | undefined, { shape }: EventDefinition, what: string): void {
  if (source?.property === undefined || !shape.personal.has(source.property)) return;
  throw configError(
    'bad-wiring',
    `${what} is the @Personal field "${source.property}". It would be stored in plain text, where no erasure reaches it. Use an ID that is not personal.`,
  );
}

/** Fails with `INVALID_EVENT` unless `event` is an instance of an `@EventType` class. */
export function definitionOfEvent(event: unknown): EventDefinition {
  const eventClass = classOf(event);
  if (declarationOf(eventClass)) return definitionOf(eventClass);
  const found = eventClass && eventClass !== Object ? `An instance of ${eventClass.name}` : 'A plain value';
  throw new StreamBusError(
    'INVALID_EVENT',
    `${found} is not an event. Pass an instance of a class that has @EventType.`,
  );
}

/** The event classes of a topic that this process has loaded, by type. Of two classes for one type, the newer schema wins. */
export function definitionsOfTopic(topic: string): Map<string, EventDefinition> {
  const byType = new Map<string, EventDefinition>();
  for (const [eventClass, declared] of loadedEventClasses()) {
    if (declared.topic !== topic) continue;
    const definition = definitionOf(eventClass);
    if (definition.schema >= (byType.get(definition.type)?.schema ?? 0)) byType.set(definition.type, definition);
  }
  const formerNames = [...byType.values()].flatMap(({ names, type }) => names.filter((name) => name !== type));
  for (const name of formerNames) byType.delete(name);
  return byType;
}

/** The same definitions, under each of their names. */
export function byEveryName(definitions: Iterable<EventDefinition>): Map<string, EventDefinition> {
  return new Map([...definitions].flatMap((definition) => definition.names.map((name) => [name, definition] as const)));
}

/** A definition without validation rules, for a type that has no loaded class. */
export function uncheckedDefinition(topic: string, type: string, schema = 1): EventDefinition {
  const unchecked = { eventClass: Object, shape: shapeOf(Object), upcast: {}, ignoreChanges: false };
  return { ...unchecked, type, names: [type], storeAs: type, topic, schema, keyOf: undefined, businessIdOf: undefined };
}

/** The topics on which this process has loaded a class for the type. */
export function topicsOfType(type: string): string[] {
  const declaring = loadedEventClasses().filter(
    ([, declared]) => declared.type === type || declared.formerly?.includes(type),
  );
  return [...new Set(declaring.map(([eventClass]) => definitionOf(eventClass).topic))];
}

/** What `definitionsOfTopic` gives, for every topic. */
export function loadedDefinitions(): EventDefinition[] {
  const topics = new Set(loadedEventClasses().map(([eventClass]) => definitionOf(eventClass).topic));
  return [...topics].flatMap((topic) => [...definitionsOfTopic(topic).values()]);
}

export function isEvent(value: unknown): value is object {
  return isEventClass(classOf(value));
}

// Through the prototype, since a payload may have a property named "constructor".
function classOf(value: unknown): EventClass | undefined {
  if (typeof value !== 'object' || value === null) return undefined;
  return (Object.getPrototypeOf(value) as { constructor?: EventClass } | null)?.constructor;
}
