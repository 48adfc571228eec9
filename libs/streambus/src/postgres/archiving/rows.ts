import type { ArchiveEntry } from '../../core/archiving/ports.js';
import { entryFields } from '../../core/events/entry.js';

/** Joins the values of a column. JSON never holds it raw, so neither side has to escape or parse a payload. */
export const SEPARATOR = '\x1f';
const MAX_BIGINT = 2n ** 63n - 1n;

type Text = string | null;

/** `place` is null in the row that is no entry. */
export type EntryRow = Record<'id' | 'type' | 'data' | 'key' | 'version' | 'meta' | 'fields' | 'place', Text>;

/** Whether a text column can hold it, and it can travel between separators. */
function isPlain(text: string): boolean {
  return text !== '' && !text.includes('\0') && !text.includes(SEPARATOR);
}

/** A key as its column holds it: itself, or U+0001 and its JSON if it is not plain. */
export function storedKey(key: string): string {
  return isPlain(key) && !key.startsWith('\x01') ? key : `\x01${JSON.stringify(key)}`;
}

/** As APPEND takes them. An entry that the other columns could not give back exactly is also kept whole, in `fields`. */
export function columnsOf(entries: readonly ArchiveEntry[]): string[] {
  const columns: string[][] = Array.from({ length: 9 }, () => []);
  for (const { id, fields, type, key, version, occurredAt } of entries) {
    const valueOf = (field: string) => fields.find((_, place) => place % 2 === 1 && fields[place - 1] === field);
    const plain = (text: string | undefined) => (text !== undefined && isPlain(text) ? text : undefined);
    const [ms, sequence] = id.split('-');
    const own = {
      type: plain(type),
      data: plain(valueOf('data')),
      key: key && storedKey(key),
      meta: plain(valueOf('meta')),
    };
    const usual = own.type && own.data && entryFields(own.type, own.data, own.key, version?.toString(), own.meta);
    const exact = usual && usual.length === fields.length && usual.every((text, place) => text === fields[place]);
    const occurredMs = occurredAt.getTime() === Number(ms) ? undefined : occurredAt.getTime();
    const values = [
      ms,
      sequence,
      occurredMs,
      version,
      own.key,
      own.type,
      own.data,
      own.meta,
      exact ? '' : JSON.stringify(fields),
    ];
    values.forEach((value, column) => columns[column]!.push(String(value ?? '')));
  }
  return columns.map((values) => values.join(SEPARATOR));
}

export function fieldsOfRow({ type, data, key, version, meta, fields }: EntryRow): string[] {
  if (fields !== null) return JSON.parse(fields) as string[];
  return entryFields(type!, data!, key ?? undefined, version ?? undefined, meta ?? undefined);
}

/** An ID as a bound for two bigint columns. */
export function boundOf(id: string): string[] {
  return id.split('-').map((part) => String(BigInt(part) > MAX_BIGINT ? MAX_BIGINT : part));
}
