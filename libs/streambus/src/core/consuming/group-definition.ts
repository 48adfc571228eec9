import { z } from 'zod';
import { configError, type StreamBusError } from '../errors.js';
import {
  assertNotMarked,
  definitionOf,
  type EventDefinition,
  identifierSource,
  type IdentifierSource,
} from '../events/event-type.js';
import { name as nameSchema, parseOptions, timerDuration } from '../options.js';
import type { DeadLetter } from './dead-letter.js';
import { type GroupOptions, parseGroupOptions } from './group-options.js';
import type { BatchContext, BatchItem, HandlerContext } from './handler-context.js';

export type Invoke<Context = HandlerContext> = (event: object, context: Context) => unknown;
export type DeadLetterListener = (letter: DeadLetter) => unknown;

export interface BatchHandler {
  size: number;
  waitMs: number;
  invoke(items: BatchItem<object>[], context: BatchContext): unknown;
}

/** One class's share of a group, as its decorators give it. */
export interface GroupPart {
  className: string;
  name: unknown;
  options: unknown;
  handlers: { method: string; eventClass: unknown; options: unknown; invoke: Invoke; batched?: true }[];
  onDeadLetter?: DeadLetterListener[];
  saga?: true;
}

/** All that a group does with one event type. */
export interface Handler {
  readonly definition: EventDefinition;
  /** Stands in for the event's own business ID. */
  readonly businessIdOf: IdentifierSource | undefined;
  /** They run one after the other, and succeed or are retried together. */
  readonly invokes: readonly Invoke[];
  /** Set for a `@HandleBatch`. `invokes` then calls that handler with a batch of one. */
  readonly batch?: BatchHandler;
}

export interface GroupDefinition {
  readonly name: string;
  /** The group's original name, under which all its data is stored. */
  readonly storedAs: string;
  readonly options: GroupOptions;
  /** By topic, then by type. */
  readonly handlers: ReadonlyMap<string, ReadonlyMap<string, Handler>>;
  readonly onDeadLetter: readonly DeadLetterListener[];
  /** The classes that make up the group. */
  readonly classNames?: readonly string[];
  /** The group runs the saga of the same name. */
  readonly saga: boolean;
}

const handleSchema = z.strictObject({ businessId: identifierSource.optional() });
const batchSchema = handleSchema.extend({
  size: z.int().min(1).max(5_000).default(100),
  wait: timerDuration.default(0),
});

/** Joins the parts of each name into a group. Fails with `INVALID_CONFIG`, naming the class at fault. */
export function defineGroups(parts: readonly GroupPart[]): GroupDefinition[] {
  const byName = new Map<string, GroupPart[]>();
  for (const part of parts) {
    const { name } = parseOptions(z.object({ name: nameSchema }), part, `@ConsumerGroup on ${part.className}`);
    byName.set(name, [...(byName.get(name) ?? []), part]);
  }
  const groups = [...byName].map(([name, own]) => defineGroup(name, own));
  for (const { name, storedAs } of groups) {
    const twin = groups.find((other) => other.storedAs === storedAs && other.name !== name);
    if (twin)
      throw miswired(
        `Groups "${name}" and "${twin.name}" are both stored as "${storedAs}". Remove one, or its "formerly"`,
      );
  }
  return groups;
}

/** The types that the group handles on more than one topic, each with those topics. */
export function sharedTypesOf({ handlers }: GroupDefinition): Map<string, string[]> {
  const topicsOf = new Map<string, string[]>();
  for (const [topic, ofTopic] of handlers)
    for (const type of ofTopic.keys()) topicsOf.set(type, [...(topicsOf.get(type) ?? []), topic]);
  return new Map([...topicsOf].filter(([, topics]) => topics.length > 1));
}

function defineGroup(name: string, parts: GroupPart[]): GroupDefinition {
  const saga = parts.some((part) => part.saga);
  if (saga && parts.length > 1)
    throw miswired(
      `${parts.map(({ className }) => className).join(' and ')} are both named "${name}". Give the saga a name of its own`,
    );
  const options = parseGroupOptions(name, parts);
  const handlers = new Map<string, Map<string, Handler>>();
  const onDeadLetter = parts.flatMap((part) => part.onDeadLetter ?? []);
  for (const { className, handlers: methods, onDeadLetter: listeners } of parts) {
    if (methods.length === 0 && !listeners?.length)
      throw miswired(`@ConsumerGroup on ${className} has no handler. Mark a method with @Handle`);
    for (const method of methods) {
      const subject = `@Handle${method.batched ? 'Batch' : ''} on ${className}.${method.method}`;
      const handler = handlerOf(method, subject);
      const { definition } = handler;
      assertNotMarked(handler.businessIdOf, definition, `The "businessId" of ${subject}`);
      if (handler.batch) assertBatchable(options, subject);
      const ofTopic = handlers.get(definition.topic) ?? new Map<string, Handler>();
      const earlier = ofTopic.get(definition.type);
      handlers.set(
        definition.topic,
        ofTopic.set(definition.type, earlier ? chain(earlier, handler, subject) : handler),
      );
    }
  }
  if (handlers.size === 0) throw miswired(`Group "${name}" has no handler. Mark a method with @Handle`);
  if (onDeadLetter.length > 0 && options.delivery === 'at-most-once')
    throw miswired(
      `Group "${name}" has an @OnDeadLetter, but delivery 'at-most-once' makes no dead letters. Remove one of them`,
    );
  const stray = Object.keys(options.priority?.weights ?? {}).find((topic) => !handlers.has(topic));
  if (stray !== undefined) {
    throw miswired(
      `Group "${name}" has a "priority" weight for "${stray}", but handles only the topics ${[...handlers.keys()].join(', ')}`,
    );
  }
  const classNames = parts.map(({ className }) => className);
  return { name, storedAs: options.formerly ?? name, options, handlers, onDeadLetter, classNames, saga };
}

function handlerOf({ eventClass, options, invoke, batched }: GroupPart['handlers'][number], subject: string): Handler {
  const definition = definitionOf(eventClass, subject);
  if (!batched)
    return { definition, businessIdOf: parseOptions(handleSchema, options, subject).businessId, invokes: [invoke] };
  const { businessId, size, wait } = parseOptions(batchSchema, options, subject);
  return {
    definition,
    businessIdOf: businessId,
    invokes: [(event, ctx) => invoke([{ event, ctx }], ctx)],
    batch: { size, waitMs: wait, invoke: invoke as Invoke<BatchContext> },
  };
}

function assertBatchable({ delivery, rateLimit }: GroupOptions, subject: string): void {
  if (delivery === 'at-most-once')
    throw miswired(
      `${subject} cannot work with delivery 'at-most-once', which cannot run part of a batch again. Use @Handle`,
    );
  if (rateLimit && rateLimit.by !== 'group')
    throw miswired(
      `${subject} cannot work with a "rateLimit" by key or tenant, since a batch has many. Use @Handle, or limit the group`,
    );
}

function chain(first: Handler, second: Handler, subject: string): Handler {
  const { type, eventClass } = first.definition;
  if (first.definition !== second.definition) {
    throw miswired(`${subject}: its group already reads ${type} as ${eventClass.name}. Use one class for a type`);
  }
  if (first.batch || second.batch)
    throw miswired(`${subject}: its group has another handler of ${type}. Give the @HandleBatch a group of its own`);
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
