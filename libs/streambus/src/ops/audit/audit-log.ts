import { z } from 'zod';
import { quote } from '../../core/errors.js';
import { payloadOf, readEnvelope } from '../../core/events/envelope.js';
import { pagesBackwards } from '../../core/log/backwards.js';
import type { LogEntry, StreamRef } from '../../core/log/log.js';
import { invalidRange } from '../../core/log/range.js';
import { parseOptions } from '../../core/options.js';
import { AUDIT_TOPIC, type AuditRecord, BEGUN, ENDED } from '../../core/reporting/audit.js';
import { parseEventRef } from '../../core/topic.js';
import type { BusEnv } from '../../redis/bus-env.js';

/**
 * Which changes to list. A change must match every filter that is given.
 *
 * @inline
 */
export interface AuditQuery {
  /** The exact user name. */
  user?: string;
  /** The exact action, such as `skip`. */
  action?: string;
  /** The exact target, such as `group billing`. */
  target?: string;
  /** Text that the reason, the details or the list of events contains, such as an event's ID. */
  text?: string;
  /** From the previous page. */
  cursor?: string;
  /** Default 100, at most 1,000. */
  limit?: number;
}

/**
 * A page of the audit log, most recently ended change first. One call searches about 20,000 changes, so a page can be
 * short and still have a `cursor`.
 */
export interface AuditPage {
  items: AuditRecord[];
  /** Pass it in the next query. Absent on the last page. */
  cursor?: string;
}

const MOST_SEARCHED = 40_000;
const querySchema = z
  .strictObject({ user: z.string(), action: z.string(), target: z.string(), text: z.string(), cursor: z.string() })
  .partial()
  .extend({ limit: z.int().min(1).max(1_000).default(100) });
/** Another program may have written to the topic. */
const recordSchema = z.looseObject({
  id: z.string().regex(/^\w+$/),
  at: z.iso.datetime(),
  action: z.string(),
  target: z.string(),
  details: z.record(z.string(), z.unknown()),
});

export async function readAuditLog(env: BusEnv, query: AuditQuery): Promise<AuditPage> {
  const { cursor, limit, ...filter } = parseOptions(querySchema, query, 'Listing changes');
  if (cursor !== undefined && !/^\d+-\d+(\.\w+)*$/.test(cursor))
    throw invalidRange(`${quote(cursor)} is not a cursor. Pass the "cursor" of the previous page.`);
  const topic = await env.topics.lookUp(AUDIT_TOPIC);
  if (!topic) return { items: [] };

  // A cursor holds the last entry read, and the IDs of listed changes whose begin record is still to be read.
  const [before, ...listedBefore] = cursor?.split('.') ?? [];
  const [items, listed, open] = [[] as AuditRecord[], new Set(listedBefore), new Set(listedBefore)];
  let [last, searched] = [before, 0];
  for await (const entries of pagesOf(env, env.topics.streams(topic)[0]!, before)) {
    if (entries instanceof Error) {
      // Return what Redis has; the next page then throws the archive's error.
      if (items.length === 0) throw entries;
      return { items, cursor: [last, ...open].join('.') };
    }
    for (const { id, fields } of entries) {
      const { type, record } = readRecord(fields);
      const isNew = record !== undefined && !listed.has(record.id) && matches(record, filter);
      if ((isNew && items.length === limit) || ++searched > MOST_SEARCHED)
        return { items, cursor: [last, ...open].join('.') };
      last = id;
      if (record && type === BEGUN) open.delete(record.id);
      if (!isNew) continue;
      items.push(record);
      listed.add(record.id);
      if (type === ENDED) open.add(record.id);
    }
  }
  return { items };
}

/** First what Redis has, and then what only the archive has, or why that cannot be read. */
async function* pagesOf(
  env: BusEnv,
  stream: StreamRef,
  before: string | undefined,
): AsyncGenerator<LogEntry[] | Error> {
  let last = before;
  for await (const entries of pagesBackwards(env.recent, stream, last)) {
    yield entries;
    last = entries.at(-1)!.id;
  }
  try {
    yield* pagesBackwards(env.log, stream, last);
  } catch (error) {
    yield error as Error;
  }
}

function readRecord(fields: string[]): { type?: string | undefined; record?: AuditRecord | undefined } {
  try {
    const envelope = readEnvelope(fields, {});
    return { type: envelope.type, record: recordSchema.parse(payloadOf(envelope)) as unknown as AuditRecord };
  } catch {
    return {};
  }
}

function matches(record: AuditRecord, { text, ...whole }: Omit<AuditQuery, 'cursor' | 'limit'>): boolean {
  if (Object.entries(whole).some(([name, value]) => value !== undefined && record[name as 'user'] !== value))
    return false;
  const texts = [record.reason, ...Object.values(record.details), ...(record.events ?? [])];
  // Match event IDs as whole words, since one ID can be a prefix of another.
  const has = parseEventRef(text ?? '')
    ? (each: string) =>
        each.split(' ').some((word) => word === text || word.endsWith(`/${text}`) || text!.endsWith(`/${word}`))
    : (each: string) => each.toLowerCase().includes(text!.toLowerCase());
  return !text || texts.some((each) => typeof each === 'string' && has(each));
}
