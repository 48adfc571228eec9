import { z } from 'zod';
import type { HandlerContext } from '../consuming/handler-context.js';
import { type ContextOptions, inContext } from '../context.js';
import { currentCause } from '../events/causation.js';
import { hasCode, PermanentError, quote, StreamBusError } from '../errors.js';
import type { DecodedEvent } from '../events/decode.js';
import type { EncodedEvent, EventMeta, Owner, PersonalValues } from '../events/entry.js';
import { payloadOf, readEnvelope } from '../events/envelope.js';
import { deriveIdentifier } from '../events/identifier.js';
import { isSealed, revealedIn } from '../events/personal-fields.js';
import { type EventTimes, occurredAtOf, recordedAtOf } from '../events/time.js';
import { timeOfId } from '../log/stream-id.js';
import { assertKnownOptions, parseOptions } from '../options.js';
import type { PersonalData } from '../personal/personal-data.js';
import type { EventPublisher } from '../publishing/event-publisher.js';
import { describeFailure } from '../reporting/failure.js';
import { scheduleDelay } from '../scheduling/schedule.js';
import type { Topic } from '../topic.js';
import type { Copier } from './copier.js';
import type { SagaContext } from './decorators.js';
import { inputName, inputNamed, type Role, type SagaDefinition } from './definition.js';
import {
  carriedMeta,
  type Deadline,
  hasBegun,
  type HistoryEntry,
  nextSetAt,
  type Received,
  type Step,
  storedBefore,
} from './history.js';
import { StateOwners } from './personal-state.js';
import type { SagaStates } from './state.js';
import { StepContext } from './step-context.js';
import { unpublished } from './take-back.js';

export interface DecisionParts {
  publisher: EventPublisher;
  personal: PersonalData;
  context?: ContextOptions;
  /** Looks up a topic that the saga reads. */
  topicOf: (name: string) => Topic;
}

/** What this process knows of a saga. */
export interface SagaCode {
  definition: SagaDefinition;
  states: SagaStates;
  copier: Copier;
  parts: DecisionParts;
}

const deadlineSchema = z.object({ after: scheduleDelay });

/** Runs the methods of one step on an instance, and collects what they decide. Nothing takes effect here. */
export class Decision {
  ended = false;
  /** The personal values that the instance has been given, which its errors must not quote. */
  readonly personal: PersonalValues[] = [];
  /** For the step's own entry. */
  meta: EventMeta;
  /** The previous step; undefined if this step begins an instance. */
  private readonly before: Step | undefined;
  private readonly atMs: number;
  private readonly setAt: number;
  private readonly startedBy: string[];
  private readonly deadlines: Map<string, Deadline>;
  private readonly methods: string[] = [];
  private readonly published: Promise<EncodedEvent[]>[] = [];
  /** The events of this step that an earlier attempt has already stored. */
  private stored: readonly string[] | undefined;
  private opened: ReturnType<SagaStates['open']> | undefined;
  private owners: StateOwners | undefined;
  private closed = false;

  /** Deadlines count from `atMs`, or from the instance's time if that is later. */
  constructor(
    private readonly saga: SagaCode,
    private readonly run: HandlerContext,
    private readonly last: HistoryEntry<Step> | undefined,
    atMs: number,
  ) {
    const step = last?.payload;
    this.before = hasBegun(step) && !step.ended ? step : undefined;
    this.meta = run.meta;
    this.atMs = Math.max(atMs, this.before?.atMs ?? 0);
    this.setAt = nextSetAt(step, run.version!);
    this.startedBy = [...(this.before?.startedBy ?? [])];
    this.deadlines = new Map(this.before?.deadlines.map((deadline) => [deadline.name, deadline]));
    this.stored = storedBefore(step, run.version!);
  }

  /** `copyId` is the ID of the copy's entry in the saga's topic. */
  async onEvent(received: Received, role: Role, copyId: string): Promise<void> {
    const { definition, copier, parts } = this.saga;
    const { type, fields, source: { id } = { id: copyId } } = received;
    const input = inputNamed(definition, inputName(received));
    const { method } = input?.steps[role] ?? this.lacking(`${role === 'start' ? '@StartOn' : '@On'} for ${type}`);
    const decoder = copier.decoderOf(parts.topicOf(input!.definition.topic));
    const opened = isSealed(fields) ? await this.open(fields) : fields;
    const decoded = decoder.decode(opened);
    if (decoded.kind === 'invalid') throw new PermanentError(decoded.error.message);
    if (decoded.kind === 'sealed') return this.lacking('key store');
    if (decoded.kind !== 'event') return this.lacking(`class for schema ${decoded.schema} of ${type}`);
    const { event, meta } = decoded;
    if (role === 'start') this.startedBy.push(inputName(received));
    const facts = { meta, recordedAt: recordedAtOf(id), occurredAt: occurredAtOf(id, meta) };
    await this.call(method, [event], facts, ownersOf(decoded, opened));
  }

  /** Applies an early event in its own context. A failure is charged to the start event, so the error says so. */
  async onEarlyEvent({ payload, id, meta }: HistoryEntry<Received>): Promise<void> {
    try {
      await this.within(carriedMeta(meta), () => this.onEvent(payload, 'on', id));
    } catch (cause) {
      if (cause instanceof StreamBusError) throw cause;
      const message = `The ${payload.type} event that came before this start has failed. Fix the cause and redrive this dead letter, since a skip would also drop the start: ${describeFailure(cause).message}`;
      throw new (cause instanceof PermanentError ? PermanentError : Error)(message, { cause });
    }
  }

