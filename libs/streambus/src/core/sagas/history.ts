import { quote, StreamBusError } from '../errors.js';
import type { KeyReader } from '../event-store/ports.js';
import { APPEND } from '../events/append-mark.js';
import { metaJson } from '../events/encode.js';
import type { EncodedEvent, EventMeta, Owner } from '../events/entry.js';
import { payloadOf, readEnvelope } from '../events/envelope.js';
import { EventType } from '../events/event-type.js';
import { SEALED } from '../events/personal-fields.js';
import { OCCURRED_AT } from '../events/time.js';
import { KEY_PAGE_ENTRIES, type KeyEntry, type KeyPageOptions } from '../log/log.js';
import type { DueEvent } from '../scheduling/schedule.js';
import type { Role } from './definition.js';
import type { StoredState } from './state.js';

export const RECEIVED = 'saga.received';
export const DEADLINE = 'saga.deadline';
export const STEP = 'saga.step';

/** The assumed limit on clock differences between servers. Beyond it, a saga does not wait for the slower one. */
export const MAX_SKEW_MS = 60_000;

/** An event, copied to the instance that it is for. */
export interface Received {
  topic: string;
  type: string;
  /** Its entry, as it is stored. */
  fields: readonly string[];
  roles: Role[];
  /** Where the original entry is. Absent in stored format 2. */
  source?: { stream: string; id: string };
}

/** What a deadline's schedule publishes. It counts only while the instance has a deadline with this `name` and `setAt`. */
export interface PassedDeadline {
  name: string;
  setAt: number;
  dueMs: number;
}

export interface Deadline extends PassedDeadline {
  /** The deadline fires before any later event, even if its schedule is late. Absent in stored format 2. */
  inOrder?: true;
  /** Set if an operator has skipped or cancelled the deadline. It then no longer fires. */
  lost?: 'skipped' | 'cancelled';
  /** `Refusal.stored`, if a stream has refused events of this deadline's step. */
  stored?: string[];
}

/** Records that a stream refused some of a step's events. Events are listed as `<topic> <type>`. */
export interface Refusal {
  error: string;
  stored: string[];
  refused: string[];
  /** The refused step was a deadline's. The deadline then keeps its own `stored` list. */
  ofDeadline?: true;
}

/** What a step has decided, and the whole instance after it. */
export interface Step {
  /** The version of the entry that this step dealt with. With `partial`, that entry needs a further step. */
  cause: number;
  partial?: true;
  /** The methods that ran. Empty in a step that only amends the previous one. */
  methods: string[];
  /** What the step dealt with, if not the `cause` entry's event: a deadline, or an operator's action. */
  on?: string;
  /** The versions of the early events that this step also applied. */
  early?: number[];
  /** When the instance's history began. Retention keeps everything from this time on. */
  startedMs: number;
  /** The inputs whose `@StartOn` has run. Empty until the instance has begun. */
  startedBy: string[];
  /** The instance's time, and (`latest`) the highest ID among the events it has received. Absent in format 2. */
  atMs?: number;
  latest?: string;
  state: StoredState;
  /** In a saga with `@Personal` fields: the subjects of the events that the instance has had. */
  subjects?: Owner[];
  deadlines: Deadline[];
  /** The `setAt` of the deadlines that this step sets. Default: `cause`. */
  setAt?: number;
  cancelled: PassedDeadline[];
  published: EncodedEvent[];
  /** The ID of the step that decided on `published`, if that is an earlier step. */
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
const OF_ONE_ENTRY = new Set(['businessId', 'schema', OCCURRED_AT, SEALED, APPEND, '__proto__']);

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

/** The events that an earlier attempt at the step for entry `cause` has already stored. */
export function storedBefore(last: Step | undefined, cause: number): string[] | undefined {
  return last?.cause === cause && !last.refusal?.ofDeadline ? last.refusal?.stored : undefined;
}

/** A `setAt` higher than that of every deadline that the instance has had. */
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

/** An instance's entries, by default all and newest first. Pages are read lazily. */
export async function* historyOf(
  reader: KeyReader,
  name: string,
  id: string,
  { from, order = 'newest-first' }: KeyPageOptions = {},
): AsyncGenerator<HistoryEntry> {
  for (let [next, limit] = [from, FIRST_PAGE]; next !== 0; limit = KEY_PAGE_ENTRIES) {
    const page = await reader.keyPage(sagaTopic(name), id, { from: next, limit, order });
    for (const entry of page.entries) yield toHistoryEntry(entry, name, id);
    next = page.next ?? 0;
  }
}

/** The instance's last step, and its key's version. Runs before every step, so it parses no other entry. */
export async function readInstance(reader: KeyReader, name: string, id: string) {
  let version: number | undefined;
  for (let from: number | undefined, limit = FIRST_PAGE; from !== 0; limit = KEY_PAGE_ENTRIES) {
    const page = await reader.keyPage(sagaTopic(name), id, { from, limit, order: 'newest-first' });
    version ??= page.version;
    const found = page.entries.find(({ fields }) => !fields || fields[1] === STEP);
    if (found) return { last: toHistoryEntry(found, name, id) as HistoryEntry<Step>, version };
    from = page.next ?? 0;
  }
  return { last: undefined, version: version! };
}

function toHistoryEntry({ id, version, fields }: KeyEntry, saga: string, instance: string): HistoryEntry {
  if (!fields) {
    const message = `Version ${version} of instance ${quote(instance)} has been removed from "${sagaTopic(saga)}", so its state is unknown. Restore the stream.`;
    throw new StreamBusError('HISTORY_TRIMMED', message);
  }
  const envelope = readEnvelope(fields, {});
  return { id, version, type: envelope.type, payload: payloadOf(envelope), meta: envelope.meta, fields };
}

/** Adds to `carried` what passes from an entry's meta to the entries that follow from it: the context, and the trace. */
export function carriedMeta(meta: EventMeta, carried: EventMeta = {}): EventMeta {
  for (const name of Object.keys(meta))
    if (!OF_ONE_ENTRY.has(name) && meta[name] !== undefined) carried[name] = meta[name];
  return carried;
}

/** The schedule of a deadline. Its name includes `setAt`, so a repeated step cannot replace a later step's schedule. */
export function deadlineSchedule(saga: string, id: string, deadline: PassedDeadline, meta: EventMeta): DueEvent {
  const { name, setAt, dueMs } = deadline;
  return {
    topic: sagaTopic(saga),
    type: DEADLINE,
    key: id,
    data: JSON.stringify({ name, setAt, dueMs }),
    meta: metaJson(undefined, carriedMeta(meta)),
    digest: '',
    due: { atMs: dueMs },
    name: JSON.stringify([id, name, setAt]),
  };
}
