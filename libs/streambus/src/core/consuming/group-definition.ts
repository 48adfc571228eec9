import { z } from 'zod';
import { configError, type StreamBusError } from '../errors.js';
import { definitionOf, type EventDefinition, type IdentifierOf, identifierSource } from '../events/event-type.js';
import { name as nameSchema, parseOptions } from '../options.js';
import { type GroupOptions, parseGroupOptions } from './group-options.js';
import type { HandlerContext } from './handler-context.js';

export type Invoke = (event: object, context: HandlerContext) => unknown;

/** One class's share of a group, as its decorators give it. */
export interface GroupPart {
  className: string;
  name: unknown;
  options: unknown;
  handlers: { method: string; eventClass: unknown; options: unknown; invoke: Invoke }[];
}

/** All that a group does with one event type. */
export interface Handler {
  readonly definition: EventDefinition;
  /** Stands in for the event's own business ID. */
  readonly businessIdOf: IdentifierOf<object> | undefined;
  /** They run one after the other, and succeed or are retried together. */
  readonly invokes: readonly Invoke[];
}

export interface GroupDefinition {
  readonly name: string;
  readonly options: GroupOptions;
  /** By topic, then by type. */
  readonly handlers: ReadonlyMap<string, ReadonlyMap<string, Handler>>;
}

const handleSchema = z.strictObject({ businessId: identifierSource.optional() });

/** Joins the parts of each name into a group. Fails with `INVALID_CONFIG`, naming the class at fault. */
export function defineGroups(parts: readonly GroupPart[]): GroupDefinition[] {
  const byName = new Map<string, GroupPart[]>();
  for (const part of parts) {
    const { name } = parseOptions(z.object({ name: nameSchema }), part, `@ConsumerGroup on ${part.className}`);
    byName.set(name, [...(byName.get(name) ?? []), part]);
  }
  return [...byName].map(([name, own]) => defineGroup(name, own));
}

/** The types that the group handles on more than one topic, each with those topics. */
export function sharedTypesOf({ handlers }: GroupDefinition): Map<string, string[]> {
  const topicsOf = new Map<string, string[]>();
  for (const [topic, ofTopic] of handlers)
    for (const type of ofTopic.keys()) topicsOf.set(type, [...(topicsOf.get(type) ?? []), topic]);
  return new Map([...topicsOf].filter(([, topics]) => topics.length > 1));
}

function defineGroup(name: string, parts: GroupPart[]): GroupDefinition {
  const options = parseGroupOptions(name, parts);
  const handlers = new Map<string, Map<string, Handler>>();
  for (const { className, handlers: methods } of parts) {
    if (methods.length === 0)
      throw miswired(`@ConsumerGroup on ${className} has no handler. Mark a method with @Handle`);
    for (const { method, eventClass, options: handleOptions, invoke } of methods) {
      const subject = `@Handle on ${className}.${method}`;
      const definition = definitionOf(eventClass, subject);
      const handler = {
        definition,
        businessIdOf: parseOptions(handleSchema, handleOptions, subject).businessId,
        invokes: [invoke],
      };
      const ofTopic = handlers.get(definition.topic) ?? new Map<string, Handler>();
      const earlier = ofTopic.get(definition.type);
      handlers.set(
        definition.topic,
        ofTopic.set(definition.type, earlier ? chain(earlier, handler, subject) : handler),
      );
    }
  }
  const stray = Object.keys(options.priority?.weights ?? {}).find((topic) => !handlers.has(topic));
  if (stray !== undefined) {
    throw miswired(
      `Group "${name}" has a "priority" weight for "${stray}", but handles only the topics ${[...handlers.keys()].join(', ')}`,
    );
  }
  return { name, options, handlers };
}

function chain(first: Handler, second: Handler, subject: string): Handler {
  const { type, eventClass } = first.definition;
  if (first.definition !== second.definition) {
    throw miswired(`${subject}: its group already reads ${type} as ${eventClass.name}. Use one class for a type`);
  }
  if (first.businessIdOf || second.businessIdOf) {
    throw miswired(
      `${subject}: its group has another handler of ${type}, and they share one ledger record. Give the one with "businessId" a group of its own`,
    );
  }
  return { ...first, invokes: [...first.invokes, ...second.invokes] };
}

function miswired(message: string): StreamBusError {
  return configError('bad-wiring', `${message}.`);
}
