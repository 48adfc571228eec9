import type { Logger } from 'pino';
import type { ConsumerGroupOptions } from '../consuming/group-options.js';
import type { EventMethodDecorator } from '../events/apply.js';
import type { EventClass } from '../events/declarations.js';
import type { EventMeta } from '../events/entry.js';
import type { IdentifierOf } from '../events/event-type.js';
import type { EventTimes } from '../events/time.js';
import { ClassMark, MethodMark } from '../marks.js';
import type { Duration } from '../options.js';
import type { PublishOptions } from '../publishing/event-publisher.js';

/** The options of `@DurableSaga`. The inherited ones are those of the consumer group that runs it. */
export interface DurableSagaOptions extends Pick<
  ConsumerGroupOptions,
  'formerly' | 'from' | 'concurrency' | 'retry' | 'lease' | 'timeout'
> {
  /** How long an `@On` event that comes before its instance's start is kept for it. Default `'1d'`. */
  keepEarly?: Duration;
  /** What a `@StartOn` event does for an ID that has ended: `true` begins a new instance, and `'ignore'` nothing. Default: it is a dead letter. */
  restart?: boolean | 'ignore';
  /** `false` says that no field holds personal data. A saga that reads `@Personal` fields must say that, or mark its own. */
  keepsPersonalData?: boolean;
}

/** What a step of a saga can do. It all takes effect together with the instance's fields, once the step has returned. */
export interface SagaContext extends EventTimes {
  /** The instance's ID. */
  readonly sagaId: string;
  /** That of the event, or for a deadline that of the step which set it. */
  readonly meta: EventMeta;
  /** From 1. */
  readonly attempt: number;
  readonly logger: Logger;
  /** Aborts as a handler's does. */
  readonly signal: AbortSignal;
  /** Publishes the event once. */
  publish(event: object, options?: Pick<PublishOptions, 'businessId' | 'meta' | 'occurredAt'>): void;
  /** Has the `@OnDeadline` of this name called that long after this step's event was stored, or its deadline was due. It replaces the instance's deadline of that name. */
  deadline(name: string, after: Duration): void;
  /** Does nothing if there is no such deadline. */
  cancelDeadline(name: string): void;
  /** Ends the instance and its deadlines. Later `@On` events for its ID have no effect. */
  end(): void;
}

export type Trigger =
  { role: 'start' | 'on'; eventClass: unknown; correlate: unknown } | { role: 'deadline'; name: unknown };

export const sagaMark = new ClassMark<{ name: unknown; options: unknown }>();
export const stepMark = new MethodMark<Trigger>();

/**
 * Makes a provider a saga. Each ID has an instance, whose fields are its state, and whose steps run one at a time. Its
 * history is the topic `saga.<name>`. Bad options and bad wiring fail the boot with `INVALID_CONFIG`.
 */
export function DurableSaga(name: string, options: DurableSagaOptions = {}): ClassDecorator {
  return (target) => sagaMark.set(target, { name, options });
}

/** Marks a step that begins the instance whose ID `correlate` gives, if it has not begun. It runs once for an instance. */
export function StartOn<Event extends object>(
  eventClass: EventClass<Event>,
  correlate: IdentifierOf<NoInfer<Event>> | (keyof NoInfer<Event> & string),
): EventMethodDecorator<Event, SagaContext> {
  return (prototype, method) => stepMark.add(prototype, method, { role: 'start', eventClass, correlate });
}

/** Marks a step of the open instance whose ID `correlate` gives. */
export function On<Event extends object>(
  eventClass: EventClass<Event>,
  correlate: IdentifierOf<NoInfer<Event>> | (keyof NoInfer<Event> & string),
): EventMethodDecorator<Event, SagaContext> {
  return (prototype, method) => stepMark.add(prototype, method, { role: 'on', eventClass, correlate });
}

/** Marks the step that runs when the deadline of this name has passed. It gets the `SagaContext` alone. */
export function OnDeadline(name: string): EventMethodDecorator<SagaContext, never> {
  return (prototype, method) => stepMark.add(prototype, method, { role: 'deadline', name });
}
