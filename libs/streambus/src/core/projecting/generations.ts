import { configError, quote } from '../errors.js';
import { topicsOfType } from '../events/event-type.js';
import { widened } from '../log/appends.js';
import { gaps } from '../log/intervals.js';
import { hasEntries, type Log, type StreamRef } from '../log/log.js';
import { placeFrom, placesNow, startFault } from '../log/start.js';
import { compareIds, nextId, parseId, previousId } from '../log/stream-id.js';
import type { WatchedReader } from '../log/loss-detector.js';
import { hasRetention } from '../topic.js';
import {
  addGeneration,
  type Catalog,
  findGeneration,
  type Generation,
  newestReadable,
  readCatalog,
  updateCatalog,
} from './catalog.js';
import { type Checkpoint, cursorAt, cursorOf, readCheckpoint } from './checkpoint.js';
import type { Stretch } from './feed.js';
import { Fenced, OpenGeneration } from './open-generation.js';
import { hasWriter, type ProjectionRecord } from './ports.js';
import type { ProjectionEnv } from './projection-env.js';
import type { ProjectionDefinition } from './projection.js';
import type { TableHook } from './store.js';
import { firstCursors, isOutdated, isUnsaved, type Outline, outlineOf, refilling } from './outline.js';
import { describeIndexes } from './views/indexes.js';

const SKIPS_NAMED = 100;

/** The projection's event types, sorted. Each goes by its name in `recorded`, or else by its oldest name. */
function typesOf({ events }: ProjectionDefinition, recorded: readonly string[] = []): string[] {
  const definitions = [...events.values()].flatMap((ofTopic) => [...ofTopic.values()]);
  return definitions.map(({ names }) => names.find((name) => recorded.includes(name)) ?? names[0]!).toSorted();
}

function topicsOf({ events }: ProjectionDefinition): string[] {
  return [...events.keys()].toSorted();
}

/** What a new generation records of its class. */
export function shapeOf(
  definition: ProjectionDefinition,
): Pick<Generation, 'version' | 'types' | 'topics' | 'indexes'> {
  const { version, indexes } = definition;
  return { version, types: typesOf(definition), topics: topicsOf(definition), ...(indexes.length > 0 && { indexes }) };
}

/** The projection's `activate` for a generation, if it has one. */
export function activation({ activate }: ProjectionDefinition, generation: number): TableHook | undefined {
  return activate && ((tx) => activate(tx, generation));
}

/**
 * The generation that this version reads. Fails with `INVALID_CONFIG` if it has other event types, topics or
 * indexes, or if a type that an earlier version applied seems to have been renamed without `formerly`.
 */
export function checkedActive(catalog: Catalog, definition: ProjectionDefinition): Generation | undefined {
  const { name, version } = definition;
  const active = findGeneration(catalog, version, 'active');
  const [had, has] = [describeIndexes(active?.indexes ?? []), describeIndexes(definition.indexes)];
  if (active && had !== has) {
    throw configError(
      'contradicts-record',
      `Version ${version} of projection "${name}" was filled with the indexes ${had}, but its class now has ${has}. Raise "version" to fill it anew.`,
    );
  }
  const types = typesOf(definition, active?.types).join(', ');
  if (active?.types.join(', ') === types) {
    // The new topic may hold the same events again, as after an import.
    const [read, reads] = [active.topics?.join(', '), topicsOf(definition).join(', ')];
    if ((read ?? reads) === reads) return active;
    throw configError(
      'contradicts-record',
      `Version ${version} of projection "${name}" was filled from the topics [${read}], but its class now reads [${reads}]. Raise "version" to fill it anew.`,
    );
  }
  const earlier = active ?? newestReadable(catalog);
  const forgotten =
    earlier && earlier.version <= version && earlier.types.find((type) => topicsOfType(type).length === 0);
  if (forgotten) {
    throw configError(
      'contradicts-record',
      `Version ${earlier.version} of projection "${name}" has applied ${quote(forgotten)}, for which this build has no class. If the type was renamed, list that name in "formerly". To leave its events out, keep its class imported and raise "version".`,
    );
  }
  if (!active) return undefined;
  throw configError(
    'contradicts-record',
    `Version ${version} of projection "${name}" was filled from [${active.types.join(', ')}], but its class now applies [${types}]. Raise "version" to fill it anew.`,
  );
}

