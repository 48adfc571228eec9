import { z } from 'zod';
import type { EventPlace } from '../../core/consuming/dead-letter.js';
import { hasCode } from '../../core/errors.js';
import { dedupField, fieldsToRecord } from '../../core/events/entry.js';
import { type Envelope, readEnvelope } from '../../core/events/envelope.js';
import { parseOptions } from '../../core/options.js';
import { compareIds, timeOfId } from '../../core/log/stream-id.js';
import { partitionOf, type Topic } from '../../core/topic.js';
import type { BusEnv } from '../../redis/bus-env.js';
import { GroupControl } from '../../redis/control/group-control.js';
import type { Stream } from '../../redis/namespace/keys.js';
import { businessIdOf, isoTime, readEntry, shown } from '../topics/entries.js';
import { placeOf, RecordedGroup } from '../groups/recorded-group.js';
import { findBusinessId, findId } from './find-event.js';
import { groupSteps, type TraceStep } from './group-step.js';
import { projectionSteps } from './projection-step.js';
import { type TracedAppend, tracedAppends } from './traced-append.js';

/** One event of a key, and what became of it. */
export interface TracedEvent extends EventPlace {
  /** The event's type. Null if the entry has none, or has been deleted. */
  type: string | null;
  /** The event's place among its key's events, from 1. Null if the entry has none, or has been deleted. */
  version: number | null;
  /** The event's business ID. Null if the entry has none, or has been deleted. */
  businessId: string | null;
  /** When it was published, as an ISO time. */
  at: string;
  /** The entry as it is stored. Empty if it has been deleted. */
  fields: Record<string, string>;
  /** Set if it was stored together with other events, or for a command. */
  append?: TracedAppend;
  /** One for each group and projection that reads the topic. */
  steps: TraceStep[];
}

/** A key's events, and what each group and projection has done with them. */
export interface Trace {
  topic: string;
  /** The key that was asked for, or the key of the event that was found by an ID. */
  key: string;
  /** Set if the text asked for was not a key, but the business ID or command ID of one of these events. */
  foundByBusinessId?: string;
  /** Set if the text asked for was the stream ID of one of these events. */
  foundById?: string;
  /** How many events the bus has published for the key. */
  version: number;
  /** The latest events, oldest first. An event that blocks the key is always included, however old it is. */
  events: TracedEvent[];
  /** The `upTo` that gives the events before these, if there are any. */
  earlier?: number;
  /** The `upTo` that gives the events after these, if there are any. */
  later?: number;
  /**
   * Set if Postgres could not be reached, to the error's message. The trace then has only what Redis holds: older
   * events may be missing, and personal fields stay hidden.
   */
  incomplete?: string;
}

/** Which of a key's events to trace. */
export interface TraceQuery {
  /** The newest version to show. Default: the key's latest. */
  upTo?: number;
  /** Default 50, at most 250. */
  limit?: number;
}

const querySchema = z.strictObject({ upTo: z.int().min(1).optional(), limit: z.int().min(1).max(250).default(50) });

/** Reads through the key's index and gates, so its cost does not depend on the size of the topic. */
export class Tracer {
  constructor(private readonly env: BusEnv) {}

  async trace(topic: string, text: string, query: TraceQuery): Promise<Trace> {
    const { env } = this;
    try {
      return await this.find(topic, text, query);
    } catch (error) {
      if (!hasCode(error, 'ARCHIVE_UNAVAILABLE', 'KEYS_UNAVAILABLE')) throw error;
      const trace = await new Tracer({ ...env, log: env.recent, reveals: false }).find(topic, text, query);
      if (trace.events.length === 0) throw error;
      return { ...trace, incomplete: error.message };
    }
  }

  /** Whether the key has events. A key written only by another program is found only while a group holds it. */
  async knowsKey(topic: Topic, key: string): Promise<boolean> {
    const { version, events } = await this.traceKey(topic, await RecordedGroup.list(this.env, topic.name), key, {
      limit: 1,
    });
    return version > 0 || events.length > 0;
  }