  /** If the deadline's own entry has not arrived yet, the method gets the last step's meta, not the next event's. */
  async onDeadline({ name, dueMs, stored }: Deadline, isOwnEntry: boolean): Promise<void> {
    const method = this.saga.definition.deadlines.get(name) ?? this.lacking(`@OnDeadline(${quote(name)})`);
    if (!isOwnEntry) this.meta = carriedMeta(this.last!.meta);
    this.deadlines.delete(name);
    this.stored = stored;
    const { meta } = this;
    const call = () => this.call(method, [], { meta, recordedAt: new Date(dueMs), occurredAt: new Date(dueMs) });
    await (isOwnEntry ? call() : this.within(meta, call));
  }

  /** Throws a `PermanentError` if the state or an event is invalid. */
  async toStep(): Promise<Step> {
    const { ended, methods, startedBy, atMs, setAt, before, run } = this;
    this.closed = true;
    const deadlines = ended ? [] : [...this.deadlines.values()];
    const cancelled = before?.deadlines.filter((deadline) => !deadlines.includes(deadline)) ?? [];
    const [startedMs, latest] = [before?.startedMs ?? timeOfId(run.id), this.last?.payload.latest];
    try {
      const [state, events] = [this.opened!.store(), (await Promise.all(this.published)).flat()];
      const published = this.stored ? unpublished(events, this.stored) : events;
      return {
        cause: run.version!,
        methods,
        startedMs,
        startedBy,
        atMs,
        latest,
        state,
        subjects: this.owners?.met,
        deadlines,
        setAt,
        cancelled,
        published,
        ended,
      };
    } catch (error) {
      throw hasCode(error, 'INVALID_EVENT', 'EVENT_TOO_LARGE')
        ? new PermanentError(error.message, { cause: error })
        : error;
    }
  }

  /** The parts of the step to encrypt. */
  personalIn({ state }: Step): Omit<PersonalValues, 'values'>[] {
    return this.owners?.partsOf(state.fields, this.run.key!) ?? [];
  }

  private within(meta: EventMeta, work: () => Promise<void>): Promise<void> {
    const { causationId = '', correlationId = causationId } = meta;
    return currentCause.run({ causationId, correlationId }, () => inContext(this.saga.parts.context, meta, work));
  }

  private async call(
    method: string | symbol,
    args: object[],
    facts: EventTimes & { meta: EventMeta },
    owners: readonly Owner[] = [],
  ): Promise<void> {
    const { before, last } = this;
    const { instance } = (this.opened ??= this.stateOf(
      before && isSealed(last!.fields) ? await this.open(last!.fields) : undefined,
    ));
    this.methods.push(String(method));
    await Reflect.apply(Reflect.get(instance, method) as () => unknown, instance, [...args, this.contextOf(facts)]);
    this.owners?.afterCall(owners);
  }

  /** `opened` is the last step's entry with its personal data decrypted, if it has any. */
  private stateOf(opened: readonly string[] | undefined): ReturnType<SagaStates['open']> {
    const { states, definition, parts } = this.saga;
    if (opened && !parts.personal.given) this.lacking('key store');
    const step = opened ? (payloadOf(readEnvelope(opened, {})) as Step) : this.before;
    // In stored format 2, the state also included injected plain values.
    const state = states.open(step?.state, { holdsInjected: step?.atMs === undefined });
    if (definition.personalFields.length === 0) return state;
    const instances = { fresh: states.open().instance, current: state.instance };
    this.owners = new StateOwners(definition, instances, step?.subjects ?? [], revealedIn(opened ?? []));
    return state;
  }

  private async open(fields: readonly string[]): Promise<readonly string[]> {
    const opened = await this.saga.parts.personal.openOne(fields);
    this.personal.push(...revealedIn(opened));
    return opened;
  }

  /** Throws a retryable error, so that a process with another version of the code can try. */
  private lacking(what: string): never {
    throw new Error(
      `${this.saga.definition.target.name} has no ${what}. Deploy a version that has, or skip this entry.`,
    );
  }

  private contextOf(facts: EventTimes & { meta: EventMeta }): SagaContext {
    const { target, deadlines } = this.saga.definition;
    const assertOpen = () => {
      if (!this.closed) return;
      throw new StreamBusError(
        'CLOSED',
        `A step of ${target.name} used its context after it had returned. Await that work.`,
      );
    };
    return new StepContext(this.run, facts, {
      publish: (event, options = {}) => {
        assertOpen();
        assertKnownOptions(options, ['businessId', 'meta', 'occurredAt'], 'ctx.publish');
        const encoding = this.saga.parts.publisher.publish([event], options, (encoded) => Promise.resolve(encoded));
        // `toStep` reports a failure. This prevents an unhandled rejection if the step throws before that.
        encoding.catch(() => {});
        this.published.push(encoding);
      },
      deadline: (name, after) => {
        assertOpen();
        if (!deadlines.has(name))
          throw new PermanentError(`${target.name} has no @OnDeadline(${quote(String(name))}). Add one.`);
        // At least 1 ms, or a deadline that keeps setting itself would block the next event forever.
        const dueMs = this.atMs + Math.max(1, parseOptions(deadlineSchema, { after }, 'ctx.deadline').after);
        this.deadlines.set(name, { name, setAt: this.setAt, dueMs, inOrder: true });
      },
      cancelDeadline: (name) => void (assertOpen(), this.deadlines.delete(name)),
      end: () => void (assertOpen(), (this.ended = true)),
    });
  }
}

/** The subjects of the event's encrypted values or, if it has none, the subject that its class derives. */
function ownersOf({ definition: { subjectOf }, event, type }: DecodedEvent, opened: readonly string[]): Owner[] {
  const owners = revealedIn(opened).flatMap((part) => part.owners);
  const subject = owners.length === 0 && deriveIdentifier(subjectOf, event, 'subject', type);
  return subject ? [{ subject }] : owners;
}
