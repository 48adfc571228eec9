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

export function keyOfStored(stored: string): string {
  return stored.startsWith('\x01') ? (JSON.parse(stored.slice(1)) as string) : stored;
}

/** As APPEND takes them. An entry that the other columns could not give back exactly is also kept whole, in `fields`. */
export function columnsOf(entries: readonly ArchiveEntry[]): string[] {
  const rows = entries.map(valuesOf);
  return rows[0]!.map((_, column) => rows.map((values) => values[column]).join(SEPARATOR));
}

function valuesOf(entry: ArchiveEntry): (string | number | undefined)[] {
  const { id, fields, version, occurredAt } = entry;
  const [type, data, meta] = [plain(entry.type), plain(valueOf(fields, 'data')), plain(valueOf(fields, 'meta'))];
  const key = entry.key && storedKey(entry.key);
  const usual = type && data && entryFields(type, data, key, version?.toString(), meta);
  const exact = usual && usual.length === fields.length && usual.every((text, place) => text === fields[place]);
  const [ms, sequence] = id.split('-');
  const occurredMs = occurredAt.getTime() === Number(ms) ? undefined : occurredAt.getTime();
  return [ms, sequence, occurredMs, version, key, type, data, meta, exact ? undefined : JSON.stringify(fields)];
}

function plain(text: string | undefined): string | undefined {
  return text !== undefined && isPlain(text) ? text : undefined;
}

function valueOf(fields: readonly string[], name: string): string | undefined {
  for (let place = 0; place < fields.length; place += 2) if (fields[place] === name) return fields[place + 1];
  return undefined;
}

export function fieldsOfRow({ type, data, key, version, meta, fields }: EntryRow): string[] {
  if (fields !== null) return JSON.parse(fields) as string[];
  return entryFields(type!, data!, key ?? undefined, version ?? undefined, meta ?? undefined);
}

/** An ID as a bound for two bigint columns. */
export function boundOf(id: string): string[] {
  return id.split('-').map((part) => String(BigInt(part) > MAX_BIGINT ? MAX_BIGINT : part));
}
