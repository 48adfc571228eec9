import { hash } from 'node:crypto';
import { z } from 'zod';
import { configError, quote, StreamBusError } from '../../errors.js';
import { fits } from '../../limits.js';
import type { IndexRange } from '../store.js';
import {
  compareBytes,
  describeIndexes,
  entryPrefix,
  type Index,
  type IndexValue,
  pastPrefix,
  sortable,
  SORTED_BYTES,
  typePrefix,
} from './indexes.js';

/** The values that a query may give for a property of this type. A Date is compared as its ISO text. */
type Indexed<Value> = unknown extends Value
  ? string | number | boolean | Date | null
  : Value extends Date
    ? Date | string
    : Value extends string
      ? Value | (string extends Value ? Date : never)
      : Value extends number | boolean
        ? Value
        : Value extends null | undefined
          ? null
          : never;

type Properties<Document> = unknown extends Document ? Record<string, unknown> : Document;

/** Bounds for a property. They match only values of the same type; an undefined bound is ignored. @inline */
export interface ViewRange<Value> {
  gt?: Value | undefined;
  gte?: Value | undefined;
  lt?: Value | undefined;
  lte?: Value | undefined;
}

/** A value for each property, or a range for one of them. `null` also matches a property that is missing. @inline */
export type ViewWhere<Document> = {
  [Name in keyof Properties<Document>]?:
    Indexed<Properties<Document>[Name]> | ViewRange<NonNullable<Indexed<Properties<Document>[Name]>>>;
};

/** The properties to sort by, most significant first. All must have the same direction. @inline */
export type ViewOrder<Document> = {
  [
    Name in keyof Properties<Document> as [NonNullable<Indexed<Properties<Document>[Name]>>] extends [never]
      ? never
      : Name
  ]?: 'asc' | 'desc';
};

const MAX_NAMED = 16;
const MARK_LENGTH = 8;

const dateAsText = z.date().transform((date) => date.toISOString());
const boundText = z
  .string()
  .refine((text) => fits(text, SORTED_BYTES), { error: `expected at most ${SORTED_BYTES} bytes` });
const bound = z.union([boundText, z.number(), z.boolean(), dateAsText], {
  error: 'expected text, a finite number, a boolean or a Date',
});
// An object without properties, such as an invalid Date or a promise, must not pass for a range without bounds.
const range = z
  .custom<ViewRange<z.input<typeof bound>>>((given) => isRange(given) && Object.keys(given).length > 0)
  .pipe(z.strictObject({ gt: bound.optional(), gte: bound.optional(), lt: bound.optional(), lte: bound.optional() }))
  .transform((bounds) => Object.fromEntries(Object.entries(bounds).filter(([, value]) => value !== undefined)))
  .refine((bounds) => new Set(Object.values(bounds).map((value) => typeof value)).size <= 1, {
    error: 'expected bounds of one type',
  });
// Undefined is refused: leaving the condition out would give everyone's documents.
const condition = z.union([z.string().max(16_384), z.number(), z.boolean(), z.null(), dateAsText, range], {
  error: ({ input }) =>
    input === undefined
      ? 'expected a value, but it is undefined. To match any value, leave the property out'
      : 'expected text, a finite number, a boolean, a Date, null, or a range with gt, gte, lt or lte',
});

// A record's schema would drop a property named `__proto__`, and its condition with it.
const properties = z.unknown().refine((given) => isPlain(given) && isFew(given), {
  abort: true,
  error: `expected an object with at most ${MAX_NAMED} properties of the documents`,
});

/** Refuses a promise or a Map, which has no properties and would match everything. `toString` works across realms. */
function isPlain(given: unknown): given is object {
  return Object.prototype.toString.call(given) === '[object Object]';
}

function isFew(given: object): boolean {
  return Object.keys(given).length <= MAX_NAMED && !Object.hasOwn(given, '__proto__');
}

export const whereSchema = properties.pipe(z.record(z.string(), condition)).default({});
export const orderSchema = properties.pipe(z.record(z.string(), z.enum(['asc', 'desc']))).default({});

export interface Query {
  where: z.output<typeof whereSchema>;
  orderBy?: z.output<typeof orderSchema>;
}

/** The entries that a query stands for. */
export interface Plan extends IndexRange {
  descending: boolean;
  /** The prefix that all the entries share. */
  prefix: string;
  /** A hash that ties a cursor to this query. It omits the range bounds, which may change from page to page. */
  mark: string;
}