/** Why a projection cannot change its store: nothing would update, tidy or erase the copy in the old one. */
export function storeFault(
  record: ProjectionRecord | undefined,
  { name, store }: ProjectionDefinition,
): string | undefined {
  const kind = typeof store === 'string' ? store : 'postgres';
  if (!record || record.store === kind) return undefined;
  return `Projection "${name}" is stored in ${record.store}, but its class now says ${kind}. Give it a new name, or stop its pods first. Either way, run "streambus projection remove ${name}" once no pod uses the old copy.`;
}

/** Why a new projection cannot start: it would mistake a trimmed history for the whole. Undefined if it can. */
export async function partialFault(
  log: Log,
  definition: ProjectionDefinition,
  streams: readonly StreamRef[],
): Promise<string | undefined> {
  const { name, from, store } = definition;
  const shrinking = streams.find(({ topic }) => hasRetention(topic) && !topic.archive);
  if (store === 'memory' && shrinking && from !== 'oldest' && from !== 'now')
    return `Projection "${name}" is filled again at every boot, from topic "${shrinking.topic.name}", which retention trims. State from: 'oldest' to take what is left, or keep it in another store.`;
  const faults = await Promise.all(streams.map((stream) => startFault(log, stream, from, `Projection "${name}"`)));
  return faults.find(Boolean);
}

/** Adds an empty active generation, to be filled as `outline` says. If the version has one, its generations are dropped. */
export function addActive(catalog: Catalog, definition: ProjectionDefinition, outline?: Outline): Generation {
  const { version } = definition;
  if (findGeneration(catalog, version, 'active'))
    for (const old of catalog.generations) if (old.version === version) old.role = 'dropping';
  const added = addGeneration(catalog, { ...shapeOf(definition), role: 'active' });
  return Object.assign(added, outline && refilling(outline));
}

/** This version's active generation, which is created if there is none, or if Redis has one that is outdated. */
export async function ensureActive(env: ProjectionEnv): Promise<Generation> {
  const { definition, store } = env;
  const { version } = definition;
  let isArchiveAway = false;
  const outline = await env.outlines?.read(version).catch(async (error: unknown) => {
    // An existing generation keeps running during an archive outage, and is compared with the outline later.
    const active = findGeneration(await readCatalog(store), version, 'active');
    if (!active || (await store.checkpoint(active.number)) === undefined) throw error;
    isArchiveAway = true;
    return undefined;
  });
  const found = outline && findGeneration(await readCatalog(store), version, 'active');
  // Restore first, or a refilled generation would become readable at the end of streams from an old backup.
  if (outline && (!found?.readable || isOutdated(found, outline))) await env.log.align(await env.streams());
  const generation = await updateCatalog(store, (catalog) => {
    const active = checkedActive(catalog, definition);
    if (!active || isOutdated(active, outline)) return addActive(catalog, definition, outline);
    active.topics ??= topicsOf(definition);
    return active;
  });
  if (outline && generation.leftOut) await ensureCreated(env, generation.number, firstCursors(outline));
  else await createFirst(env, generation);
  // The generation may be older than the archive. If so, Redis has the only record of what it left out.
  if (!isArchiveAway && isUnsaved(generation, outline)) await saveOutline(env, generation);
  return generation;
}

/** Saves a generation's outline in the archive. */
export async function saveOutline(
  { outlines, store }: Pick<ProjectionEnv, 'outlines' | 'store'>,
  generation: Generation,
): Promise<void> {
  const checkpoint = outlines && (await readCheckpoint(store, generation.number));
  if (checkpoint) await outlines.save(generation.version, outlineOf(generation, checkpoint));
}

/**
 * Raises the outline's revision after a job, so that a Redis restored to before the job is detected. A pod without the
 * archive raises it too, which tells the pods that have one to save the outline again.
 */
export async function reviseOutline(env: ProjectionEnv): Promise<void> {
  if (env.store.kind !== 'redis') return;
  const revised = await updateCatalog(env.store, (catalog) => {
    const active = findGeneration(catalog, env.definition.version, 'active');
    return active && Object.assign(active, { revision: (active.revision ?? 0) + 1 });
  });
  if (revised) await saveOutline(env, revised);
}

