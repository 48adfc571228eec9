import type { HandlerContext } from '../consuming/handler-context.js';
import type { Run } from '../consuming/run.js';
import { hasCode, PermanentError, quote, StreamBusError } from '../errors.js';
import type { EncodedEvent, EventMeta } from '../events/entry.js';
import { withoutValues } from '../events/hiding.js';
import { withPersonal } from '../events/personal-fields.js';
import { fits, MAX_EVENT_BYTES } from '../limits.js';
import { later } from '../log/intervals.js';
import { compareIds, timeOfId } from '../log/stream-id.js';
import { PartlyRefused } from '../publishing/refusal.js';
import { Decision, type DecisionParts, type SagaCode } from './decision.js';
import { inputName, inputNamed } from './definition.js';
import {
  carriedMeta,
  type Deadline,
  FIRST_PAGE,
  hasBegun,
  type HistoryEntry,
  type PassedDeadline,
  type Received,
  sagaTopic,
  type Step,
} from './history.js';
import { Instance, type InstanceParts, type StoredStep, unchanged } from './instance.js';
import { earlyEvents, hasEarlierEventAfter, hasHad } from './searches.js';
import { takeBack } from './take-back.js';

export type StepperParts = InstanceParts & DecisionParts;

type Last = HistoryEntry<Step> | undefined;

/** Stores a step as the entry after a version. */
type Next = (version: number) => Promise<StoredStep>;

/** Handles one entry of an instance's history: first each deadline that passed before it, then the entry itself. */
export class Stepper {
  /** When the entry's event was stored, or its deadline passed. A test may make a deadline pass early. */
  readonly atMs: number;
  private readonly instance: Instance;
  private readonly cause: number;

  constructor(
    private readonly saga: SagaCode & { parts: StepperParts },
    private readonly entry: Received | PassedDeadline,
    private readonly context: HandlerContext,
  ) {
    const { parts, definition } = saga;
    this.instance = new Instance(parts, definition.storedAs, context.key!);
    this.cause = context.version!;
    this.atMs =
      'roles' in entry ? timeOfId(entry.source?.id ?? context.id) : Math.min(entry.dueMs, timeOfId(context.id));
  }

  async run(): Promise<void> {
    const { cause, context } = this;
    const endsAt = performance.now() + this.saga.definition.patienceMs;
    let carriedOut: string | undefined;
    let decided: { after: number | undefined; next: Next | undefined } | undefined;
    // Fast path: skip the read for an ID's first entry. If more entries exist, the append fails with a conflict.
    if (cause === 1 && context.attempt === 1 && 'roles' in this.entry) {
      const next = await this.onEvent(undefined, this.entry).catch((error: unknown) => () => this.unlessDone(error));
      const stored = await next!(1).catch(unlessConflict);
      if (stored) return this.carryOut(stored);
      decided = { after: undefined, next };
    }
    for (;;) {
      const { last, version } = await this.instance.read();
      if (last && last.payload.cause > cause) return;
      if (last?.payload.cause === cause && last.id !== carriedOut) await this.carryOut(last);
      const isDone = last?.payload.cause === cause && !last.payload.partial;
      // Keep the decision after a conflict if only events, and no step, were appended meanwhile.
      if (!decided || decided.after !== last?.version)
        decided = { after: last?.version, next: isDone ? undefined : await this.next(last) };
      // An empty step keeps the next search for the last step short. After a repeat it also re-lists the instance.
      const next =
        decided.next ?? (isDone || version - (last?.version ?? 0) > FIRST_PAGE ? this.amending(last) : undefined);
      if (!next) return;
      const stored = await next(version).catch(unlessConflict);
      if (!stored) continue;
      await this.carryOut(stored);
      if (!stored.payload.partial) return;
      carriedOut = stored.id;
      if (performance.now() > endsAt) context.nack('silent', { delay: 0 });
    }
  }

  /** After the fast path has failed: a process that died may have stored the step already, so check the history. */
  private async unlessDone(error: unknown): Promise<never> {
    const { last } = await this.instance.read();
    throw last ? new StreamBusError('VERSION_CONFLICT', 'The entry has had a step.') : error;
  }

  /** Undefined if the entry has no effect. */
  private async next(last: Last): Promise<Next | undefined> {
    const { entry, instance, cause, atMs } = this;
    const standing = last?.payload.deadlines.filter(({ lost }) => !lost) ?? [];
    let own: Deadline | undefined;
    if ('roles' in entry) {
      const { latest } = last?.payload ?? {};
      const isNewest = !last || (latest !== undefined && entry.source && compareIds(entry.source.id, latest) > 0);
      if (!isNewest && (await hasHad(instance, entry, cause))) return undefined;
    } else {
      own = standing.find(({ name, setAt }) => name === entry.name && setAt === entry.setAt);
      if (!own) return undefined;
      if (await hasEarlierEventAfter(instance, cause, atMs)) return this.deferring(last!, own);
    }
    const [passed] = standing
      .filter((deadline) => deadline === own || (deadline.inOrder && deadline.dueMs <= (own?.dueMs ?? atMs)))
      .sort((a, b) => a.dueMs - b.dueMs);
    if (!passed) return this.onEvent(last, entry as Received);
    return this.deciding(last, Math.min(passed.dueMs, atMs), async (decision) => {
      await decision.onDeadline(passed, passed === own);
      return { on: `deadline ${passed.name}`, ...(passed !== own && { partial: true }) };
    });
  }