/** Undefined for all documents in the order of their IDs. Fails with `INVALID_CONFIG` if no index serves the query. */
export function planOf(
  projection: string,
  indexes: readonly Index[],
  { where, orderBy = {} }: Query,
): Plan | undefined {
  const refuse = (fault: string) => configError('not-available', `Projection "${projection}" ${fault}`);
  const ranged = Object.keys(where).filter((name) => isRange(where[name]));
  const fixed = Object.keys(where).filter((name) => !ranged.includes(name));
  const sorted = Object.keys(orderBy).filter((name) => !fixed.includes(name));
  const directions = new Set(
    sorted.length > 0 ? sorted.map((name) => orderBy[name]) : Object.values(orderBy).slice(-1),
  );
  const isSorted = directions.size > 0;
  if (Object.keys(where).length === 0 && !isSorted) return undefined;
  if (ranged.length > 1) throw refuse(`takes a range on one property, and not on ${ranged.map(quote).join(' and ')}.`);
  if (directions.size > 1) throw refuse('sorts in one direction at a time. To reverse one number, store its negative.');
  if (ranged[0] !== undefined && isSorted && ranged[0] !== sorted[0])
    throw refuse(`can sort a range on ${quote(ranged[0])} only by that property. Name it first in "orderBy".`);

  const rest = isSorted ? sorted : ranged;
  // Any further property of the index would decide ties before the ID does.
  const serves = (index: Index) =>
    fixed.every((name) => index.slice(0, fixed.length).includes(name)) &&
    rest.every((name, place) => index[fixed.length + place] === name) &&
    (!isSorted || index.length === fixed.length + rest.length);
  const [index] = indexes.filter(serves).toSorted((a, b) => a.length - b.length);
  if (!index) {
    const needed = describeIndexes([...fixed, ...rest].map((name) => name.slice(0, 128)));
    throw refuse(`has no index for this query. Add ${needed} to its "indexes", and raise its "version".`);
  }

  const values = index.slice(0, fixed.length).map((name) => where[name]);
  const [prefix, descending] = [entryPrefix(indexes.indexOf(index), values), directions.has('desc')];
  const mark = hash('sha256', JSON.stringify([projection, index, values, descending]), 'base64url').slice(
    0,
    MARK_LENGTH,
  );
  return { ...rangeOf(prefix, (ranged[0] === undefined ? {} : where[ranged[0]]) as Bounds), descending, prefix, mark };
}

export function cursorAt({ prefix, mark }: Plan, entry: string): string {
  return `q${mark}` + Buffer.from(entry.slice(prefix.length)).toString('base64url');
}

/** The rest of a plan after a cursor. Fails with `INVALID_RANGE` for a cursor from another query. */
export function resumed(plan: Plan, cursor: string): Plan {
  const entry = plan.prefix + Buffer.from(cursor.slice(1 + MARK_LENGTH), 'base64url').toString();
  if (!entry.includes('\0') || cursorAt(plan, entry) !== cursor) throw badCursor();
  return plan.descending
    ? { ...plan, to: least(plan.to, entry) }
    : { ...plan, from: greatest(plan.from, `${entry}\0`) };
}

export function badCursor(): StreamBusError {
  return new StreamBusError('INVALID_RANGE', 'The cursor is not from a page of this query. Begin at the first page.');
}

type Bounds = Partial<Record<keyof ViewRange<never>, NonNullable<IndexValue>>>;

function isRange(value: unknown): value is object {
  return typeof value === 'object' && value !== null;
}

function rangeOf(prefix: string, bounds: Bounds): IndexRange {
  const [any] = Object.values(bounds);
  const ofType = any === undefined ? prefix : prefix + typePrefix(any);
  let [from, to] = [ofType, pastPrefix(ofType)];
  for (const [kind, value] of Object.entries(bounds)) {
    const first = prefix + sortable(value);
    const edge = kind === 'gte' || kind === 'lt' ? first : pastPrefix(first);
    if (kind === 'gte' || kind === 'gt') from = greatest(from, edge);
    else to = least(to, edge);
  }
  return { from, to };
}

function least(a: string, b: string): string {
  return compareBytes(a, b) < 0 ? a : b;
}

function greatest(a: string, b: string): string {
  return compareBytes(a, b) > 0 ? a : b;
}
