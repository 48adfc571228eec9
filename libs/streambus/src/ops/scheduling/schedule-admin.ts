import { z } from 'zod';
import { quote, StreamBusError } from '../../core/errors.js';
import { parseOptions } from '../../core/options.js';
import { parseScheduleId, scheduleIdOf } from '../../core/scheduling/schedule.js';
import { compareIds, ZERO_ID } from '../../core/log/stream-id.js';
import type { EventRef } from '../../core/topic.js';
import type { BusEnv } from '../../redis/bus-env.js';
import type { Stream } from '../../redis/namespace/keys.js';
import { cancelSchedule } from '../../redis/scheduling/cancel-schedule.js';
import { GIVEN_NAME } from '../../redis/scheduling/redis-schedules.js';
import { scheduleListOf } from '../../redis/scheduling/archived-schedule-list.js';
import { readRecord } from '../../redis/scheduling/schedule-record.js';

/** How many schedules a topic has. */
export interface ScheduleCount {
  topic: string;
  /** Waiting for their time. */
  scheduled: number;
  /** Came due and could not be published. They stay until they are cancelled. */
  refused: number;
}

/** An event that has been scheduled and not published. */
export interface ScheduledEvent {
  /** Pass this to `StreamBus.cancel` or `BusAdmin.cancelSchedule`. */
  scheduleId: string;
  topic: string;
  /** When the event is due, as an ISO time by Redis's clock. */
  dueAt: string;
  /** `'refused'`: the event came due and could not be published. It stays until it is cancelled. */
  state: 'waiting' | 'refused';
  /** Empty, like `data`, if the record in Redis is damaged. */
  type: string;
  key?: string;
  businessId?: string;
  /** What `schedule` was given as `name`. */
  name?: string;
  /** The payload as JSON. */
  data: string;
}

/** Which schedules to list. */
export interface ScheduleQuery {
  /** Default: all topics. */
  topic?: string;
  /** Default `'waiting'`. */
  state?: 'waiting' | 'refused';
  /** From the previous page. */
  cursor?: string;
  /** Default 100, at most 1,000. A page of large events has fewer. */
  limit?: number;
}

/** Schedules, earliest first. `cursor` is absent on the last page. */
export interface SchedulePage {
  items: ScheduledEvent[];
  /** Pass it in the next query. */
  cursor?: string;
}

/** Lists are ordered by due time, then stream, then ID. */
type Position = Required<EventRef> & { dueMs: number };
type Row = Position & { record: string };

const CANCEL_TIMEOUT_MS = 5_000;

const querySchema = z.strictObject({
  topic: z.string().optional(),
  state: z.enum(['waiting', 'refused']).default('waiting'),
  cursor: z.string().optional(),
  limit: z.int().min(1).max(1_000).default(100),
});

/** Looks at a namespace's schedules, and cancels them. Needs no application code. */
export class ScheduleAdmin {
  constructor(private readonly env: BusEnv) {}

  /** One row for every topic. */
  async counts(): Promise<ScheduleCount[]> {
    const { topics } = this.env;
    const total = async (streams: Stream[], state: ScheduledEvent['state']) => {
      const counts = await Promise.all(streams.map((stream) => scheduleListOf(this.env, stream).count(state)));
      return counts.reduce((sum, count) => sum + count, 0);
    };
    return Promise.all(
      (await topics.list()).map(async (topic) => {
        const streams = topics.streams(topic);
        const [scheduled, refused] = await Promise.all([total(streams, 'waiting'), total(streams, 'refused')]);
        return { topic: topic.name, scheduled, refused };
      }),
    );
  }

