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

/** The options of `@DurableSaga`. The inherited options configure the consumer group that runs the saga. */
export interface DurableSagaOptions extends Pick<
  ConsumerGroupOptions,
  'formerly' | 'from' | 'concurrency' | 'retry' | 'lease' | 'timeout'
> {
  /** How long an `@On` event that arrives before its instance has started is kept for that start. Default `'1d'`. */
  keepEarly?: Duration;
  /**
   * What a `@StartOn` event does if its instance has ended: `true` begins a new instance, and `'ignore'` drops the
   * event. Default: the event becomes a dead letter.
   */
  restart?: boolean | 'ignore';
  /**
   * Set to `false` to declare that no field of the saga holds personal data. A saga that reads events with `@Personal`
   * fields must either do that or mark its own fields `@Personal`.
   */
  keepsPersonalData?: boolean;
}

/** What a saga's step can do. Its calls take effect after the step returns, together with the instance's new state. */
export interface SagaContext extends EventTimes {
  /** The instance's ID. */
  readonly sagaId: string;
  /** The event's meta. In a deadline's step, the meta of the step that set the deadline. */
  readonly meta: EventMeta;
  /** The attempt number, from 1. */
  readonly attempt: number;
  readonly logger: Logger;
  /** Aborts in the same cases as `HandlerContext.signal`, such as a timeout or a shutdown. */
  readonly signal: AbortSignal;
  /** Publishes the event after the step has returned. It is published once, even if the step is retried. */
  publish(event: object, options?: Pick<PublishOptions, 'businessId' | 'meta' | 'occurredAt'>): void;
  /**
   * Sets a deadline: the `@OnDeadline(name)` method runs when `after` has passed. The time counts from when this step's
   * event was stored, or its deadline was due. Replaces the instance's deadline of the same name.
   */
  deadline(name: string, after: Duration): void;
  /** Cancels the instance's deadline of this name. Does nothing if there is none. */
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

/**
 * Marks a step that starts a saga instance, unless it has started already. `correlate` gives the instance's ID from the
 * event. The step runs once per instance.
 */
export function StartOn<Event extends object>(
  eventClass: EventClass<Event>,
  correlate: IdentifierOf<NoInfer<Event>> | (keyof NoInfer<Event> & string),
): EventMethodDecorator<Event, SagaContext> {
  return (prototype, method) => stepMark.add(prototype, method, { role: 'start', eventClass, correlate });
}

/**
 * Marks a step that handles an event for an instance that has started and not ended. `correlate` gives the instance's
 * ID from the event.
 */
export function On<Event extends object>(
  eventClass: EventClass<Event>,
  correlate: IdentifierOf<NoInfer<Event>> | (keyof NoInfer<Event> & string),
): EventMethodDecorator<Event, SagaContext> {
  return (prototype, method) => stepMark.add(prototype, method, { role: 'on', eventClass, correlate });
}

/** Marks the step that runs when the deadline of this name has passed. Its only argument is the `SagaContext`. */
export function OnDeadline(name: string): EventMethodDecorator<SagaContext, never> {
  return (prototype, method) => stepMark.add(prototype, method, { role: 'deadline', name });
}
