import type { Intervals } from '../log/intervals.js';
import type { ProjectionStore, TableHook } from './store.js';
import type { Index } from './views/indexes.js';

/** A version has one `active` generation, which its processes read, and at most one `building` and one `previous`. */
export type Role = 'active' | 'building' | 'previous' | 'dropping';

export interface Generation {
  /** From 1, and never used twice. */
  number: number;
  version: number;
  /** The event types that it applies, sorted. */
  types: string[];
  /** The topics of those types, sorted. A generation of an earlier format gets them at the next boot. */
  topics?: string[];
  /** In the order of their numbers. Absent for none. */
  indexes?: readonly Index[];
  role: Role;
  /** Readers may use the generation: it has been filled, or is the projection's first and so replaces nothing. */
  readable: boolean;
  /** It has caught up once. */
  ready: boolean;
  /** The job that builds it, or has made it active. */
  job?: string;
  /** When it was made, by its process's clock. Absent in earlier formats. */
  madeAt?: number;
  /** When it became `previous`, by Redis's clock. */
  replacedAt?: number;
  /** The revision of the generation's outline. `leftOut` has the events to skip while refilling from the outline. */
  revision?: number;
  leftOut?: Record<string, Intervals>;
}

/** A projection's generations. It lives in their store, so one write switches every reader. */
export interface Catalog {
  /** How many generations there have been. */
  count: number;
  generations: Generation[];
  /** The version to which readers were last switched. `activate` has pointed the application's SQL views at it. */
  activated?: number;
  /** The ID of the latest removal of the projection that this store has carried out. */
  removal?: string;
}

export function parseCatalog(json: string | undefined): Catalog {
  return json === undefined ? { count: 0, generations: [] } : (JSON.parse(json) as Catalog);
}

export async function readCatalog(store: ProjectionStore): Promise<Catalog> {
  return parseCatalog(await store.catalog());
}

/** `change` edits the catalog in place, and runs again if another process changed the catalog first. */
export async function updateCatalog<Result>(
  store: ProjectionStore,
  change: (catalog: Catalog) => Result,
  alongside?: TableHook,
): Promise<Result> {
  for (;;) {
    const before = await store.catalog();
    const catalog = parseCatalog(before);
    const result = change(catalog);
    const after = JSON.stringify(catalog);
    if (after === (before ?? JSON.stringify(parseCatalog(undefined)))) return result;
    if (await store.swapCatalog(before, after, alongside)) return result;
  }
}

export function findGeneration(catalog: Catalog, version: number, role: Role): Generation | undefined {
  return catalog.generations.find((generation) => generation.version === version && generation.role === role);
}

export function addGeneration(
  catalog: Catalog,
  fields: Pick<Generation, 'version' | 'types' | 'topics' | 'indexes' | 'role' | 'job'>,
): Generation {
  const readable = !catalog.generations.some(({ role }) => role !== 'dropping');
  const generation = { number: ++catalog.count, ...fields, readable, ready: false, madeAt: Date.now() };
  catalog.generations.push(generation);
  return generation;
}

/** Makes `next` its version's active generation. The replaced generation, if readable, is kept for a rollback. */
export function switchTo(catalog: Catalog, next: Generation, job: string, now: number): void {
  const active = findGeneration(catalog, next.version, 'active');
  const previous = findGeneration(catalog, next.version, 'previous');
  if (previous) previous.role = 'dropping';
  if (active) Object.assign(active, { role: active.readable ? 'previous' : 'dropping', replacedAt: now });
  const revision = active?.revision;
  Object.assign(next, { role: 'active', readable: true, ready: true, job, replacedAt: undefined, revision });
}

/** What a process without the projection's class reads: the newest version that can be read. */
export function newestReadable(catalog: Catalog): Generation | undefined {
  return catalog.generations
    .filter(({ role, readable }) => role === 'active' && readable)
    .toSorted((a, b) => b.version - a.version)[0];
}
