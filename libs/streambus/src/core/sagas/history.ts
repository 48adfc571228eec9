import { quote, StreamBusError } from '../errors.js';
import type { KeyReader } from '../event-store/ports.js';
import { metaJson } from '../events/encode.js';
import type { EncodedEvent, EventMeta } from '../events/entry.js';
import { payloadOf, readEnvelope } from '../events/envelope.js';
import { EventType } from '../events/event-type.js';
import { SEALED } from '../events/personal-fields.js';
import { OCCURRED_AT } from '../events/time.js';
import type { KeyPage, KeyPageOptions } from '../log/log.js';
import type { DueEvent } from '../scheduling/schedule.js';
import type { Role } from './definition.js';
import type { StoredState } from './state.js';

export const RECEIVED = 'saga.received';
export const DEADLINE = 'saga.deadline';
export const STEP = 'saga.step';

/** Servers' clocks are taken to differ by less. Where they differ by more, a saga does not wait for the slower one. */
export const MAX_SKEW_MS = 60_000;

/** An event, copied to the instance that it is for. */
export interface Received {
  topic: string;
  type: string;
  /** Its entry, as it is stored. */
  fields: readonly string[];
  roles: Role[];
  /** Where that entry is. Absent in format 2. */
  source?: { stream: string; id: string };
}

/** What a deadline's schedule publishes. It counts only while the instance has a deadline with this `name` and `setAt`. */
export interface PassedDeadline {
  name: string;
  setAt: number;
  dueMs: number;
}

export interface Deadline extends PassedDeadline {
  /** It fires before any later event, whether or not its schedule has. Absent in format 2, which did not record `lost`. */
  inOrder?: true;
  /** By an operator. It no longer fires. */
  lost?: 'skipped' | 'cancelled';
  /** As in a `Refusal`, if its step has had one. */
  stored?: string[];
}

/** A stream has refused its share of a step's events. They are named `<topic> <type>`. */
export interface Refusal {
  error: string;
  stored: string[];
  refused: string[];
}

/** What a step has decided, and the whole instance after it. */
export interface Step {
  /** The version of the entry that it dealt with. With `partial`, that entry needs a further step. */
  cause: number;
  partial?: true;
  /** Those that ran. None in a step that only amends the one before. */
  methods: string[];
  /** What it was for, if not for that entry: a deadline, or an operator's action. */
  on?: string;
  /** The versions of the early events that it has applied too. */
  early?: number[];
  /** When the instance's history began. Retention keeps all from there. */
  startedMs: number;
  /** The inputs whose `@StartOn` has run. Empty while it has not begun. */
  startedBy: string[];
  /** The instance's time, and the greatest ID of an event that it has had. Absent in format 2. */
  atMs?: number;
  latest?: string;
  state: StoredState;
  deadlines: Deadline[];
  /** That of the deadlines which this step sets. Default: `cause`. */
  setAt?: number;
  cancelled: PassedDeadline[];
  published: EncodedEvent[];
  /** The ID of the step that decided on those events, if it is an earlier one. */
  decidedIn?: string;
  refusal?: Refusal;
  ended: boolean;
}

export interface HistoryEntry<Payload = unknown> {
  id: string;
  version: number;
  type: string | undefined;
  payload: Payload;
  meta: EventMeta;
  fields: readonly string[];
}

export const FIRST_PAGE = 4;

export function sagaTopic(name: string): string {
  return `saga.${name}`;
}

export function isSagaTopic(topic: string): boolean {
  return topic.startsWith(sagaTopic(''));
}

export function isSagaEntry({ topic, type }: { topic: string; type: string }): boolean {
  return isSagaTopic(topic) && [RECEIVED, DEADLINE, STEP].includes(type);
}

export function hasBegun(step: Step | undefined): step is Step {
  return step !== undefined && step.startedBy.length > 0;
}

/** Above that of every deadline that the instance has had. */
export function nextSetAt(last: Step | undefined, cause: number): number {
  return Math.max(cause, (last?.setAt ?? last?.cause ?? 0) + 1);
}

/** The event classes of a saga's topic. */
export function historyClasses(name: string) {
  function declare<Payload extends object>(type: string) {
    class SagaEntry {
      constructor(payload: Payload) {
        Object.assign(this, payload);
      }
    }
    EventType(type, { topic: sagaTopic(name), onChanged: 'ignore' })(SagaEntry);
    return SagaEntry as new (payload: Payload) => Payload;
  }
  return {
    Received: declare<Received>(RECEIVED),
    Step: declare<Step>(STEP),
    Deadline: declare<PassedDeadline>(DEADLINE),
  };
}

/** An instance's entries, by default all and newest first. It reads on only as far as it is asked. */
export async function* historyOf(
  reader: KeyReader,
  name: string,
  id: string,
  { from, order = 'newest-first' }: KeyPageOptions = {},
): AsyncGenerator<HistoryEntry> {
  if (from === 0) return;
  for (let options: KeyPageOptions | undefined = { from, limit: FIRST_PAGE }; options;) {
    const page: KeyPage = await reader.keyPage(sagaTopic(name), id, { ...options, order });
    for (const entry of page.entries) {
      if (!entry.fields) {
        const message = `Version ${entry.version} of instance ${quote(id)} has been removed from "${sagaTopic(name)}", so its state is unknown. Restore the stream.`;
        throw new StreamBusError('HISTORY_TRIMMED', message);
      }
      const envelope = readEnvelope(entry.fields, {});
      yield {
        id: entry.id,
        version: entry.version,
        type: envelope.type,
        payload: payloadOf(envelope),
        meta: envelope.meta,
        fields: entry.fields,
      };
    }
    options = page.next === undefined ? undefined : { from: page.next };
  }
}

/** The instance's last step, and its key's version. */
export async function readInstance(reader: KeyReader, name: string, id: string) {
  let version = 0;
  for await (const entry of historyOf(reader, name, id)) {
    version ||= entry.version;
    if (entry.type === STEP) return { last: entry as HistoryEntry<Step>, version };
  }
  return { last: undefined, version };
}

/** The schedule of a deadline. Its name is the step's own, so a late repeat of one step cannot replace another's. */
export function deadlineSchedule(saga: string, id: string, deadline: PassedDeadline, meta: EventMeta): DueEvent {
  const { name, setAt, dueMs } = deadline;
  const { businessId: _step, [SEALED]: _state, ...kept } = meta;
  return {
    topic: sagaTopic(saga),
    type: DEADLINE,
    key: id,
    data: JSON.stringify({ name, setAt, dueMs }),
    meta: metaJson(undefined, { ...kept, [OCCURRED_AT]: new Date(dueMs).toISOString() }),
    digest: '',
    due: { atMs: dueMs },
    name: JSON.stringify([id, name, setAt]),
  };
}
