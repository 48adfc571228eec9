import { hash } from 'node:crypto';
import type { KeyReader } from '../event-store/ports.js';
import { metaJson } from '../events/encode.js';
import type { EncodedEvent, EventMeta } from '../events/entry.js';
import type { EventSink } from '../publishing/ports.js';
import type { Schedules } from '../scheduling/schedule.js';
import {
  deadlineSchedule,
  type HistoryEntry,
  historyOf,
  nextSetAt,
  readInstance,
  sagaTopic,
  STEP,
  type Step,
} from './history.js';
import { listingOf } from './listing.js';
import type { KeyPageOptions } from '../log/log.js';

export interface InstanceParts {
  reader: KeyReader;
  sink: EventSink;
  schedules: Pick<Schedules, 'addWithinStream'>;
}

export type StoredStep = Pick<HistoryEntry<Step>, 'id' | 'version' | 'payload' | 'meta'>;

/** One saga instance's history. Steps and operators use it to read, store and carry out steps. */
export class Instance {
  constructor(
    private readonly parts: InstanceParts,
    /** The name under which the saga is stored. */
    private readonly saga: string,
    readonly id: string,
  ) {}

  read(): ReturnType<typeof readInstance> {
    return readInstance(this.parts.reader, this.saga, this.id);
  }

  history(options?: KeyPageOptions): AsyncGenerator<HistoryEntry> {
    return historyOf(this.parts.reader, this.saga, this.id, options);
  }

  /**
   * Stores a step as the entry after `version`, or fails with `VERSION_CONFLICT`. Also removes from the `'waiting'`
   * list the saga's IDs that have waited since before `expiredMs`.
   */
  async store(
    step: Step,
    encoded: EncodedEvent,
    meta: EventMeta,
    version: number,
    expiredMs?: number,
  ): Promise<StoredStep> {
    const instance = { id: this.id, listing: listingOf(step), expiredMs };
    const [receipt] = await this.parts.sink.append([encoded], { expected: [{ key: this.id, version }], instance });
    return { id: receipt!.id, version: version + 1, payload: step, meta };
  }

  /** Needs no JSON check: everything in a step has passed one already. */
  encode(step: Step, meta: EventMeta): EncodedEvent {
    return {
      topic: sagaTopic(this.saga),
      type: STEP,
      data: JSON.stringify(step),
      key: this.id,
      meta: metaJson(undefined, meta),
      digest: '',
    };
  }

  /** Stores a step that reuses an earlier step's stored state. Pass that step's `meta`, which has its personal data. */
  amend(step: Step, meta: EventMeta, version: number, expiredMs?: number): Promise<StoredStep> {
    return this.store(step, this.encode(step, meta), meta, version, expiredMs);
  }

  /** Publishes the step's events. Safe to repeat within `forMs`: nothing is published twice. */
  publish({ id, payload: { published, decidedIn = id } }: StoredStep, forMs: number): Promise<unknown> | undefined {
    if (published.length === 0) return undefined;
    const mark = hash('sha256', JSON.stringify([this.saga, this.id, decidedIn]), 'base64url').slice(0, 22);
    return this.parts.sink.append(
      published.map((event, place) => ({ ...event, once: { token: `step ${mark} ${place}`, forMs } })),
      { reportsStored: true },
    );
  }

  /** Adds and removes the step's deadline schedules. Safe to repeat: a deadline published twice counts once. */
  schedule({ payload: step, meta }: StoredStep): Promise<unknown> | undefined {
    const { saga, id } = this;
    const added = step.deadlines.filter(({ setAt, lost }) => setAt === (step.setAt ?? step.cause) && !lost);
    if (added.length + step.cancelled.length === 0) return undefined;
    return this.parts.schedules.addWithinStream([
      ...step.cancelled.map((deadline) => ({ ...deadlineSchedule(saga, id, deadline, meta), due: undefined })),
      ...added.map((deadline) => deadlineSchedule(saga, id, deadline, meta)),
    ]);
  }
}

/** A step that changes nothing: it has the state of `last`, or an empty state if there is no step yet. */
export function unchanged(last: Step | undefined, cause: number, startedMs: number): Step {
  const { startedBy = [], state = { fields: {} }, deadlines = [], ended = false, atMs, latest, refusal } = last ?? {};
  const kept = { startedMs: last?.startedMs ?? startedMs, startedBy, atMs, latest, state, deadlines, refusal, ended };
  return {
    cause,
    methods: [],
    ...kept,
    subjects: last?.subjects,
    setAt: nextSetAt(last, cause),
    cancelled: [],
    published: [],
  };
}