  private async onEvent(last: Last, entry: Received): Promise<Next | undefined> {
    const { target, restart, keepEarlyMs } = this.saga.definition;
    const { instance, cause, atMs, context } = this;
    const before = last?.payload;
    const isOpen = hasBegun(before) && !before.ended;
    const inputOf = (name: string) => inputNamed(this.saga.definition, name) ?? name;
    const hasStarted = isOpen && before.startedBy.some((name) => inputOf(name) === inputOf(inputName(entry)));
    const starts = entry.roles.includes('start') && !hasStarted;
    const latest =
      entry.source && before?.latest ? later(entry.source.id, before.latest) : (entry.source?.id ?? before?.latest);
    if (before?.ended && (!starts || restart === 'ignore')) return undefined;
    if (before?.ended && !restart) {
      throw new PermanentError(
        `Instance ${quote(instance.id)} of ${target.name} has ended, and this ${entry.type} event would start it again. Skip it, or give @DurableSaga restart: true or restart: 'ignore'.`,
      );
    }
    if (!isOpen && !starts) {
      const startedMs = Math.max(
        before?.startedMs ?? timeOfId(context.id),
        Math.min(atMs - keepEarlyMs, timeOfId(context.id)),
      );
      return this.amending(last, { startedMs, latest });
    }
    if (!starts && !entry.roles.includes('on')) return undefined;

    const early = isOpen || before?.ended || cause === 1 ? [] : await earlyEvents(instance, cause, atMs - keepEarlyMs);
    return this.deciding(last, atMs, async (decision) => {
      await decision.onEvent(entry, starts ? 'start' : 'on', context.id);
      const applied: number[] = [];
      for (const waited of early) {
        if (decision.ended) break;
        await decision.onEarlyEvent(waited);
        applied.push(waited.version);
      }
      return { latest, ...(applied.length > 0 && { early: applied }) };
    });
  }

  private async deciding(
    last: Last,
    atMs: number,
    call: (decision: Decision) => Promise<Partial<Step>>,
  ): Promise<Next> {
    const { saga, context, instance } = this;
    const decision = new Decision(saga, context, last, atMs);
    const step = await call(decision)
      .then(async (more) => Object.assign(await decision.toStep(), more))
      .catch((error: unknown) => Promise.reject(withoutValues(error, decision.personal)));
    if ((context as Run).interruption) throw context.signal.reason;
    const personal = decision.personalIn(step);
    const meta = carriedMeta(decision.meta);
    const encoded = withPersonal(instance.encode(step, meta), personal);
    if (!fits(encoded.data, MAX_EVENT_BYTES))
      throw new PermanentError(
        `The state of ${saga.definition.target.name} and the events of this step are over the limit of 1 MiB. Keep less in them.`,
      );
    return (version) => {
      const store = ([event]: EncodedEvent[]) => instance.store(step, event!, meta, version, this.expiredMs);
      return encoded.personal ? saga.parts.personal.sealing([encoded], store) : store([encoded]);
    };
  }

  /** Schedules the deadline again, so that its entry follows the events that were stored before it was due. */
  private deferring(last: HistoryEntry<Step>, own: Deadline): Next {
    const { setAt } = unchanged(last.payload, this.cause, 0);
    const deadlines = last.payload.deadlines.map((deadline) =>
      deadline === own ? { ...own, setAt: setAt! } : deadline,
    );
    return this.amending(last, { deadlines });
  }

  private amending(last: Last, changes?: Partial<Step>): Next {
    const step = { ...unchanged(last?.payload, this.cause, timeOfId(this.context.id)), ...changes };
    const meta: EventMeta = last?.meta ?? {};
    return (version) => this.instance.amend(step, meta, version, this.expiredMs);
  }

  /** An ID that has been waiting since before this time has no early event left for a start to apply. */
  private get expiredMs(): number {
    return this.atMs - 2 * this.saga.definition.keepEarlyMs;
  }

  private async carryOut(step: StoredStep): Promise<void> {
    const { instance, saga } = this;
    const { dedupMs } = saga.parts.topicOf(sagaTopic(saga.definition.storedAs));
    const outcomes = await Promise.allSettled([instance.publish(step, dedupMs), instance.schedule(step)]);
    const error: unknown = outcomes.find((outcome) => outcome.status === 'rejected')?.reason;
    if (error instanceof PartlyRefused) throw await takeBack(instance, step, error);
    if (error) throw error;
  }
}

function unlessConflict(error: unknown): undefined {
  if (!hasCode(error, 'VERSION_CONFLICT')) throw error;
}
