import { LRUCache } from 'lru-cache';
import { quote } from '../../core/errors.js';
import { appendMark } from '../../core/events/append-mark.js';
import { encodeAs, type EncodeOptions } from '../../core/events/encode.js';
import type { EncodedEvent } from '../../core/events/entry.js';
import { byEveryName, definitionsOfTopic, type EventDefinition, topicsOfType } from '../../core/events/event-type.js';
import { toIdentifier } from '../../core/events/identifier.js';
import { SEALED, sealsOf } from '../../core/events/personal-fields.js';
import { hydrate } from '../../core/events/shape.js';
import { encodeStated, readersDerive, statedSchema } from '../../core/events/stated-event.js';
import { time } from '../../core/events/time.js';
import { recordedDefinition, type TopicTypes } from '../../core/events/type-records.js';
import type { ProjectionRecord } from '../../core/projecting/ports.js';
import type { Topic } from '../../core/topic.js';
import type { BusEnv } from '../../redis/bus-env.js';
import { RecordedGroup } from '../groups/recorded-group.js';
import { readShownLease } from '../projections/projection-status.js';
import { badLine, type Line } from './line.js';

/** Fails with `INVALID_EVENT` or `EVENT_TOO_LARGE`. */
export type LineEncoder = (line: Line) => EncodedEvent;

export interface KnownType {
  topic: Topic | undefined;
  /** Its class if this process has loaded one, or else what the namespace records of it. */
  definition: EventDefinition | undefined;
}

export type KnownTypes = (topic: string, type: string) => KnownType;

export async function knownTypes(env: BusEnv): Promise<KnownTypes> {
  const [recorded, topics] = await Promise.all([env.registry.list<TopicTypes>('types'), env.topics.list()]);
  const known = new LRUCache<string, KnownType>({ max: 10_000 });
  return (topic, type) => {
    const name = `${topic} ${type}`;
    if (!known.has(name)) {
      const definition = byEveryName(definitionsOfTopic(topic).values()).get(type);
      known.set(name, {
        topic: topics.find((one) => one.name === topic),
        definition: definition ?? recordedDefinition(topic, type, recorded.get(topic) ?? {}),
      });
    }
    return known.get(name)!;
  };
}

/** Encodes lines with the event classes that this process has loaded, as `publish` would. */
export function classEncoder(known: KnownTypes, defaultTopic: string | undefined): LineEncoder {
  return (line) => {
    const { type, meta } = line;
    const topic = line.topic ?? defaultTopic ?? onlyTopic(type, topicsOfType(type), 'The application has no class for');
    const { definition } = known(topic, type);
    if (!definition || definition.eventClass === Object)
      throw badLine(`The application has no class for the type ${quote(type)} on ${quote(topic)}.`);
    if ((meta?.schema ?? definition.schema) !== definition.schema)
      throw badLine(`Its schema is not ${definition.schema}, that of its class. Use "import" for history.`);
    if (line.meta?.[SEALED]) return encodeLine(line, topic, known);
    return encodeAs(definition, hydrate(line.data, definition.shape), optionsOf(line));
  };
}

/** Encodes lines by the type records in Redis. Fails with `NOT_FOUND` for an unknown `defaultTopic`. */
export async function recordEncoder(
  env: BusEnv,
  known: KnownTypes,
  defaultTopic: string | undefined,
): Promise<LineEncoder> {
  if (defaultTopic !== undefined) await env.topics.find(defaultTopic);
  const read = await typesRead(env);

  return (line) => {
    const { type } = line;
    const topic =
      line.topic ?? defaultTopic ?? onlyTopic(type, [...(read.get(type) ?? [])], 'No group or projection reads');
    const { topic: recorded, definition } = known(topic, type);
    if (!recorded) {
      throw badLine(`Namespace "${env.namespace}" has no topic ${quote(topic)}. Start its application, or pass --app.`);
    }
    if (recorded.partitions > 1 && line.key === undefined && !definition) {
      throw badLine(`Topic "${topic}" has partitions, so the line needs its "key" (null for none). Or pass --app.`);
    }
    if (definition && definition.schema > 1 && line.meta?.schema === undefined) {
      throw badLine(
        `The type ${quote(type)} has had ${definition.schema} schemas, so the line needs its "meta.schema". Or pass --app, which takes the newest.`,
      );
    }
    return encodeLine(line, topic, known);
  };
}

/** Encodes a line as it is, without validation. A key or business ID given as null is allowed to be missing. */
export function encodeLine(line: Line, topic: string, known: KnownTypes, commandId?: string): EncodedEvent {
  const { type, data, meta, key, businessId } = line;
  const schema = statedSchema(meta);
  const { topic: recorded, definition } = known(topic, type);
  const mayLack = [
    ...readersDerive(recorded),
    ...(key === null ? ['key' as const] : []),
    ...(businessId === null ? ['business ID' as const] : []),
  ];
  const seals = sealsOf(meta ?? {});
  return encodeStated({ topic, type, schema, data, seals }, definition, { ...optionsOf(line, commandId), mayLack });
}

function optionsOf({ type, key, businessId, meta, occurredAt, append }: Line, commandId?: string): EncodeOptions {
  return {
    append: appendMark(append?.place ?? 1, append?.size ?? 1, commandId),
    key: toIdentifier(key, 'key', type),
    businessId: toIdentifier(businessId ?? meta?.businessId, 'business ID', type),
    meta: meta ?? undefined,
    occurredAtMs: time.safeParse(occurredAt).data,
  };
}

function onlyTopic(type: string, topics: string[], nobody: string): string {
  if (topics.length === 1) return topics[0]!;
  throw badLine(
    topics.length === 0
      ? `${nobody} the type ${quote(type)}, so its topic is unknown. Correct the type, or give the "topic".`
      : `The type ${quote(type)} is on the topics ${topics.join(' and ')}. Give the line's "topic".`,
  );
}

/** By type, the topics on which a group or a projection reads it. */
async function typesRead(env: BusEnv): Promise<Map<string, Set<string>>> {
  const read = new Map<string, Set<string>>();
  const note = (types: readonly string[], topic: string) => {
    for (const type of types) read.set(type, (read.get(type) ?? new Set<string>()).add(topic));
  };
  for (const target of (await RecordedGroup.list(env)).flatMap(({ targets }) => targets)) {
    if (target.stream.partition === 0) note(await target.types(), target.stream.topic.name);
  }
  for (const [name, record] of await env.registry.list<ProjectionRecord>('projection')) {
    // A generation does not say which of several topics a type is on.
    if (record.topics.length > 1) continue;
    note((await readShownLease(env, name, record)).generation?.types ?? [], record.topics[0]!);
  }
  return read;
}
