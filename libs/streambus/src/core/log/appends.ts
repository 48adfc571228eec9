import { APPEND } from '../events/append-mark.js';
import { readEnvelope } from '../events/envelope.js';
import type { Interval } from './intervals.js';
import type { Log, LogEntry, LogQuery, StreamRef } from './log.js';
import { compareIds, shiftedId } from './stream-id.js';

const IN_META = `"${APPEND}"`;

/** The ID range of an entry's append, if it has several events. The IDs are consecutive within one millisecond. */
export function appendOf({ id, fields }: { id: string; fields: readonly string[] }): Interval | undefined {
  if (fields.at(-2) !== 'meta' || !fields.at(-1)!.includes(IN_META)) return undefined;
  const [place = 1, size = 1] = readEnvelope(fields, {}).append ?? [];
  return size > 1 ? [shiftedId(id, 1 - place), shiftedId(id, size - place)] : undefined;
}

/** Reads a page that does not end inside an append, even if that exceeds the query's size or last ID. */
export async function wholePage<Page extends { entries: LogEntry[]; ended: boolean }>(
  read: (query: LogQuery) => Promise<Page>,
  query: LogQuery,
): Promise<Page> {
  const page = await read(query);
  let { entries } = page;
  const to = entries.length > 0 ? appendOf(entries.at(-1)!)?.[1] : undefined;
  while (to !== undefined && compareIds(entries.at(-1)!.id, to) < 0) {
    const rest = await read({ ...query, after: entries.at(-1)!.id, to, reaches: to });
    entries = entries.concat(rest.entries);
    if (rest.ended) break;
  }
  if (entries === page.entries) return page;
  return { ...page, entries, ended: page.ended || compareIds(to!, query.to) >= 0 };
}

/** Widens a range so that neither end cuts an append. */
export async function widened(log: Log, stream: StreamRef, [from, to]: Interval): Promise<Interval> {
  if (compareIds(from, to) > 0) return [from, to];
  const around = async (id: string): Promise<Interval> => {
    const fields = await log.entry(stream, id);
    return (fields && appendOf({ id, fields })) ?? [id, id];
  };
  return [(await around(from))[0], (await around(to))[1]];
}
