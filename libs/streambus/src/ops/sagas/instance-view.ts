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

/** Why an instance does not go on by itself. @inline */
export interface SagaStuck {
  reason: string;
  /** The `ref` of the dead letter that it waits behind, if it does. */
  deadLetter?: string;
  /** If a stream has refused its share of a step: the events that were stored and those that were not, as `<topic> <type>`. */
  stored?: string[];
  notStored?: string[];
}

/** One instance of a saga, after its last step. */
export interface SagaInstance {
  id: string;
  /** An ISO time. */
  startedAt: string;
  ended: boolean;
  /** Set if it has had only events that wait for its start, or if its start has failed. */
  waiting?: true;
  /** Its fields. */
  state: Record<string, unknown>;
  /** The earliest first. `dueAt` is an ISO time. One that an operator has skipped or cancelled is `lost`, and does not fire. */
  deadlines: { name: string; dueAt: string; lost?: 'skipped' | 'cancelled' }[];
  stuck?: SagaStuck;
}

/** An instance with its history. */
export interface SagaHistory extends SagaInstance {
  /** Oldest first, and the last 1,000 at most. `on` is an event's type, a deadline or an operator's action, and `published` has types. */
  steps: { at: string; on: string; methods: string[]; published: string[] }[];
  /** What has had no step: it is on its way, waits behind a dead letter, or had no effect. */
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
    // Its last events may not be stored then.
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
