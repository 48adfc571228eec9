import { quote } from '../../core/errors.js';
import { appendMark } from '../../core/events/append-mark.js';
import { EntryDecoder } from '../../core/events/decode.js';
import { digestOf, encodeAs, type EncodeOptions, subjectOfEvent } from '../../core/events/encode.js';
import { type EncodedEvent, entryFields } from '../../core/events/entry.js';
import {
  byEveryName,
  definitionsOfTopic,
  type EventDefinition,
  topicsOfType,
  uncheckedDefinition,
} from '../../core/events/event-type.js';
import { toIdentifier } from '../../core/events/identifier.js';
import { personalPaths, SEALED, withPersonal } from '../../core/events/personal-fields.js';
import { hydrate } from '../../core/events/shape.js';
import { time } from '../../core/events/time.js';
import { withSeals } from '../../core/personal/sealing.js';
import type { ProjectionRecord } from '../../core/projecting/ports.js';
import type { BusEnv } from '../../redis/bus-env.js';
import { RecordedGroup } from '../groups/recorded-group.js';
import { readShownLease } from '../projections/projection-status.js';
import { badLine, type Line } from './line.js';

/** Fails with `INVALID_EVENT` or `EVENT_TOO_LARGE`. */
export type LineEncoder = (line: Line) => EncodedEvent;

/** Through the event classes that this process has loaded, as `publish` would. */
export function classEncoder(defaultTopic: string | undefined): LineEncoder {
  const byTopic = new Map<string, Map<string, EventDefinition>>();
  return (line) => {
    const { type, meta } = line;
    const topic = line.topic ?? defaultTopic ?? onlyTopic(type, topicsOfType(type), 'The application has no class for');
    const definitions = byTopic.get(topic) ?? byEveryName(definitionsOfTopic(topic).values());
    const definition = definitions.get(type);
    if (!definition) throw badLine(`The application has no class for the type ${quote(type)} on ${quote(topic)}.`);
    byTopic.set(topic, definitions);
    if ((meta?.schema ?? definition.schema) !== definition.schema) {
      throw badLine(`Its schema is not ${definition.schema}, that of its class. Publish it without the application.`);
    }
    if (line.meta?.[SEALED]) return encodeUnchecked(line, topic);
    return encodeAs(definition, hydrate(line.data, definition.shape), optionsOf(line));
  };
}

/** By what Redis records. Fails with `NOT_FOUND` for an unknown `defaultTopic`. */
export async function recordEncoder(env: BusEnv, defaultTopic: string | undefined): Promise<LineEncoder> {
  if (defaultTopic !== undefined) await env.topics.find(defaultTopic);
  const topics = new Map((await env.topics.list()).map((topic) => [topic.name, topic]));
  const read = await typesRead(env);

  return (line) => {
    const { type } = line;
    const topic =
      line.topic ?? defaultTopic ?? onlyTopic(type, [...(read.get(type) ?? [])], 'No group or projection reads');
    const partitions = topics.get(topic)?.partitions;
    if (partitions === undefined) {
      throw badLine(`Namespace "${env.namespace}" has no topic ${quote(topic)}. Start its application, or pass --app.`);
    }
    if (partitions > 1 && line.key === undefined) {
      throw badLine(`Topic "${topic}" has partitions, so the line needs its "key" (null for none). Or pass --app.`);
    }
    return encodeUnchecked(line, topic);
  };
}

/** As the line states it, without a class. */
export function encodeUnchecked(line: Line, topic: string, commandId?: string): EncodedEvent {
  const schema = line.meta?.schema ?? 1;
  if (typeof schema !== 'number' || !/^[1-9]\d{0,5}$/.test(String(schema)))
    throw badLine('Its "meta.schema" must be a whole number from 1.');
  const event = encodeAs(uncheckedDefinition(topic, line.type, schema), line.data, optionsOf(line, commandId));
  const seals = line.meta?.[SEALED];
  return seals ? { ...event, meta: withSeals(event.meta, seals) } : event;
}

/** Of history that was stored before a field was marked: takes out what the loaded class of its type marks `@Personal`. */
export function personalEncoder(): (event: EncodedEvent) => EncodedEvent {
  const decoders = new Map<string, EntryDecoder>();
  return (event) => {
    const { topic, type, data, key, meta } = event;
    if (!decoders.has(topic)) decoders.set(topic, new EntryDecoder({}, definitionsOfTopic(topic)));
    const { subjectOf, shape } = decoders.get(topic)!.definitionOf(type) ?? {};
    if (!subjectOf || meta.includes(`"${SEALED}"`)) return event;
    const decoded = decoders.get(topic)!.decode(entryFields(type, data, key, '1', meta || undefined));
    if (decoded.kind !== 'event')
      throw decoded.kind === 'invalid' ? decoded.error : badLine('Its schema is newer than its class.');
    const paths = personalPaths(JSON.parse(data), shape);
    const marked = withPersonal(
      event,
      paths.length > 0 ? [{ subject: subjectOfEvent(decoded.definition, decoded.event), paths }] : [],
    );
    return { ...marked, digest: event.digest && digestOf(marked.data)! };
  };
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
