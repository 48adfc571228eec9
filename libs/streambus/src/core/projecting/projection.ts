import { z } from 'zod';
import { configError, type StreamBusError } from '../errors.js';
import { applyMark } from '../events/apply.js';
import { definitionOf, type EventDefinition } from '../events/event-type.js';
import { idOfBound } from '../log/range.js';
import { type Class, ClassMark } from '../marks.js';
import { type Duration, duration, durationOrForever, name, parseOptions, timerDuration } from '../options.js';
import { isStoreSource, type StoreSource } from '../store-source.js';
import { MAX_ID } from '../log/stream-id.js';
import type { ProjectionContext } from './context.js';
import type { ProjectionDatabase } from './store.js';
import { indexesSchema } from './views/indexes.js';

/** The options of `@Projection`. */
export interface ProjectionOptions {
  /** Raise it to fill a new generation with changed code during a deploy. Default 1. */
  version?: number;
  /** `'redis'` (default), `postgresProjectionStore(...)`, or `'memory'`, where each process fills a copy at boot. */
  store?: 'redis' | 'memory' | StoreSource<ProjectionDatabase>;
  /**
   * Where a new projection begins: `'start'` (default), `'now'`, `'oldest'`, an ID or a time. `'oldest'` accepts that
   * earlier history has been trimmed, also in a rebuild or a new version.
   */
  from?: string | Date;
  /**
   * The lists of document properties that `View.query` can filter and sort by, such as `[['seller', 'at']]`. To change
   * them, raise `version`.
   */
  indexes?: readonly (readonly string[])[];
  /** Declares that event order does not matter, so a replay may apply older events after newer ones. Default false. */
  commutative?: boolean;
  /**
   * Declares that each document's ID is its event's key or begins with `<key>:`, so that a single key can be repaired.
   * Default false.
   */
  perKey?: boolean;
  /** Declares that every write is an overwrite, so a replay with `force` may apply events again. Default false. */
  reapply?: boolean;
  /** What to do when an event of an applied type fails validation: `'stall'` (default), or log it and `'skip'` it. */
  onInvalid?: 'stall' | 'skip';
  /** How long after an event a repeat of its business ID is dropped. Older records are removed. Default `'forever'`. */
  dedup?: Duration;
  /**
   * How long a replaced generation is kept for a rollback. Meanwhile, retention keeps the events that it has not
   * applied. Default `'24h'`.
   */
  keepPrevious?: Duration;
  /** How long the writing process may be silent before another process takes over. Default `'5s'`. */
  lease?: Duration;
}

const optionsSchema = z.strictObject({
  name,
  version: z.int().min(1).max(999_999_999).default(1),
  store: z
    .custom<NonNullable<ProjectionOptions['store']>>(
      (value) => value === 'redis' || value === 'memory' || isStoreSource(value),
      { error: 'expected "redis", "memory" or postgresProjectionStore(...)' },
    )
    .default('redis'),
  from: z
    .unknown()
    .transform((from) => (from === 'start' || from === 'now' || from === 'oldest' ? from : idOfBound(from, 'first')))
    .refine((from) => from !== undefined && from !== MAX_ID, {
      error: 'expected "start", "now", "oldest", a stream ID, a Date or an ISO time with its zone',
    })
    .transform((from) => from!)
    .prefault('start'),
  indexes: indexesSchema.default([]),
  commutative: z.boolean().default(false),
  perKey: z.boolean().default(false),
  reapply: z.boolean().default(false),
  onInvalid: z.enum(['stall', 'skip']).default('stall'),
  dedup: durationOrForever.prefault('forever'),
  keepPrevious: duration.prefault('24h'),
  lease: timerDuration.refine((ms) => ms >= 100, { error: 'expected at least 100 ms' }).prefault('5s'),
});

type Method = (first: never, second: never) => unknown;

/** A projection class with its options checked and its methods bound. */
export interface ProjectionDefinition extends z.output<typeof optionsSchema> {
  className: string;
  /** By topic and type. */
  events: ReadonlyMap<string, ReadonlyMap<string, EventDefinition>>;
  /** By type. */
  appliers: ReadonlyMap<string, (event: object, context: ProjectionContext) => unknown>;
  tables: Record<'setup' | 'drop', (generation: number, tx: unknown) => unknown> | undefined;
  activate: ((tx: unknown, generation: number) => unknown) | undefined;
}

export const projectionMark = new ClassMark<ProjectionOptions & { name: string }>();

/**
 * Makes a provider a projection: a read model that its `@Apply` methods fill, each event once and in its stream's order.
 * Bad options, and changed event types or indexes under the same `version`, fail the boot with `INVALID_CONFIG`.
 */
export function Projection(projectionName: string, options: ProjectionOptions = {}): (target: Class) => void {
  return (target) => projectionMark.set(target, { ...options, name: projectionName });
}

/** `bind` gives a function that calls one method of the class's instance. Fails with `INVALID_CONFIG`. */
export function defineProjection(target: Class, bind: (method: string | symbol) => Method): ProjectionDefinition {
  const subject = `@Projection on ${target.name}`;
  const refuse = (fault: string) => configError('bad-wiring', `${subject}: ${fault}.`);
  const options = parseOptions(optionsSchema, projectionMark.of(target), subject);

  const events = new Map<string, Map<string, EventDefinition>>();
  const appliers = new Map<string, (event: object, context: ProjectionContext) => unknown>();
  for (const { method, value } of applyMark.of(target)) {
    const event = definitionOf(value, `@Apply on ${target.name}.${String(method)}`);
    if (appliers.has(event.type)) throw refuse(`two methods apply "${event.type}". Merge them`);
    appliers.set(event.type, bind(method) as (event: object, context: ProjectionContext) => unknown);
    events.set(event.topic, (events.get(event.topic) ?? new Map<string, EventDefinition>()).set(event.type, event));
  }
  if (appliers.size === 0) throw refuse('it has no @Apply method. Add one');

  const isHook = (hook: string) =>
    typeof options.store === 'object' &&
    typeof Reflect.get(target.prototype as object, hook) === 'function' &&
    !applyMark.of(target).some(({ method }) => method === hook);
  const [setup, drop, activate] = ['setup', 'drop', 'activate'].map((hook) =>
    isHook(hook) ? (bind(hook) as (first: unknown, second: unknown) => unknown) : undefined,
  );
  if (!setup !== !drop)
    throw refuse('it has only one of setup(generation, tx) and drop(generation, tx). Add the other');
  return {
    ...options,
    className: target.name,
    events,
    appliers,
    tables: setup && drop && { setup, drop },
    activate: setup && activate,
  };
}

export function needsTableHooks({ name: projection }: ProjectionDefinition): StreamBusError {
  return configError(
    'bad-wiring',
    `Projection "${projection}" writes its own tables through ctx.tx, so a second generation would count every event twice. ` +
      'Give the class setup(generation, tx) and drop(generation, tx), and name the tables by ctx.generation.',
  );
}
