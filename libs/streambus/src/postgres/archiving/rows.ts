import type { ArchiveEntry } from '../../core/archiving/ports.js';
import { entryFields } from '../../core/events/entry.js';

/** Separates the values of a column. JSON never contains this character unescaped, so payloads need no escaping. */
export const SEPARATOR = '\x1f';
const MAX_BIGINT = 2n ** 63n - 1n;

type Text = string | null;

/** `place` is null in the extra row that only carries the stream's last ID. */
export type EntryRow = Record<'id' | 'type' | 'data' | 'key' | 'version' | 'meta' | 'fields' | 'place', Text>;

/** Whether the text can be stored as it is: not empty, and without NUL or the separator. */
function isPlain(text: string): boolean {
  return text !== '' && !text.includes('\0') && !text.includes(SEPARATOR);
}

/** A key or name as stored: unchanged if it is plain, otherwise U+0001 followed by its JSON. */
export function storedText(text: string): string {
  return isPlain(text) && !text.startsWith('\x01') ? text : `\x01${JSON.stringify(text)}`;
}

export function textOf(stored: string): string {
  return stored.startsWith('\x01"') ? (JSON.parse(stored.slice(1)) as string) : stored;
}

/** The entries as the column parameters of COPY in streams.ts. */
export function columnsOf(entries: readonly ArchiveEntry[]): string[] {
  const rows = entries.map(valuesOf);
  return rows[0]!.map((_, column) => rows.map((values) => values[column]).join(SEPARATOR));
}

function valuesOf(entry: ArchiveEntry): (string | number | undefined)[] {
  const { id, version, occurredAt } = entry;
  const { key, type, data, meta, fields } = contentOf(entry);
  const [ms, sequence] = id.split('-');
  const occurredMs = occurredAt.getTime() === Number(ms) ? undefined : occurredAt.getTime();
  return [ms, sequence, occurredMs, version, key, type, data, meta, fields];
}

/** An entry's text columns. If they cannot reproduce the entry exactly, `fields` also holds the whole entry. */
export function contentOf(entry: Omit<ArchiveEntry, 'id' | 'occurredAt'>) {
  const { fields, version } = entry;
  const [type, data, meta] = [plain(entry.type), plain(valueOf(fields, 'data')), plain(valueOf(fields, 'meta'))];
  const usual = type && data && entryFields(type, data, entry.key, version?.toString(), meta);
  const exact = usual && usual.length === fields.length && usual.every((text, place) => text === fields[place]);
  const key = entry.key && storedText(entry.key);
  return { key, type: type && storedText(type), data, meta, fields: exact ? undefined : JSON.stringify(fields) };
}

function plain(text: string | undefined): string | undefined {
  return text !== undefined && isPlain(text) ? text : undefined;
}

function valueOf(fields: readonly string[], name: string): string | undefined {
  for (let place = 0; place < fields.length; place += 2) if (fields[place] === name) return fields[place + 1];
  return undefined;
}

export function fieldsOfRow({ type, data, key, version, meta, fields }: Omit<EntryRow, 'place'>): string[] {
  if (fields !== null) return JSON.parse(fields) as string[];
  return entryFields(
    textOf(type!),
    data!,
    key === null ? undefined : textOf(key),
    version ?? undefined,
    meta ?? undefined,
  );
}

/** An ID as a bound for two bigint columns. */
export function boundOf(id: string): string[] {
  return id.split('-').map((part) => String(BigInt(part) > MAX_BIGINT ? MAX_BIGINT : part));
}
