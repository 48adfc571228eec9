import type { EventPlace } from '../../core/consuming/dead-letter.js';
import { parseOptions } from '../../core/options.js';
import type { BusEnv } from '../../redis/bus-env.js';
import type { GroupControl } from '../../redis/control/group-control.js';
import { businessIdOf, isoTime, readEntry } from '../topics/entries.js';
import { type PageQuery, pageSchema } from './paging.js';
import { placeOf, type RecordedGroup } from './recorded-group.js';

const newestFirst = (a: { atMs: number }, b: { atMs: number }) => b.atMs - a.atMs;
const earliestDueFirst = (a: { dueMs: number }, b: { dueMs: number }) => a.dueMs - b.dueMs;

/** An entry that a group has fetched and not finished. */
export interface PendingEntry extends EventPlace {
  /** The consumer that holds it; empty once it has been handed back. */
  owner: string;
  /** The time since its owner fetched or last renewed it; 0 without an owner. */
  idleMs: number;
  /** Redis's delivery count. */
  deliveries: number;
}

/** An event that a group has finished. */
export interface CompletedEvent extends EventPlace {
  /** The event's type. Null if the entry has none, or has been trimmed. */
  type: string | null;
  /** The event's key. Null if the entry has none, or has been trimmed. */
  key: string | null;
  /** The event's business ID. Null if the entry has none, or has been trimmed. */
  businessId: string | null;
  /** When it was acknowledged, as an ISO time. */
  at: string;
}

export async function listPending(group: RecordedGroup, query: PageQuery): Promise<PendingEntry[]> {
  const { after, limit } = parseOptions(pageSchema, query, 'Listing pending entries');
  const page: PendingEntry[] = [];
  for (const { target, after: afterId } of group.streamsAfter(after)) {
    if (page.length === limit) break;
    const rows = await target.pending(afterId, limit - page.length);
    page.push(...rows.map((row) => ({ ...placeOf(target, row.id), ...row })));
  }
  return page;
}

/** `from` is the number of rows to skip, here and in the functions below. */
export async function listRecent(
  env: BusEnv,
  group: RecordedGroup,
  query: PageQuery,
  from = 0,
): Promise<CompletedEvent[]> {
  const { limit } = parseOptions(pageSchema.omit({ after: true }), query, 'Listing completed events');
  const rows = await someRows(
    env,
    group,
    { from, limit },
    (target: GroupControl, most: number) => target.recent(most),
    newestFirst,
  );
  return rows.map(({ event, atMs }) => ({ ...event, at: isoTime(atMs) }));
}

/** An event that has failed, and will run again. */
export interface WaitingRetry extends Omit<CompletedEvent, 'at'> {
  /** Attempts spent so far. */
  attempts: number;
  /** The last failure's message. */
  error: string;
  /** When it may run again, as an ISO time. */
  dueAt: string;
}

export async function listRetries(
  env: BusEnv,
  group: RecordedGroup,
  query: PageQuery,
  { from = 0, error: sought = '' } = {},
): Promise<WaitingRetry[]> {
  const { limit } = parseOptions(pageSchema.omit({ after: true }), query, 'Listing retries');
  const read = (target: GroupControl, most: number) =>
    target.retries(most, ({ error }) => error.toLowerCase().includes(sought.toLowerCase()));
  const rows = await someRows(env, group, { from, limit }, read, earliestDueFirst);
  return rows.map(({ event, attempts, error, dueMs }) => ({ ...event, attempts, error, dueAt: isoTime(dueMs) }));
}

/** The latest events that an operator has skipped or cancelled, newest first. */
export async function listDropped(env: BusEnv, group: RecordedGroup, page: { from: number; limit: number }) {
  const rows = await someRows(
    env,
    group,
    page,
    (target: GroupControl, most: number) => target.dropped(most),
    newestFirst,
  );
  return rows.map(({ event, outcome, atMs }) => ({ ...event, outcome, at: isoTime(atMs) }));
}

/** Merges the rows of all the group's streams, and gives a page of them, each with its event. */
async function someRows<Row extends { id: string }>(
  env: BusEnv,
  { targets }: RecordedGroup,
  { from, limit }: { from: number; limit: number },
  read: (target: GroupControl, most: number) => Promise<Row[]>,
  order: (a: Row, b: Row) => number,
) {
  const streams = await Promise.all(
    targets.map(async (target) => (await read(target, from + limit)).map((row) => ({ ...row, target }))),
  );
  const page = streams
    .flat()
    .toSorted(order)
    .slice(from, from + limit);
  return Promise.all(page.map(async (row) => ({ ...row, event: await describe(env, row.target, row.id) })));
}

export async function describe(
  env: BusEnv,
  target: Pick<GroupControl, 'stream'>,
  id: string,
): Promise<Omit<CompletedEvent, 'at'>> {
  const entry = await readEntry(env, target.stream, id);
  return {
    ...placeOf(target, id),
    type: entry?.type ?? null,
    key: entry?.key ?? null,
    businessId: businessIdOf(entry),
  };
}
