import { types } from 'node:util';
import { z } from 'zod';
import { configError, type StreamBusError } from '../errors.js';
import { applyMark } from '../events/apply.js';
import { definitionOf, type EventDefinition } from '../events/event-type.js';
import { ClassMark } from '../marks.js';
import { parseOptions, topicName } from '../options.js';

/** A class with `@Aggregate`. A new instance is the state of a key that has no events. */
export type AggregateClass<State extends object = object> = new () => State;

/** The options of `@Aggregate`. */
export interface AggregateOptions {
  /**
   * The topic that holds the aggregate's events. It can have `retention` only if it is archived, and cannot be another
   * program's `stream`.
   */
  topic: string;
  /**
   * Set this to store snapshots, which are then shared by all processes with the same version and the same class
   * source. Raise it when code outside the class, such as a helper or a constant, changes the state that the same
   * events produce. Default: none, and each process keeps its own snapshots in memory.
   */
  version?: number;
  /** A load that reads at least this many events saves a snapshot for later loads. Default: no snapshots. */
  snapshotEvery?: number;
}

/** An aggregate with its options checked. `events` and `methods` are by event type. */
export type AggregateDefinition = Readonly<ReturnType<typeof readDefinition>>;

const optionsSchema = z.strictObject({
  topic: topicName,
  version: z.int().min(1).optional(),
  snapshotEvery: z.int().min(1).optional(),
});

export const aggregateMark = new ClassMark<{ options: unknown }>();
// By topic and name, so that a class that is loaded again, as by a hot reload, replaces its old version.
const loaded = new Map<string, AggregateClass>();
const definitions = new WeakMap<AggregateClass, AggregateDefinition>();

/**
 * Makes a class the state of one key, built by its `@Apply` methods, which must be synchronous and depend on the event
 * alone. It need not be a provider. Bad options and bad wiring fail the boot with `INVALID_CONFIG`.
 */
export function Aggregate(options: AggregateOptions): (target: AggregateClass) => void {
  return (target) => {
    aggregateMark.set(target, { options });
    loaded.set(`${options?.topic} ${target.name}`, target);
  };
}

/** Every aggregate that this process has imported. Fails with `INVALID_CONFIG`. */
export function loadedAggregates(): AggregateDefinition[] {
  return [...loaded].map(([name, target]) => {
    // A faulty class fails one boot and its own loads, not every application that a test process boots later.
    loaded.delete(name);
    const definition = aggregateOf(target);
    loaded.set(name, target);
    return definition;
  });
}

/** Fails with `INVALID_CONFIG` unless the class is a correctly wired aggregate. */
export function aggregateOf(target: AggregateClass): AggregateDefinition {
  let definition = definitions.get(target);
  if (!definition) definitions.set(target, (definition = readDefinition(target)));
  return definition;
}

export function asyncApplyError(target: AggregateClass, method: string | symbol): StreamBusError {
  return miswired(
    `${target.name}.${String(method)} is asynchronous. An aggregate's state must follow from its events alone`,
  );
}

function readDefinition(target: AggregateClass) {
  if (typeof target !== 'function') throw miswired('The event store was given no class. Pass one that has @Aggregate');
  const declared = aggregateMark.of(target);
  if (!declared) throw miswired(`${target.name} is not an aggregate. Add @Aggregate to that class`);
  const { topic, version, snapshotEvery } = parseOptions(
    optionsSchema,
    declared.options,
    `@Aggregate on ${target.name}`,
  );

  const events = new Map<string, EventDefinition>();
  const methods = new Map<string, string | symbol>();
  for (const { method, value } of applyMark.of(target)) {
    const place = `${target.name}.${String(method)}`;
    const event = definitionOf(value, `@Apply on ${place}`);
    if (event.topic !== topic) {
      throw miswired(
        `${place} applies ${event.type}, which is stored in topic "${event.topic}". An aggregate reads only its own, "${topic}"`,
      );
    }
    if (methods.has(event.type)) throw miswired(`${target.name} has two @Apply methods for ${event.type}. Keep one`);
    if (types.isAsyncFunction(Reflect.get(target.prototype as object, method))) throw asyncApplyError(target, method);
    events.set(event.type, event);
    methods.set(event.type, method);
  }
  if (methods.size === 0) throw miswired(`Aggregate ${target.name} applies no event. Add an @Apply method`);
  return { target, topic, version, snapshotEvery, events, methods };
}

function miswired(message: string): StreamBusError {
  return configError('bad-wiring', `${message}.`);
}