  private async find(topicName: string, text: string, query: TraceQuery): Promise<Trace> {
    const { upTo, limit } = parseOptions(querySchema, query, 'Tracing a key');
    const topic = await this.env.topics.find(topicName);
    const groups = await RecordedGroup.list(this.env, topic.name);
    const byKey = await this.traceKey(topic, groups, text, { upTo, limit });
    if (byKey.version > 0 || byKey.events.length > 0) return byKey;

    const byBusinessId = await findBusinessId(this.env, topic, text);
    const found = byBusinessId ?? (await findId(this.env, topic, text));
    if (!found) return byKey;
    const { stream, id, entry } = found;
    // The page is centred on the event, so that it shows what the event waits for and what waits for it.
    const around = entry.version && Math.max(limit, entry.version + Math.floor(limit / 2));
    const trace =
      entry.key === undefined
        ? { ...byKey, events: await this.describe(stream, groups, '', new Map([[id, entry]])) }
        : await this.traceKey(topic, groups, entry.key, { upTo: upTo ?? around, limit });
    return { ...trace, ...(byBusinessId ? { foundByBusinessId: text } : { foundById: id }) };
  }

  private async traceKey(topic: Topic, groups: RecordedGroup[], key: string, query: TraceQuery): Promise<Trace> {
    const { env } = this;
    const stream = env.topics.streams(topic)[partitionOf(key, topic.partitions)]!;
    const options = { from: query.upTo, limit: query.limit, order: 'newest-first' } as const;
    const page = await env.log.keyPage(topic.name, key, options);
    const described = page.entries.map(
      async ({ id, fields }) => [id, fields && readEnvelope(await shown(env, fields), topic)] as const,
    );
    const entries = new Map(await Promise.all(described));
    for (const { storedAs } of groups) {
      const { deadHolder, firstWaiting } = await this.inspect(stream, storedAs, key, new Map());
      const head = deadHolder ?? firstWaiting;
      if (head !== undefined && !entries.has(head)) entries.set(head, await readEntry(env, stream, head));
    }
    const events = await this.describe(stream, groups, key, entries);
    const { version, next } = page;
    const newest = page.entries[0]?.version ?? version;
    const later = newest < version && { later: Math.min(version, newest + query.limit!) };
    return { topic: topic.name, key, version, events, ...(next && { earlier: next }), ...later };
  }

  private async describe(
    stream: Stream,
    groups: RecordedGroup[],
    key: string,
    entries: Map<string, Envelope | undefined>,
  ): Promise<TracedEvent[]> {
    const readers = await Promise.all(
      groups.map(async ({ name, storedAs, record, flow }) =>
        groupSteps(name, record, await this.inspect(stream, storedAs, key, entries), await flow.status(record)),
      ),
    );
    for (const steps of readers) {
      for (const step of steps.values()) {
        if (step.behind === undefined) continue;
        const [entry, { error } = {}] = [entries.get(step.behind), steps.get(step.behind)];
        const { ref } = placeOf({ stream }, step.behind);
        step.blocker = { ref, type: entry?.type ?? null, businessId: businessIdOf(entry), ...(error && { error }) };
      }
    }
    readers.push(...(await projectionSteps(this.env, stream, [...entries.keys()])));
    const appends = await tracedAppends(this.env.log, stream, entries);
    return [...entries]
      .toSorted(([a], [b]) => compareIds(a, b))
      .map(([id, entry]) => ({
        ...placeOf({ stream }, id),
        type: entry?.type ?? null,
        version: entry?.version ?? null,
        businessId: businessIdOf(entry),
        at: isoTime(timeOfId(id)),
        fields: fieldsToRecord(entry?.fields ?? []),
        ...(appends.has(id) && { append: appends.get(id) }),
        steps: readers.map((steps) => steps.get(id)!),
      }));
  }

  private async inspect(stream: Stream, group: string, key: string, found: Map<string, Envelope | undefined>) {
    const entries = [...found].map(([id, entry]) => {
      const type = entry?.type ?? '';
      return { id, type, ledgerField: dedupField(type, businessIdOf(entry) ?? '').toWellFormed() };
    });
    const target = new GroupControl(this.env, stream, group);
    const read = (gate?: string) => target.inspect({ key: key.toWellFormed(), gate, entries });
    const facts = await read();
    // An entry stored without a key looks done here if it waits under a key that the group derived. Find that gate.
    const [id, entry] = Object.entries(facts.entries)[0] ?? [];
    if (key !== '' || entry?.place !== 'done' || entry.at !== undefined) return facts;
    const gate = await target.searchGate(id!);
    return gate === undefined ? facts : read(gate);
  }
}
