import {
  definitionsOfTopic,
  type EventDefinition,
  identifierSource,
  type IdentifierSource,
  uncheckedDefinition,
} from './event-type.js';
import { markedPaths } from './personal-fields.js';
import { type Shape, shapeOf } from './shape.js';

/**
 * What a namespace records about an event type, for processes that lack its class. `key`, `businessId` and `subject`
 * are each a property name, or true for a function.
 */
export interface TypeRecord {
  schema: number;
  formerly?: string[];
  key?: string | true;
  businessId?: string | true;
  subject?: string | true;
  /** The paths of the type's `@Personal` fields, without array indexes. */
  personal?: string[][];
}

/** By each type's current name. */
export type TopicTypes = Record<string, TypeRecord>;

/**
 * Merges this process's classes into the records. A reader's class may declare less than the publisher's, so recorded
 * identifiers and personal fields of the same schema are kept.
 */
export function withLoaded(topic: string, recorded: TopicTypes = {}): TopicTypes {
  const types = new Map(Object.entries(recorded));
  for (const { type, names, schema, keyOf, businessIdOf, subjectOf, eventClass } of definitionsOfTopic(
    topic,
  ).values()) {
    const earlier = types.get(type);
    if (earlier && earlier.schema > schema) continue;
    const kept = earlier?.schema === schema ? earlier : undefined;
    const sourceOf = (source?: IdentifierSource) => source && (source.property ?? true);
    const paths = [...(kept?.personal ?? []), ...markedPaths(eventClass)].map((path) => JSON.stringify(path));
    types.set(type, {
      schema,
      formerly: names.length > 1 ? names.filter((name) => name !== type) : undefined,
      key: sourceOf(keyOf) ?? kept?.key,
      businessId: sourceOf(businessIdOf) ?? kept?.businessId,
      subject: sourceOf(subjectOf) ?? kept?.subject,
      personal: paths.length > 0 ? Array.from(new Set(paths), (path) => JSON.parse(path) as string[]) : undefined,
    });
  }
  return Object.fromEntries(types);
}

/** Maps each name of a renamed type to its other names. */
export function aliasesOf(types: TopicTypes): Map<string, string[]> {
  const renamed = Object.entries(types).flatMap(([type, { formerly }]) => (formerly ? [[...formerly, type]] : []));
  return new Map(renamed.flatMap((names) => names.map((name) => [name, names.filter((other) => other !== name)])));
}

/** Builds a definition from the record of a type, found by any of its names. It has no rules and no upcasts. */
export function recordedDefinition(topic: string, name: string, types: TopicTypes): EventDefinition | undefined {
  const all = Object.entries(types);
  const [type, record] =
    all.find(([, { formerly }]) => formerly?.includes(name)) ?? all.find(([own]) => own === name) ?? [];
  if (!record) return undefined;
  const sourceOf = (source?: string | true) =>
    source === true ? NEEDS_CLASS : identifierSource.safeParse(source).data;
  return {
    ...uncheckedDefinition(topic, type!, record.schema),
    names: [...(record.formerly ?? []), type!],
    keyOf: sourceOf(record.key),
    businessIdOf: sourceOf(record.businessId),
    subjectOf: sourceOf(record.subject),
    shape: shapeOfPaths(record.personal ?? []),
  };
}

/** A placeholder for an identifier function that only the event's class has. */
export const NEEDS_CLASS: IdentifierSource = () => undefined;

function shapeOfPaths(paths: readonly string[][]): Shape {
  const [own, deeper] = [paths.filter((path) => path.length === 1), paths.filter((path) => path.length > 1)];
  const below = (name: string) => shapeOfPaths(deeper.filter(([first]) => first === name).map((path) => path.slice(1)));
  return {
    ...shapeOf(Object),
    personal: new Set(own.flat()),
    nested: new Map(deeper.map(([name]) => [name!, () => below(name!)])),
  };
}
