import { type JsonSchema, jsonSchemaOf } from '../../core/catalog/json-schema.js';
import { byEveryName, definitionsOfTopic, type EventDefinition } from '../../core/events/event-type.js';
import { markedPaths } from '../../core/events/personal-fields.js';
import type { Catalog, CatalogType } from './catalog.js';

/** AsyncAPI 3, with a channel for each topic. A message has its payload's schema if this process has loaded its class. */
export function asyncApiOf(
  namespace: string,
  { types, services }: Catalog,
  streamOf: (topic: string) => string,
): object {
  const retired = new Set(services.filter(({ state }) => state === 'retired').map(({ name }) => name));
  const channels = new Map<string, { address: string; messages: Record<string, object> }>();
  const operations = new Map<string, { title: string; action: string; channel: object; messages: object[] }>();
  const messages: Record<string, object> = {};
  for (const entry of types) {
    const [channel, id] = [idOf(entry.topic), idOf(entry.topic, entry.type)];
    messages[id] = messageOf(entry, `#/components/messages/${id}/payload`);
    if (!channels.has(channel)) channels.set(channel, { address: streamOf(entry.topic), messages: {} });
    channels.get(channel)!.messages[id] = { $ref: `#/components/messages/${id}` };
    const uses = [
      ...entry.publishers.map(({ service }) => ({ service, action: 'send', who: [] })),
      ...entry.readers.map(({ service, kind, name }) => ({ service, action: 'receive', who: [kind, name] })),
    ];
    for (const { service, action, who } of uses.filter((use) => !retired.has(use.service))) {
      const words = [service ?? 'unnamed', ...who, action, entry.topic];
      const name = idOf(...words);
      const title = `${words.slice(0, -2).join(' ')} ${action}s ${entry.topic}`;
      if (!operations.has(name))
        operations.set(name, { title, action, channel: { $ref: `#/channels/${channel}` }, messages: [] });
      operations.get(name)!.messages.push({ $ref: `#/channels/${channel}/messages/${id}` });
    }
  }
  return {
    asyncapi: '3.0.0',
    info: {
      title: namespace,
      version: '1',
      description: 'Each payload is the JSON in the "data" field of a Redis stream entry.',
    },
    defaultContentType: 'application/json',
    channels: Object.fromEntries(channels),
    operations: Object.fromEntries(operations),
    components: { messages },
  };
}

/** An AsyncAPI key allows few characters. Escape the others, so that different names give different keys. */
function idOf(...parts: string[]): string {
  return parts
    .map((part) => part.replaceAll(/[^A-Za-z\d.-]/gu, (other) => `_${other.codePointAt(0)!.toString(16)}_`))
    .join('__');
}

function messageOf({ topic, type, formerly, schema, personal }: CatalogType, path: string): object {
  const loaded = byEveryName(definitionsOfTopic(topic).values());
  const definition = [type, ...formerly].map((name) => loaded.get(name)).find((one) => one?.schema === schema);
  return {
    name: type,
    'x-schema': schema,
    ...(formerly.length > 0 && { 'x-formerly': formerly }),
    ...(personal.length > 0 && { 'x-personal': personal }),
    payload: (definition && payloadOf(definition, path)) ?? { type: 'object' },
  };
}

function payloadOf(definition: EventDefinition, path: string): JsonSchema | undefined {
  const given = jsonSchemaOf(definition, 'output');
  if (!given) return undefined;
  // The schema's `$ref`s point into itself, and it now lives at `path`.
  const moved = (name: string, value: unknown) =>
    name === '$ref' && typeof value === 'string' ? value.replace(/^#/, path) : value;
  const { $schema: _, ...schema } = JSON.parse(JSON.stringify(given), moved) as JsonSchema;
  for (const marked of markedPaths(definition.eventClass)) allowNull(schema, marked);
  if (!definition.validate) allowOptionalNulls(schema);
  return schema;
}

/** A personal value is stored apart, and is null after an erasure. */
function allowNull(schema: JsonSchema, [name, ...rest]: string[]): void {
  const parent = schema.items ?? schema;
  const property = parent.properties?.[name!];
  if (!property) return;
  if (rest.length > 0) return allowNull(property, rest);
  parent.required = parent.required?.filter((other) => other !== name);
  parent.properties![name!] = orNull(property);
}

/** `@IsOptional` takes null too. */
function allowOptionalNulls({ properties = {}, required, items }: JsonSchema): void {
  if (items) allowOptionalNulls(items);
  for (const [name, property] of Object.entries(properties)) {
    allowOptionalNulls(property);
    if (!required?.includes(name)) properties[name] = orNull(property);
  }
}

function orNull(schema: JsonSchema): JsonSchema {
  return schema.anyOf?.some(({ type }) => type === 'null') ? schema : { anyOf: [schema, { type: 'null' }] };
}