/** Creates the generation in the store, unless it is there. */
async function createFirst(env: ProjectionEnv, generation: Generation): Promise<void> {
  const { from } = env.definition;
  if ((await env.store.checkpoint(generation.number)) !== undefined) return;
  if (generation.readable) {
    await ensureCreated(env, generation.number, from === 'now' ? await cursorsAtFirstBoot(env) : from, true);
    return;
  }
  // A generation that replaces another must read the history, so 'now' becomes 'start'.
  if (await ensureCreated(env, generation.number, from === 'now' ? 'start' : from)) await reportSkips(env);
}

async function cursorsAtFirstBoot(env: ProjectionEnv): Promise<Checkpoint['streams']> {
  const starts = new Map(Object.entries((await env.records.recorded())?.starts ?? env.starts ?? {}));
  const places = Object.entries(await placesNow(env.log, await env.streams()));
  return Object.fromEntries(places.map(([stream, now]) => [stream, cursorAt(starts.get(stream) ?? now)]));
}

/** Warns about events that an operator skipped in the earlier version, since a new version reads them again. */
async function reportSkips(env: ProjectionEnv): Promise<void> {
  const { store, log, logger } = env;
  const earlier = newestReadable(await readCatalog(store));
  const checkpoint = earlier && (await readCheckpoint(store, earlier.number));
  if (!checkpoint) return;
  const skipped: string[] = [];
  for (const stream of await env.streams()) {
    const { covered, start, position } = cursorOf(checkpoint, stream.name);
    for (const [from, to] of gaps(covered, [nextId(start), position]).slice(0, SKIPS_NAMED)) {
      const { entries } = await log.page(stream, { after: previousId(from), to, count: SKIPS_NAMED, bytes: 1 });
      skipped.push(...entries.map(({ id }) => `${stream.name}/${id}`));
    }
  }
  if (skipped.length === 0) return;
  logger.warn(
    { skipped: skipped.slice(0, SKIPS_NAMED), earlierVersion: earlier.version },
    'The earlier version skipped these events. This one will apply them, or stall until they are skipped again',
  );
}

/** Gives a catalogued generation its first checkpoint and tables, unless it has them, and says whether it was new. */
export async function ensureCreated(
  env: ProjectionEnv,
  generation: number,
  from: string | Checkpoint['streams'],
  isRead = false,
): Promise<boolean> {
  const { store, definition } = env;
  if ((await store.checkpoint(generation)) !== undefined) return false;
  const cursorsAt = async (bound: string) =>
    Promise.all(
      (await env.streams()).map(async (stream) => {
        const [first] = parseId(bound) ? await widened(env.log, stream, [bound, bound]) : [bound];
        return [stream.name, cursorAt(placeFrom(first, await env.log.extent(stream)))] as const;
      }),
    );
  const streams = typeof from === 'string' ? Object.fromEntries(await cursorsAt(from)) : from;
  const checkpoint: Checkpoint = { streams, invalid: 0 };
  await store.create(generation, JSON.stringify(checkpoint), async (tx) => {
    await definition.tables?.setup(generation, tx);
    if (isRead) await definition.activate?.(tx, generation);
  });
  await recordNeeds(env, generation, (await readCheckpoint(store, generation)) ?? checkpoint);
  return true;
}

export async function openGeneration(env: ProjectionEnv, generation: number): Promise<OpenGeneration> {
  const opened = await OpenGeneration.open(env, generation);
  if (!opened) throw new Fenced(generation);
  await recordNeeds(env, generation, opened.checkpoint);
  return opened;
}

export async function markCaughtUp(
  { store, logger, definition }: ProjectionEnv,
  generation: Generation,
): Promise<void> {
  // A first generation has had readers from the start, so needs no switch. A version that is deployed again does.
  const switches = !generation.readable || isReplaced(await readCatalog(store), generation.version);
  await updateCatalog(
    store,
    (catalog) => {
      const active = findGeneration(catalog, generation.version, 'active');
      if (active?.number === generation.number) active.ready = active.readable = true;
      if (switches) catalog.activated = generation.version;
    },
    switches ? activation(definition, generation.number) : undefined,
  );
  generation.ready = generation.readable = true;
  logger.info({ generation: generation.number }, 'The projection has caught up');
}

