// A store keeps a generation's indexes as one set of strings, sorted by UTF-8 bytes. Each entry is the index's number,
// the document's values for that index, a NUL and the document's ID. So a store never has to interpret a value.
import { hash } from 'node:crypto';
import { z } from 'zod';
import { isPayload } from '../../events/shape.js';

/** Property names, most significant first. */
export type Index = readonly string[];
export type IndexValue = string | number | boolean | null;

const MAX_INDEXES = 16;
/** This limit and `SORTED_BYTES` keep an entry small enough for a Postgres index. */
const MAX_PROPERTIES = 6;
export const SORTED_BYTES = 256;

/** Ends each value, and sorts before all that a value can hold. */
const END = '\x01';
/** The first character of a value, by its type. */
const [NULL, BOOLEAN, NUMBER, TEXT] = ['a', 'b', 'c', 'd'];
const LAST_CHARACTER = '\u{10ffff}';

const property = z.string().regex(/^[^.]{1,128}$/, {
  error: 'expected the name of a top-level property, without a dot. Copy a nested value to the top of the document',
});

/** Sorts the indexes and removes repeats, so that the order in which they are declared does not matter. */
export const indexesSchema = z
  .array(
    z
      .array(property, { error: "expected a list of properties, such as ['seller', 'at']" })
      .min(1)
      .max(MAX_PROPERTIES)
      .refine((index) => new Set(index).size === index.length, { error: 'expected each property once' }),
  )
  .max(MAX_INDEXES)
  .transform((indexes) => [...new Set(indexes.map((index) => JSON.stringify(index)))].toSorted())
  .transform((texts): readonly Index[] => texts.map((text) => JSON.parse(text) as Index));

/** Formats indexes as they are written in `@Projection`. */
export function describeIndexes(indexes: readonly Index[] | Index): string {
  return JSON.stringify(indexes).replaceAll('","', '", "').replaceAll('],[', '], [');
}

/** The common prefix of an index's entries that have these leading values. */
export function entryPrefix(indexNumber: number, values: readonly unknown[]): string {
  return indexNumber.toString(MAX_INDEXES) + values.map(sortable).join('');
}

/** The smallest string above every string that begins with `prefix`, whose last character must be ASCII. */
export function pastPrefix(prefix: string): string {
  return prefix.slice(0, -1) + String.fromCharCode(prefix.charCodeAt(prefix.length - 1) + 1);
}

/** The first character shared by all encoded values of this value's type. */
export function typePrefix(value: IndexValue): string {
  return sortable(value)[0]!;
}

export function idOfEntry(entry: string): string {
  return entry.slice(entry.indexOf('\0') + 1);
}

export function compareBytes(a: string, b: string): number {
  return Buffer.from(a).compare(Buffer.from(b));
}

/** The entries that a commit adds and removes. */
export class IndexChanges {
  readonly added: string[] = [];
  readonly removed: string[] = [];

  constructor(private readonly indexes: readonly Index[]) {}

  /** Takes a document's JSON, or undefined for none. Call it once for each document. */
  note(id: string, before: string | undefined, after: string | undefined): void {
    if (before === after) return;
    const [old, next] = [entriesOf(this.indexes, id, before), entriesOf(this.indexes, id, after)];
    for (let number = 0; number < this.indexes.length; number++) {
      if (old?.[number] === next?.[number]) continue;
      if (old) this.removed.push(old[number]!);
      if (next) this.added.push(next[number]!);
    }
  }
}

function entriesOf(indexes: readonly Index[], id: string, json: string | undefined): string[] | undefined {
  if (json === undefined) return undefined;
  const document: unknown = JSON.parse(json);
  const valueOf = (name: string) => (isPayload(document) && Object.hasOwn(document, name) ? document[name] : null);
  return indexes.map((index, number) => `${entryPrefix(number, index.map(valueOf))}\0${id}`);
}

/** Text that sorts as the value does. Anything but a string, number or boolean counts as null. */
export function sortable(value: unknown): string {
  if (typeof value === 'string') return TEXT + sortableText(value) + END;
  if (typeof value === 'number') return NUMBER + sortableNumber(value) + END;
  return typeof value === 'boolean' ? BOOLEAN + Number(value) + END : NULL + END;
}

const bits = Buffer.alloc(8);

/** A positive double sorts as its bits do, and a negative one in reverse. */
function sortableNumber(value: number): string {
  bits.writeDoubleBE(Math.abs(value));
  bits[0]! |= 0x80;
  if (value < 0) for (let place = 0; place < bits.length; place++) bits[place] = ~bits[place]!;
  return bits.toString('hex');
}

const encoder = new TextEncoder();
/** With room for the character that begins within the sorted bytes. */
const head = new Uint8Array(SORTED_BYTES + 4);

/** A string that is too long, or not well-formed, ends in a digest so that it stays distinct from other strings. */
function sortableText(value: string): string {
  // oxlint-disable-next-line no-control-regex
  const text = value.toWellFormed().replaceAll(/[\0-\x02]/g, (low) => `\x02${low.charCodeAt(0)}`);
  const fitting = 3 * text.length <= head.length ? text.length : encoder.encodeInto(text, head).read;
  if (fitting === text.length && value.isWellFormed()) return text;
  return text.slice(0, fitting) + LAST_CHARACTER + hash('sha256', JSON.stringify(value), 'base64url').slice(0, 22);
}