  /** Fails with `NOT_FOUND` for an unknown topic, and with `INVALID_RANGE` for a bad cursor. */
  async list(query: ScheduleQuery = {}): Promise<SchedulePage> {
    const { topic, state, cursor, limit } = parseOptions(querySchema, query, 'Listing schedules');
    const after = cursor === undefined ? undefined : parseCursor(cursor);
    const { topics } = this.env;
    const listed = topic === undefined ? await topics.list() : [await topics.find(topic)];

    let rows: Row[] = [];
    let more = false;
    // The earliest last row of any stream that has more rows. Beyond it, the merged order is not known.
    let horizon: Row | undefined;
    for (const stream of listed.flatMap((each) => topics.streams(each))) {
      const part = await this.read(stream, state, after, limit);
      const last = part.rows.at(-1)!;
      if (part.more && (!horizon || compare(last, horizon) < 0)) horizon = last;
      const merged = [...rows, ...part.rows].toSorted(compare);
      rows = merged.filter((row) => !horizon || compare(row, horizon) <= 0).slice(0, limit);
      more ||= part.more || merged.length > rows.length;
    }
    const items = rows.map((row) => toScheduledEvent(row, state));
    return more ? { items, cursor: cursorAfter(items.at(-1)!) } : { items };
  }

  /** Whether the schedule was waiting or refused, and is now removed. Fails with `NOT_FOUND` for a malformed ID. */
  cancel(scheduleId: string): Promise<boolean> {
    return cancelSchedule(this.env, scheduleId, CANCEL_TIMEOUT_MS);
  }

  /** Makes the schedules of one due time due now. */
  async hurry(dueAt: string): Promise<void> {
    const { topics } = this.env;
    for (const stream of (await topics.list()).flatMap((topic) => topics.streams(topic))) {
      await scheduleListOf(this.env, stream).hurry(Date.parse(dueAt));
    }
  }

  private async read(stream: Stream, state: ScheduledEvent['state'], after: Position | undefined, limit: number) {
    const place = { topic: stream.topic.name, partition: stream.partition };
    const side = after ? compareStreams(place, after) : 1;
    const start = { dueMs: after?.dueMs ?? 0, id: side > 0 ? ZERO_ID : side < 0 ? '+' : after!.id };
    const { more, rows } = await scheduleListOf(this.env, stream).list(state, start, limit);
    return { more, rows: rows.map((row): Row => ({ ...place, ...row })) };
  }
}

function compareStreams(a: Pick<Position, 'topic' | 'partition'>, b: Position): number {
  return a.topic === b.topic ? a.partition - b.partition : a.topic < b.topic ? -1 : 1;
}

function compare(a: Position, b: Position): number {
  return a.dueMs - b.dueMs || compareStreams(a, b) || compareIds(a.id, b.id);
}

export function cursorAfter({ dueAt, scheduleId }: ScheduledEvent): string {
  return `${Date.parse(dueAt)}/${scheduleId}`;
}

function parseCursor(cursor: string): Position {
  const match = /^(\d{1,15})\/([\w.-]+:\d{1,3}@\d{1,15}-\d{1,15})$/.exec(cursor);
  if (match) return { ...parseScheduleId(match[2]), dueMs: Number(match[1]) };
  throw new StreamBusError(
    'INVALID_RANGE',
    `${quote(cursor)} is not a cursor. Pass the "cursor" of the previous page.`,
  );
}

function toScheduledEvent(row: Row, state: ScheduledEvent['state']): ScheduledEvent {
  const dueAt = new Date(row.dueMs).toISOString();
  return { scheduleId: scheduleIdOf(row), topic: row.topic, dueAt, state, ...describeRecord(row.record) };
}

function describeRecord(record: string): Pick<ScheduledEvent, 'type' | 'key' | 'businessId' | 'name' | 'data'> {
  const { event, name } = readRecord(record) ?? {};
  // Still listed, so that it can be cancelled.
  if (!event) return { type: '', data: '' };
  const { type, key, businessId, data } = event;
  return { type, key, businessId, ...(name?.startsWith(GIVEN_NAME) && { name: name.slice(GIVEN_NAME.length) }), data };
}
