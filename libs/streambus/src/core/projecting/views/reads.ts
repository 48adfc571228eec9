import type { Generation } from '../catalog.js';
import { parseDocument } from '../document.js';
import type { ProjectionStore, Read, StoredPage } from '../store.js';
import { idOfEntry } from './indexes.js';
import { badCursor, cursorAt, planOf, type Query, resumed } from './query.js';

/** Documents in order. `cursor` is undefined on the last page. */
export interface ViewPage<Value> {
  items: { id: string; value: Value }[];
  /** Pass it to the same call for the next page. */
  cursor: string | undefined;
}

export interface Paging {
  cursor?: string | null | undefined;
  limit: number;
}

export type ReadGeneration = Pick<Generation, 'number' | 'indexes'>;

/** A prepared read of a store. Preparing it validates the request, so that a bad one fails before any wait. */
export type StoreRead<Found> = (store: ProjectionStore) => Promise<Read<Found>>;

/** Above what the longest index entry needs. */
export const MAX_CURSOR = 4_096;
export const LIST_CURSOR = /^c[\w-]*$/;

export function listRead(
  { number }: ReadGeneration,
  prefix: string,
  { cursor, limit }: Paging,
): StoreRead<ViewPage<unknown>> {
  const after = cursor ? Buffer.from(cursor.slice(1), 'base64url').toString() : undefined;
  const cursorOf = (id: string) => `c${Buffer.from(id).toString('base64url')}`;
  return async (store) => pageOf(await store.list(number, { prefix, after, limit }), (id) => id, cursorOf);
}

export function queryRead(
  projection: string,
  generation: ReadGeneration,
  query: Query & Paging,
): StoreRead<ViewPage<unknown>> {
  const { cursor, limit } = query;
  const whole = planOf(projection, generation.indexes ?? [], query);
  if (cursor && (cursor.length > MAX_CURSOR || (!whole && !LIST_CURSOR.test(cursor)))) throw badCursor();
  if (!whole) return listRead(generation, '', query);
  const plan = cursor ? resumed(whole, cursor) : whole;
  return async (store) =>
    pageOf(await store.scan(generation.number, { ...plan, limit }), idOfEntry, (entry) => cursorAt(plan, entry));
}

export function countRead(
  projection: string,
  { number, indexes = [] }: ReadGeneration,
  { where }: Query,
): StoreRead<number> {
  const plan = planOf(projection, indexes, { where });
  return (store) => store.count(number, plan);
}

function pageOf(
  { catalog, found: { documents, more } }: Read<StoredPage>,
  idOf: (name: string) => string,
  cursorOf: (name: string) => string,
): Read<ViewPage<unknown>> {
  const items = documents.map(([name, json]) => ({ id: idOf(name), value: parseDocument(json) }));
  return { catalog, found: { items, cursor: more ? cursorOf(documents.at(-1)![0]) : undefined } };
}