export async function recordNeeds(
  env: ProjectionEnv,
  generation: number,
  checkpoint: Checkpoint,
  recorded?: Checkpoint,
): Promise<void> {
  const reader = env.readerOf(generation);
  const stretches = await remainingStretches(env, checkpoint);
  const moved = stretches.filter(
    ({ stream, place }) => !recorded || cursorOf(recorded, stream.name).position !== place.position,
  );
  await Promise.all(moved.map(({ stream, place }) => env.records.needs.record(stream, reader, place.position)));
}

/** What lies after a checkpoint's places. */
export async function remainingStretches(env: ProjectionEnv, checkpoint: Checkpoint): Promise<Stretch[]> {
  return (await env.streams()).map((stream) => ({ stream, place: cursorOf(checkpoint, stream.name) }));
}

/** Removes the generations that are marked for it. Each step is small, and a later call goes on where this one stopped. */
export async function dropMarked(
  env: ProjectionEnv,
  marked: readonly Generation[],
  stopping?: AbortSignal,
): Promise<void> {
  const { store, definition, logger } = env;
  for (const { number } of marked) {
    const dropTables: TableHook = (tx) => definition.tables?.drop(number, tx);
    while (await store.drop(number, dropTables)) if (stopping?.aborted) return;
    await env.records.needs.release([env.readerOf(number)]);
    await updateCatalog(store, (catalog) => {
      catalog.generations = catalog.generations.filter((generation) => generation.number !== number);
    });
    logger.info({ generation: number }, 'Removed a generation that is no longer read or kept for a rollback');
  }
}

/** Completes a removal by an operator who could not reach the projection's store, so that old data is not reused. */
export async function finishRemoval(env: ProjectionEnv): Promise<void> {
  const removal = await env.records.removal();
  if (removal === undefined) return;
  const marked = await updateCatalog(env.store, (catalog) => {
    // Once for each removal: another pod may have started a new generation since.
    if (catalog.removal !== removal) for (const generation of catalog.generations) generation.role = 'dropping';
    catalog.removal = removal;
    return catalog.generations.filter(({ role }) => role === 'dropping');
  });
  await dropMarked(env, marked);
  await env.records.endRemoval();
}

/** A version that is deployed again finds its generation as it left it, and is not ready before that has caught up. */
export async function noteReturn({ store, definition, records, candidate }: ProjectionEnv): Promise<void> {
  if (await hasWriter(records.leases, candidate.lease)) return;
  await updateCatalog(store, (catalog) => {
    const active = findGeneration(catalog, definition.version, 'active');
    if (active && isReplaced(catalog, definition.version)) active.ready = false;
  });
}

/** Whether another version has taken this one's place, or is about to. */
function isReplaced({ generations, activated }: Catalog, version: number): boolean {
  return (activated ?? version) !== version || generations.some((other) => other.version > version);
}

/** Whether this version's generation has caught up once, and has now reached `last` in each of these streams. */
export async function hasPassed(
  env: ProjectionEnv,
  ends: readonly { stream: StreamRef; last: string }[],
): Promise<boolean> {
  const active = findGeneration(await readCatalog(env.store), env.definition.version, 'active');
  const checkpoint = active?.ready ? await readCheckpoint(env.store, active.number) : undefined;
  if (!checkpoint) return false;
  const behind = ends.map(async ({ stream, last }) => {
    const { position } = cursorOf(checkpoint, stream.name);
    return compareIds(position, last) < 0 && hasEntries(env.log, stream, [nextId(position), last]);
  });
  return !(await Promise.all(behind)).includes(true);
}

/** The active generation's name as a reader, and the newest entry of each stream that it has applied. */
export async function newestApplied({ name, store, definition }: ProjectionEnv): ReturnType<WatchedReader['current']> {
  await store.prepare();
  const active = findGeneration(await readCatalog(store), definition.version, 'active');
  const checkpoint = active && (await readCheckpoint(store, active.number));
  const known = Object.entries(checkpoint?.streams ?? {}).flatMap(([stream, { newest }]) =>
    newest ? [[stream, newest] as const] : [],
  );
  return { reader: `projection ${name} ${active?.number ?? 0}`, known: new Map(known) };
}
