import type { StandardJSONSchemaV1 } from '@standard-schema/spec';
import { getMetadataStorage, ValidationTypes } from 'class-validator';
import { targetConstructorToSchema } from 'class-validator-jsonschema';
import { stringify } from 'safe-stable-stringify';
import type { EventDefinition } from '../events/event-type.js';
import { declaredTypes } from '../events/shape.js';
import type { Class } from '../marks.js';

export interface JsonSchema {
  type?: string | string[];
  properties?: Record<string, JsonSchema>;
  required?: string[];
  items?: JsonSchema;
  enum?: unknown[];
  anyOf?: JsonSchema[];
  oneOf?: JsonSchema[];
  [keyword: string]: unknown;
}

type Converters = NonNullable<Parameters<typeof targetConstructorToSchema>[1]>['additionalConverters'];
interface Rule {
  type: string;
  propertyName: string;
  each: boolean;
  constraints: unknown[];
}

const PRIMITIVES = new Map<unknown, string>([
  [String, 'string'],
  [Number, 'number'],
  [Boolean, 'boolean'],
]);
/** Rules whose arguments become JSON Schema keywords, or that only say whether a field is optional. */
const CONVERTED = /^(min|max|minLength|maxLength|isLength|arrayMinSize|arrayMaxSize|isEnum|isIn|equals|isOptional)$/;
const TIME: JsonSchema = { type: 'string', anyOf: [{ format: 'date' }, { format: 'date-time' }] };

/**
 * What a type's rules take as `input`, or leave as `output`, in JSON Schema draft 7. Undefined if it has no rules, or a
 * Standard Schema that gives no JSON Schema.
 */
export function jsonSchemaOf(
  { validate, eventClass }: EventDefinition,
  side: 'input' | 'output',
): JsonSchema | undefined {
  if (!validate) return schemaOfClass(eventClass, []);
  const { jsonSchema } = validate['~standard'] as Partial<StandardJSONSchemaV1.Props>;
  try {
    return jsonSchema?.[side]({ target: 'draft-07', libraryOptions: { unrepresentable: 'any' } });
  } catch {
    // Standard Schema allows the converter to throw for what JSON Schema cannot express.
    return undefined;
  }
}

function schemaOfClass(target: Class, above: readonly Class[]): JsonSchema | undefined {
  const rules = getMetadataStorage().getTargetValidationMetadatas(target, '', false, false);
  if (rules.length === 0 || above.includes(target)) return undefined;
  const has = (property: string, name: string) =>
    rules.some((rule) => rule.propertyName === property && rule.name === name);
  const declaredType = (property: string): unknown =>
    Reflect.getMetadata('design:type', target.prototype as object, property);

  // Overrides, where the library's conversion would refuse valid events or refer to a class by its name.
  const converters: Record<string, JsonSchema | ((rule: Rule) => JsonSchema)> = {
    isDate: TIME,
    isIso8601: { type: 'string', 'x-rules': { isIso8601: true } },
    isDateString: { type: 'string', 'x-rules': { isIso8601: true } },
    isNotEmpty: { not: { enum: ['', null] } },
    matches: ({ constraints: [pattern, modifiers] }) => {
      const { source, flags } = new RegExp(pattern as RegExp, modifiers as string | undefined);
      return { type: 'string', ...(flags === '' && { pattern: source }) };
    },
    isEnum: ({ constraints: [values] }) => ({ enum: enumValues(values as Record<string, unknown>) }),
    [ValidationTypes.CUSTOM_VALIDATION]: ({ type, propertyName }) => ({
      type: PRIMITIVES.get(declaredType(propertyName)),
      'x-rules': { [type]: true },
    }),
    [ValidationTypes.NESTED_VALIDATION]({ propertyName: property, each }) {
      const declared = declaredTypes(target).find(({ propertyName }) => propertyName === property);
      const inner =
        !declared?.options.discriminator && declared?.typeFunction?.({ newObject: {}, object: {}, property });
      const items = (inner && schemaOfClass(inner as Class, [...above, target])) || { type: 'object' };
      return !each && (has(property, 'isArray') || declaredType(property) === Array) ? { type: 'array', items } : items;
    },
  };
  const schema = targetConstructorToSchema(target, { additionalConverters: converters as Converters }) as JsonSchema;
  // The library takes the type from whichever of @IsInt and @Min comes first, so correct it to integer.
  for (const [name, property] of Object.entries(schema.properties ?? {})) {
    const value = property.items ?? property;
    if (value.type === 'number' && has(name, 'isInt')) value.type = 'integer';
    for (const rule of rules.filter(({ propertyName }) => propertyName === name)) {
      const settings = settingsOf(rule);
      if (settings) value['x-rules'] = { ...(value['x-rules'] as object), [rule.name!]: settings };
    }
  }
  return JSON.parse(JSON.stringify(schema)) as JsonSchema;
}

/** A rule's arguments, where JSON Schema may not have them all. */
function settingsOf({ name, constraints = [] }: { name?: string; constraints?: unknown[] }): string | undefined {
  if (name === undefined || CONVERTED.test(name)) return undefined;
  const json = stringify(constraints, (_, value: unknown) => (value instanceof RegExp ? String(value) : value))!;
  return /^[[\]{},]*$/.test(json.replaceAll('null', '')) ? undefined : json;
}

/** The values of an enum, without the reverse mappings (number to name) that a numeric enum has. */
function enumValues(values: Record<string, unknown>): unknown[] {
  if (Array.isArray(values)) return values;
  return Object.values(values).filter((value) => typeof values[String(value)] !== 'number');
}
