import { hash } from 'node:crypto';
import type { Logger } from 'pino';
import { z } from 'zod';
import type { Cause } from '../events/causation.js';
import type { DecodedEvent } from '../events/decode.js';
import { EventFacts } from '../events/event-facts.js';
import { failureWithoutPersonalData } from '../events/hiding.js';
import { duration, type Duration, parseOptions, timerDuration } from '../options.js';
import type { Failure } from '../reporting/failure.js';
import type { HandlerContext, NackMode } from './handler-context.js';

/** The group and stream that an event came from. */
export interface Origin {
  readonly namespace: string;
  /** The name under which the group is stored. */
  readonly group: string;
  readonly topic: string;
  readonly partition: number;
  /** `topic`, or `topic:partition` with several partitions. */
  readonly stream: string;
  /** Carries the stream and the group. */
  readonly logger: Logger;
}

export type Interruption = 'timeout' | 'cancelled' | 'shutdown' | 'fenced';

const INTERRUPTIONS: Record<Interruption, string> = {
  timeout: 'The handler ran past its group\'s "timeout"',
  cancelled: 'An operator cancelled the event',
  shutdown: 'The process is shutting down, and its drain time is over',
  fenced: 'The process lost its lease, and another has taken the event over',
};

const nackSchema = z.strictObject({ mode: z.enum(['silent', 'fail', 'fatal']), delay: duration.optional() });

const backOffSchema = z.object({ duration: timerDuration });

/** What `ctx.nack` and `ctx.backOff` throw. */
export class Nack extends Error {
  override readonly name = 'Nack';

  constructor(
    readonly mode: NackMode | 'back-off',
    readonly delayMs: number | undefined,
  ) {
    super(mode === 'back-off' ? 'The handler called backOff' : `The handler called nack('${mode}')`);
  }
}

/** `type` is the type name as stored in the entry. */
export function idempotencyKeyOf(
  { namespace, group, topic, partition }: Omit<Origin, 'stream' | 'logger'>,
  { id, type, businessId }: { id: string; type: string; businessId: string | undefined },
): string {
  return hash('sha256', JSON.stringify([namespace, group, topic, type, businessId ?? `${partition}:${id}`]));
}

/** What the handlers of one event in one group have in common. */
interface Shared {
  controller?: AbortController;
  logger?: Logger;
  /** The run's entries with their personal data decrypted, so that those values can be removed from errors. */
  opened?: readonly (readonly string[])[];
  interruption?: Interruption;
  nack?: Nack;
  onGiveUp?: (thrown: unknown) => void;
}

/** One run of a handler, and the context that it gets. What few handlers use is made on demand. */
export class Run extends EventFacts implements HandlerContext, Cause {
  tx: unknown;
  readonly #origin: Origin;
  readonly #storedType: string;
  readonly #fields: readonly string[];
  #shared: Shared = {};

  constructor(
    origin: Origin,
    id: string,
    event: Pick<DecodedEvent, 'type' | 'key' | 'version' | 'businessId' | 'meta'> & { storedType?: string },
    readonly attempt: number,
    fields: readonly string[] = [],
  ) {
    super(id, origin.topic, origin.partition, event);
    this.#origin = origin;
    this.#storedType = event.storedType ?? event.type;
    this.#fields = fields;
  }

  get signal(): AbortSignal {
    return (this.#shared.controller ??= new AbortController()).signal;
  }

  get idempotencyKey(): string {
    return idempotencyKeyOf(this.#origin, { id: this.id, type: this.#storedType, businessId: this.businessId });
  }

  get logger(): Logger {
    return (this.#shared.logger ??= this.#origin.logger.child({ id: this.id, type: this.type, attempt: this.attempt }));
  }

  /** A getter, so that it can be destructured. */
  get nack(): (mode: NackMode, options?: { delay?: Duration }) => never {
    return (mode, options) => {
      const parsed = parseOptions(nackSchema, { ...options, mode }, 'ctx.nack');
      throw (this.#shared.nack = new Nack(parsed.mode, parsed.delay));
    };
  }

  get backOff(): (duration: Duration) => never {
    return (given) => {
      throw (this.#shared.nack = new Nack(
        'back-off',
        parseOptions(backOffSchema, { duration: given }, 'ctx.backOff').duration,
      ));
    };
  }

  get causationId(): string {
    return `${this.#origin.stream}/${this.id}`;
  }

  get correlationId(): string {
    return this.meta.correlationId ?? this.causationId;
  }

  /** Set even if the handler caught what `nack` threw. */
  get nacked(): Nack | undefined {
    return this.#shared.nack;
  }

  get interruption(): Interruption | undefined {
    return this.#shared.interruption;
  }

  /** The context for another handler of the same event: its own copy of the event, but the same signal and nack. */
  sibling(event: DecodedEvent, tx: unknown): Run {
    const run = new Run(this.#origin, this.id, event, this.attempt, this.#fields);
    run.#shared = this.#shared;
    run.tx = tx;
    return run;
  }

  /** Its entry, as it is stored. */
  static fieldsOf(run: Run): readonly string[] {
    return run.#fields;
  }

  static reveal(run: Run, opened: Shared['opened']): void {
    run.#shared.opened = opened;
  }

  /** What its handler threw, without personal values. */
  static failureOf(run: Run, thrown: unknown): Failure {
    return failureWithoutPersonalData(thrown, run.#shared.opened ?? []);
  }

  /** Registers a listener that is called if this run fails and the group gives up on the event. */
  static onGiveUp(run: Run, listener: (thrown: unknown) => void): void {
    run.#shared.onGiveUp = listener;
  }

  static giveUp(run: Run, thrown: unknown): void {
    run.#shared.onGiveUp?.(thrown);
  }

  /** Aborts the signal. The first reason stands. */
  interrupt(reason: Interruption): void {
    if (this.#shared.interruption) return;
    this.#shared.interruption = reason;
    const error = new DOMException(INTERRUPTIONS[reason], reason === 'timeout' ? 'TimeoutError' : 'AbortError');
    (this.#shared.controller ??= new AbortController()).abort(error);
  }
}
