import { hash } from 'node:crypto';
import type { EventDefinition } from '../events/event-type.js';
import { markedPaths } from '../events/personal-fields.js';
import { type JsonSchema, jsonSchemaOf } from './json-schema.js';

/** What a class's rules say of one value. */
export interface Field {
  /** JSON Schema type names. Absent if any type is allowed. */
  types?: string[];
  /** It may be missing or null. */
  optional?: true;
  /** Why null is accepted: `'stated'` in a schema, or `'allowed'` as for every optional field of a class. */
  null?: 'stated' | 'allowed';
  /** By keyword, such as `maximum` or `minLength`. */
  bounds?: Record<string, number>;
  /** The only values that it may have. */
  values?: unknown[];
  /** Other rules, as `<keyword> <digest>`. They are compared only for equality. */
  rules?: string[];
  /** Set if the value's properties are listed: `'open'` if it accepts unlisted ones too. */
  lists?: 'open' | 'closed';
}

/** By path, such as `lines[].sku`, with parents first. The payload itself has the empty path. */
export type Fields = Record<string, Field>;

/** One service's class for an event type, as others need to know it. It holds no value of an event. */
export interface TypeShape {
  topic: string;
  type: string;
  /** The type names that the class reads, and (`storeAs`) the one that it writes. */
  names: readonly string[];
  storeAs: string;
  schema: number;
  /** The oldest schema that the class can upcast from. */
  readsFrom: number;
  /** The paths of its `@Personal` fields, without `[]`. */
  personal?: string[];
  /** Absent if its rules are not known. */
  fields?: Fields;
}

const STRUCTURE = new Set(['type', 'properties', 'required', 'items', 'enum', 'const', 'additionalProperties']);
const BOUND = /^(m(in|ax)(imum|Length|Items)|exclusiveM(in|ax)imum)$/;
const REMARKS = new Set(['$schema', 'title', 'description', 'default', 'examples']);

/** Pass `'input'` for a reader (what its rules accept), and `'output'` for a publisher (what they produce). */
export function shapeOfType(definition: EventDefinition, side: 'input' | 'output'): TypeShape {
  const { topic, type, names, storeAs, schema, upcast, eventClass } = definition;
  const [personal, rules] = [markedPaths(eventClass).map((path) => path.join('.')), jsonSchemaOf(definition, side)];
  return {
    topic,
    type,
    names,
    storeAs,
    schema,
    readsFrom: Math.min(schema, ...Object.keys(upcast).map(Number)),
    ...(personal.length > 0 && { personal }),
    ...(rules && { fields: Object.fromEntries(fieldsOf(rules, '', false, !definition.validate)) }),
  };
}

/** Whether two services mean one type, under whichever of its names. */
export function isSameType(a: Pick<TypeShape, 'topic' | 'names'>, b: Pick<TypeShape, 'topic' | 'names'>): boolean {
  return a.topic === b.topic && a.names.some((name) => b.names.includes(name));
}

function* fieldsOf(given: JsonSchema, path: string, mayLack: boolean, isClass: boolean): Generator<[string, Field]> {
  const branches = (given.anyOf ?? given.oneOf)?.filter(({ type }) => type !== 'null');
  const { anyOf: _anyOf, oneOf: _oneOf, ...outer } = given;
  const schema = branches?.length === 1 ? { ...outer, ...branches[0] } : given;
  const values = 'const' in schema ? [schema.const] : schema.enum;
  const types = typesOf(schema);
  // zod adds the safe-integer bounds to every integer; ignore those.
  const bounds = Object.entries(schema).filter(
    ([keyword, value]) => BOUND.test(keyword) && Math.abs(value as number) !== Number.MAX_SAFE_INTEGER,
  );
  const rules = Object.entries(schema)
    .filter(([keyword]) => !BOUND.test(keyword))
    .filter(
      ([keyword, value]) => !REMARKS.has(keyword) && (!STRUCTURE.has(keyword) || isSchemaOfOthers(keyword, value)),
    )
    .flatMap(([keyword, value]) => (keyword === 'x-rules' ? Object.entries(value as object) : [[keyword, value]]))
    .map(([keyword, value]) => `${keyword as string} ${hash('sha1', JSON.stringify(value)).slice(0, 6)}`);
  const field: Field = {
    types: types?.filter((type) => type !== 'null'),
    optional: mayLack || typesOf(given)?.includes('null') ? true : undefined,
    null: typesOf(given)?.includes('null') ? 'stated' : mayLack && isClass ? 'allowed' : undefined,
    bounds: bounds.length > 0 ? (Object.fromEntries(bounds) as Record<string, number>) : undefined,
    values: values?.filter((value) => value !== null),
    rules: rules.length > 0 ? rules : undefined,
    lists: schema.properties && (schema.additionalProperties === false ? 'closed' : 'open'),
  };
  yield [path, field];
  for (const [name, inner] of Object.entries(schema.properties ?? {}))
    yield* fieldsOf(inner, path === '' ? name : `${path}.${name}`, !schema.required?.includes(name), isClass);
  if (schema.items && !Array.isArray(schema.items)) yield* fieldsOf(schema.items, `${path}[]`, false, isClass);
}

/** Whether the keyword holds schemas that `fieldsOf` does not enter: a record's values or a tuple's items. */
function isSchemaOfOthers(keyword: string, value: unknown): boolean {
  if (keyword === 'items') return Array.isArray(value);
  return keyword === 'additionalProperties' && typeof value === 'object' && Object.keys(value!).length > 0;
}

function typesOf({ type, enum: values, anyOf, oneOf }: JsonSchema): string[] | undefined {
  if (type !== undefined) return [type].flat();
  const all = values?.map((value) => (value === null ? 'null' : Number.isInteger(value) ? 'integer' : typeof value));
  const branches = (anyOf ?? oneOf)?.map(typesOf);
  if (all) return [...new Set(all)];
  return branches?.every((types) => types !== undefined) ? [...new Set(branches.flat())] : undefined;
}
