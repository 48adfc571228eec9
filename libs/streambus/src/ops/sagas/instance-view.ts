import { payloadOf, readEnvelope } from '../../core/events/envelope.js';
import { timeOfId } from '../../core/log/stream-id.js';
import {
  DEADLINE,
  hasBegun,
  type HistoryEntry,
  type PassedDeadline,
  type Received,
  STEP,
  type Step,
} from '../../core/sagas/history.js';
import type { BusEnv } from '../../redis/bus-env.js';
import { isoTime, shown } from '../topics/entries.js';

/**
 * Why a saga instance cannot continue without an operator.
 *
 * @inline
 */
export interface SagaStuck {
  reason: string;
  /** The `ref` of the dead letter that blocks the instance, if one does. */
  deadLetter?: string;
  /** If a stream refused some of a step's events: those stored and (`notStored`) the rest, as `<topic> <type>`. */
  stored?: string[];
  notStored?: string[];
}

/** One instance of a saga, after its last step. */
export interface SagaInstance {
  id: string;
  /** When the instance began, as an ISO time. */
  startedAt: string;
  ended: boolean;
  /** Set if the instance has not begun: only early `@On` events have arrived, or its `@StartOn` step has failed. */
  waiting?: true;
  /** The instance's stored fields. */
  state: Record<string, unknown>;
  /**
   * Earliest first. `dueAt` is an ISO time. `lost` marks a deadline that an operator has skipped or cancelled, and that
   * will not fire.
   */
  deadlines: { name: string; dueAt: string; lost?: 'skipped' | 'cancelled' }[];
  stuck?: SagaStuck;
}

/** An instance with its history. */
export interface SagaHistory extends SagaInstance {
  /**
   * The last 1,000 steps at most, oldest first. `on` is the event type, deadline or operator's action that caused the
   * step, and `published` lists event types.
   */
  steps: { at: string; on: string; methods: string[]; published: string[] }[];
  /** Events and deadlines that have had no step: they are still queued, wait behind a dead letter, or had no effect. */
  unhandled: { at: string; on: string }[];
}

/** The dead letter that holds an instance. `version` is that of its entry. */
export interface Holder {
  ref: string;
  error: string;
  version: number | undefined;
}

/** `last` is its last step, or any entry if it has had none. */
export async function describeInstance(
  env: BusEnv,
  id: string,
  last: HistoryEntry,
  holder: Holder | undefined,
): Promise<SagaInstance> {
  const step =
    last.type === STEP ? (payloadOf(readEnvelope(await shown(env, [...last.fields]), {})) as Step) : undefined;
  const { startedMs, ended = false, state, deadlines = [] } = step ?? {};
  const stuck = stuckOf(step, holder);
  return {
    id,
    startedAt: isoTime(startedMs || timeOfId(last.id)),
    // If the ending step's entry is a dead letter, its events may not be stored, so the instance has not ended.
    ended: ended && !(holder?.version === step!.cause && step!.methods.length > 0 && !step!.partial),
    ...(!hasBegun(step) && !ended && { waiting: true }),
    state: state?.fields ?? {},
    deadlines: deadlines
      .toSorted((a, b) => a.dueMs - b.dueMs)
      .map(({ name, dueMs, lost }) => ({ name, dueAt: isoTime(dueMs), ...(lost && { lost }) })),
    ...(stuck && { stuck }),
  };
}

function stuckOf(step: Step | undefined, holder: Holder | undefined): SagaStuck | undefined {
  const { refusal } = step ?? {};
  const shares = refusal && { stored: refusal.stored, notStored: refusal.refused };
  if (holder) return { reason: holder.error, deadLetter: holder.ref, ...shares };
  const lost = step?.deadlines.find((deadline) => deadline.lost);
  if (lost) return { reason: `Its deadline "${lost.name}" was ${lost.lost}, and will not fire.`, ...shares };
  return refusal && { reason: refusal.error, ...shares };
}

/** From an instance's entries, oldest first. */
export function describeSteps(entries: readonly HistoryEntry[]): Pick<SagaHistory, 'steps' | 'unhandled'> {
  const all = entries.filter(({ type }) => type === STEP) as HistoryEntry<Step>[];
  const byVersion = new Map(entries.map((entry) => [entry.version, entry]));
  const isTakenBack = (place: number) =>
    all[place + 1]?.payload.refusal && all[place + 1]!.payload.cause === all[place]!.payload.cause;
  const steps = all.filter(({ payload: { methods, on } }, place) =>
    methods.length > 0 ? !isTakenBack(place) : on !== undefined,
  );
  const handled = new Set(
    steps.flatMap(({ payload: { cause, on, early = [] } }) => (on === undefined ? [cause, ...early] : [])),
  );
  // Format 2 did not record early events, and a deadline that no longer counts is of no interest.
  const knownFrom =
    all.findLast(({ payload }) => payload.atMs === undefined && payload.methods.length > 0)?.payload.cause ?? 0;
  const lastCause = all.at(-1)?.payload.partial ? all.at(-1)!.payload.cause - 1 : (all.at(-1)?.payload.cause ?? 0);
  const unhandled = entries.filter(
    ({ type, version }) =>
      type !== STEP && version > (type === DEADLINE ? lastCause : knownFrom) && !handled.has(version),
  );
  return {
    steps: steps.map(({ id, payload: { cause, on, methods, published } }) => ({
      at: isoTime(timeOfId(id)),
      on: on ?? triggerOf(byVersion.get(cause)),
      methods,
      published: methods.length > 0 ? published.map(({ type }) => type) : [],
    })),
    unhandled: unhandled.map((entry) => ({ at: isoTime(timeOfId(entry.id)), on: triggerOf(entry) })),
  };
}

function triggerOf(entry: HistoryEntry | undefined): string {
  if (!entry) return '';
  return entry.type === DEADLINE
    ? `deadline ${(entry.payload as PassedDeadline).name}`
    : (entry.payload as Received).type;
}
