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

/** An event, copied to the instance that it is for. */
export interface Received {
  topic: string;
  type: string;
  /** Its entry, as it is stored. */
  fields: readonly string[];
  roles: Role[];
}

/** `setAt` is the version of the entry whose step set it. Only an instance that still has that deadline hears of it. */
export interface Deadline {
  name: string;
  setAt: number;
  dueMs: number;
}

/** What a step has decided, and the whole instance after it. */
export interface Step {
  /** The version of the entry that it dealt with, and the methods that ran. */
  cause: number;
  methods: string[];
  first: boolean;
  startedMs: number;
  /** The inputs whose `@StartOn` has run. */
  startedBy: string[];
  state: StoredState;
  deadlines: Deadline[];
  cancelled: Deadline[];
  published: EncodedEvent[];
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

const FIRST_PAGE = 4;

export function sagaTopic(name: string): string {
  return `saga.${name}`;
}

export function isSagaEntry({ topic, type }: { topic: string; type: string }): boolean {
  return topic.startsWith(sagaTopic('')) && [RECEIVED, DEADLINE, STEP].includes(type);
}

/** For a step that opens an instance, the instance's start. Null for one that ends it, and undefined for any other event. */
export function instanceChangeOf({ topic, type, data }: EncodedEvent): number | null | undefined {
  if (type !== STEP || !isSagaEntry({ topic, type })) return undefined;
  const { first, ended, startedMs } = JSON.parse(data) as Step;
  if (first) return ended ? undefined : startedMs;
  return ended ? null : undefined;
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
  return { Received: declare<Received>(RECEIVED), Step: declare<Step>(STEP), Deadline: declare<Deadline>(DEADLINE) };
}

/** An instance's entries, newest first. It reads on only as far as it is asked. */
export async function* historyOf(reader: KeyReader, name: string, id: string): AsyncGenerator<HistoryEntry> {
  for (let options: KeyPageOptions | undefined = { limit: FIRST_PAGE }; options;) {
    const page: KeyPage = await reader.keyPage(sagaTopic(name), id, { ...options, order: 'newest-first' });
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

/** The instance's last step, the entries since, oldest first, and its key's version. A search that proves long asks `goOn`. */
export async function readInstance(reader: KeyReader, name: string, id: string, goOn?: () => Promise<boolean>) {
  const since: HistoryEntry[] = [];
  let last: HistoryEntry<Step> | undefined;
  for await (const entry of historyOf(reader, name, id)) {
    if (entry.type === STEP) {
      last = entry as HistoryEntry<Step>;
      break;
    }
    if (since.push(entry) === FIRST_PAGE && goOn && !(await goOn())) break;
  }
  return { last, since: since.toReversed(), version: (since[0] ?? last)?.version ?? 0 };
}

/** The schedule of a deadline. Its name is the step's own, so a late repeat of one step cannot replace another's. */
export function deadlineSchedule(saga: string, id: string, deadline: Deadline, meta: EventMeta): DueEvent {
  const { businessId: _step, [SEALED]: _state, ...kept } = meta;
  return {
    topic: sagaTopic(saga),
    type: DEADLINE,
    key: id,
    data: JSON.stringify(deadline),
    meta: metaJson(undefined, { ...kept, [OCCURRED_AT]: new Date(deadline.dueMs).toISOString() }),
    digest: '',
    due: { atMs: deadline.dueMs },
    name: JSON.stringify([id, deadline.name, deadline.setAt]),
  };
}
