import type { GroupPart, Invoke } from '../consuming/group-definition.js';
import type { HandlerContext } from '../consuming/handler-context.js';
import { Run } from '../consuming/run.js';
import { configError, hasCode } from '../errors.js';
import { describeFailure } from '../reporting/failure.js';
import type { StreamRef } from '../log/log.js';
import { timeOfId } from '../log/stream-id.js';
import { finishesWithin, sleep, systemClock } from '../time/clock.js';
import { streamName } from '../topic.js';
import { Copier, type CopierParts } from './copier.js';
import type { SagaDefinition } from './definition.js';
import { historyClasses, type PassedDeadline, type Received } from './history.js';
import { Router, type SagaInputs } from './router.js';
import type { SagaStates } from './state.js';
import { Stepper, type StepperParts } from './stepper.js';

const AFTER_FAILURE_MS = 500;
const MAX_PAUSE_MS = 50;

export interface SagaParts extends StepperParts, CopierParts {
  /** If absent, the group's events are assumed to arrive in order, as they do in the test kit. */
  inputsOf?: (saga: SagaDefinition) => SagaInputs;
}

/**
 * A saga is a consumer group with two jobs. It copies each of its events to its own topic, in order and keyed by the
 * instance's ID. And it handles that topic: it decides, stores the decision as the key's next entry, and carries it
 * out.
 */
export class Saga {
  private readonly classes: ReturnType<typeof historyClasses>;
  readonly copier: Copier;
  private readonly router: Router | undefined;

  /** Fails with `INVALID_CONFIG` if a new instance's fields could not be stored. */
  constructor(
    readonly definition: SagaDefinition,
    readonly states: SagaStates,
    readonly parts: SagaParts,
  ) {
    if (definition.personalFields.length > 0) parts.personal.assertGiven();
    this.classes = historyClasses(definition.storedAs);
    this.copier = new Copier(definition, parts);
    this.router = parts.inputsOf && new Router(parts.inputsOf(definition), this.copier, parts.sink);
    try {
      states.open().store();
    } catch (error) {
      throw hasCode(error, 'INVALID_EVENT') ? configError('bad-wiring', error.message) : error;
    }
  }

  get group(): GroupPart {
    const { target, name, groupOptions, inputs } = this.definition;
    const handler = (eventClass: unknown, invoke: Invoke) => ({ method: 'step', eventClass, options: {}, invoke });
    return {
      className: target.name,
      name,
      // No ledger is needed: the saga's topic drops repeated events, and the history shows which have had a step.
      options: { ...groupOptions, ledger: false },
      saga: true,
      handlers: [
        ...Array.from(inputs.values(), ({ definition }) =>
          handler(definition.eventClass, (_, run) => this.onEvent(run)),
        ),
        handler(this.classes.Received, (entry, run) => this.stepper(entry as Received, run).run()),
        handler(this.classes.Deadline, (entry, run) => this.onDeadline(entry as PassedDeadline, run)),
      ],
    };
  }

  private onEvent(run: HandlerContext): Promise<void> | undefined {
    const [topic, { partition }] = [this.parts.topicOf(run.topic), run];
    const name = streamName(topic, partition);
    return this.router?.hasCopied(name, run.id) ? undefined : this.copy({ name, topic, partition }, run);
  }

  private async copy(stream: StreamRef, run: HandlerContext): Promise<void> {
    const { router, copier, parts } = this;
    const { id } = run;
    await this.copyAllBefore(timeOfId(id) + 1, run);
    if (router?.hasCopied(stream.name, id)) return;
    const fields = Run.fieldsOf(run as Run);
    await parts.sink.append(copier.copiesOf(stream, id, fields, await copier.open(stream, fields)));
  }

  private async onDeadline(deadline: PassedDeadline, run: HandlerContext): Promise<void> {
    const stepper = this.stepper(deadline, run);
    await this.copyAllBefore(stepper.atMs, run);
    await stepper.run();
  }

  /** If copying is slow or fails, the entry is handed back without spending an attempt, since it is not at fault. */
  private async copyAllBefore(ms: number, run: HandlerContext): Promise<void> {
    const { router } = this;
    if (!router) return;
    const wait = { isOn: true };
    const copy = async () => {
      for (
        let pauseMs = 0;
        wait.isOn && (await router.advance()) < ms;
        pauseMs = Math.min(2 * pauseMs + 1, MAX_PAUSE_MS)
      )
        if (pauseMs > 0) await sleep(systemClock, pauseMs);
    };
    const isDone = await finishesWithin(systemClock, this.definition.patienceMs, copy()).catch((error: unknown) => {
      run.logger.warn(
        { error: describeFailure(error).message },
        "The saga's events could not be copied; that costs no attempt",
      );
      return run.nack('silent', { delay: AFTER_FAILURE_MS });
    });
    wait.isOn = false;
    if (!isDone) run.nack('silent', { delay: 0 });
  }

  private stepper(entry: Received | PassedDeadline, run: HandlerContext): Stepper {
    return new Stepper(this, entry, run);
  }
}
