import type { Logger } from 'pino';
import type { HandlerContext } from '../consuming/handler-context.js';
import type { EventMeta } from '../events/entry.js';
import type { EventTimes } from '../events/time.js';
import type { SagaContext } from './decorators.js';

type Actions = Pick<SagaContext, 'publish' | 'deadline' | 'cancelDeadline' | 'end'>;

/** Its actions are properties, so that it can be destructured. The logger and the signal are made on demand. */
export class StepContext implements SagaContext {
  readonly sagaId: string;
  readonly attempt: number;
  readonly meta: EventMeta;
  readonly recordedAt: Date;
  readonly occurredAt: Date;
  readonly publish: Actions['publish'];
  readonly deadline: Actions['deadline'];
  readonly cancelDeadline: Actions['cancelDeadline'];
  readonly end: Actions['end'];
  readonly #run: HandlerContext;

  constructor(run: HandlerContext, facts: EventTimes & { meta: EventMeta }, actions: Actions) {
    this.#run = run;
    this.sagaId = run.key!;
    this.attempt = run.attempt;
    ({ meta: this.meta, recordedAt: this.recordedAt, occurredAt: this.occurredAt } = facts);
    ({ publish: this.publish, deadline: this.deadline, cancelDeadline: this.cancelDeadline, end: this.end } = actions);
  }

  get logger(): Logger {
    return this.#run.logger;
  }

  get signal(): AbortSignal {
    return this.#run.signal;
  }
}
