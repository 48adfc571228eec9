import { z } from 'zod';
import type { HandlerContext } from '../consuming/handler-context.js';
import { hasCode, PermanentError, quote, StreamBusError } from '../errors.js';
import type { EncodedEvent, EventMeta } from '../events/entry.js';
import type { EventTimes } from '../events/time.js';
import { parseOptions } from '../options.js';
import type { EventPublisher } from '../publishing/event-publisher.js';
import { scheduleDelay } from '../scheduling/schedule.js';
import type { SagaContext } from './decorators.js';
import type { SagaDefinition } from './definition.js';
import type { Deadline, Step } from './history.js';
import type { SagaStates } from './state.js';

/** What a method is called with: an event, or for a deadline none. */
export interface Call extends EventTimes {
  method: string | symbol;
  event?: object;
  meta: EventMeta;
}

const deadlineSchema = z.object({ after: scheduleDelay });

/** Runs the methods of one step on an instance, and collects what they decide. Nothing takes effect here. */
export class Decision {
  ended = false;
  private readonly opened: ReturnType<SagaStates['open']>;
  private readonly methods: string[] = [];
  private readonly published: Promise<EncodedEvent[]>[] = [];
  /** By name: those that stand, and the delays of new ones. */
  private readonly deadlines: Map<string, Deadline | number>;
  private closed = false;

  constructor(
    private readonly saga: SagaDefinition,
    private readonly parts: { states: SagaStates; publisher: EventPublisher; now(): Promise<number> },
    private readonly run: HandlerContext,
    private readonly before: Step | undefined,
  ) {
    this.opened = parts.states.open(before?.state);
    this.deadlines = new Map(before?.deadlines.map((deadline) => [deadline.name, deadline]));
  }

  async call({ method, event, ...facts }: Call, passed?: string): Promise<void> {
    const { instance } = this.opened;
    const context = this.contextOf(facts);
    if (passed !== undefined) this.deadlines.delete(passed);
    this.methods.push(String(method));
    await Reflect.apply(Reflect.get(instance, method) as () => unknown, instance, event ? [event, context] : [context]);
  }

  /** Throws a `PermanentError` if the state or an event is invalid. */
  async toStep(startedBy: string[], startedMs: number): Promise<Step> {
    const { ended, methods } = this;
    const cause = this.run.version!;
    this.closed = true;
    const remaining = ended ? [] : [...this.deadlines];
    const now = remaining.some(([, deadline]) => typeof deadline === 'number') ? await this.parts.now() : 0;
    const deadlines = remaining.map(([name, deadline]) =>
      typeof deadline === 'number' ? { name, setAt: cause, dueMs: now + deadline } : deadline,
    );
    const cancelled = this.before?.deadlines.filter((deadline) => !deadlines.includes(deadline)) ?? [];
    try {
      const [state, published] = [this.opened.store(), (await Promise.all(this.published)).flat()];
      return {
        cause,
        methods,
        first: !this.before,
        startedMs,
        startedBy,
        state,
        deadlines,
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

  private contextOf(facts: Omit<Call, 'method' | 'event'>): SagaContext {
    const { run, saga } = this;
    const during =
      <Args extends unknown[]>(act: (...args: Args) => unknown) =>
      (...args: Args): void => {
        if (this.closed)
          throw new StreamBusError(
            'CLOSED',
            `A step of ${saga.target.name} used its context after it had returned. Await that work.`,
          );
        act(...args);
      };
    return {
      ...facts,
      sagaId: run.key!,
      attempt: run.attempt,
      get logger() {
        return run.logger;
      },
      get signal() {
        return run.signal;
      },
      publish: during((event, { businessId, meta, occurredAt } = {}) => {
        const encoding = this.parts.publisher.publish(
          [event],
          { businessId, meta, occurredAt },
          async (encoded) => encoded,
        );
        // `toStep` hears of a failure, unless the step throws first.
        encoding.catch(() => {});
        this.published.push(encoding);
      }),
      deadline: during((name, after) => {
        if (!saga.deadlines.has(name))
          throw new PermanentError(`${saga.target.name} has no @OnDeadline(${quote(String(name))}). Add one.`);
        this.deadlines.set(name, parseOptions(deadlineSchema, { after }, 'ctx.deadline').after);
      }),
      cancelDeadline: during((name) => this.deadlines.delete(name)),
      end: during(() => (this.ended = true)),
    };
  }
}
