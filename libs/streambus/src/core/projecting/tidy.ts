import { StreamBusError } from '../errors.js';
import { compareIds, timeOfId } from '../log/stream-id.js';
import { ERASURES_TOPIC } from '../personal/subject-erased.js';
import { type Catalog, findGeneration, type Generation, readCatalog, updateCatalog } from './catalog.js';
import { cursorOf, EMPTY_CHECKPOINT, readCheckpoint } from './checkpoint.js';
import { dropMarked } from './generations.js';
import type { ProjectionEnv } from './projection-env.js';
import type { ProjectionDefinition } from './projection.js';

/** A version with a live process sends heartbeats far more often than this. It is a floor under `keepPrevious`. */
const MIN_ABSENCE_MS = 3_000;
const CLOCKS_DIFFER_MS = 60_000;

/**
 * Removes abandoned generations and leases, with their jobs and their hold on retention. `endedJob` is treated as
 * finished, though it is not yet recorded so. Returns the resulting catalog.
 */
export async function tidy(env: ProjectionEnv, stopping: AbortSignal, endedJob?: string): Promise<Catalog> {
  const { store, definition, local } = env;
  const { jobs, needs } = env.records;
  // Read these in the reverse of the order in which they are written, so that nothing new can look abandoned.

  const readers = await needs.readers();
  const known = await readCatalog(store);
  const open = (await jobs.open()).filter(({ id }) => id !== endedJob);
  const { now, leases, seenAt } = await env.records.leases.read();

  for (const { version } of known.generations)
    if (!seenAt.has(version)) await env.records.leases.markSeenIfUnknown(version, now);
  const ready = findGeneration(known, definition.version, 'active')?.ready === true;
  const isGone = (version: number, keptMs = definition.keepPrevious) =>
    ready && version !== definition.version && now - (seenAt.get(version) ?? now) > Math.max(keptMs, MIN_ABSENCE_MS);
  const overtaken = await overtakenByErasure(
    env,
    known.generations.filter(({ role, version }) => role === 'previous' || isGone(version, 0)),
  );
  const isAbandoned = ({ number, version, role, job, replacedAt = now }: Generation) =>
    isGone(version, overtaken.has(number) ? 0 : undefined) ||
    (role === 'building' && number <= known.count && !open.some(({ id }) => id === job)) ||
    (role === 'previous' &&
      (now - replacedAt >= definition.keepPrevious || overtaken.has(number)) &&
      !open.some(({ request }) => request.kind === 'rollback'));

  const generations = await updateCatalog(store, (catalog) => {
    for (const generation of catalog.generations) if (isAbandoned(generation)) generation.role = 'dropping';
    return catalog.generations;
  });

  const vacated = leases.filter(({ name, version, writer }) => !writer && (name.includes('/') || isGone(version)));
  const error = new StreamBusError('NOT_FOUND', 'The process or version that was to run this job is gone.');
  for (const { name } of vacated) {
    for (const job of open) if (job.lease === name) await jobs.withdraw(job, error);
    await env.records.leases.forget(name);
  }

  const isNeeded = (reader: string) => {
    const [first, second] = reader.split(' ');
    if (first === 'job') return open.some(({ id }) => id === second);
    if (second !== undefined && second !== env.candidate.lease)
      return leases.some(({ name, writer }) => name === second && writer);
    if (local && second === undefined) return true;
    // An erasure treats a generation without needs as gone, so its needs stay until it is really dropped.
    const lasts = definition.events.has(ERASURES_TOPIC);
    return generations.some(({ number, role }) => String(number) === first && (role !== 'dropping' || lasts));
  };
  await needs.release(readers.filter((reader) => !isNeeded(reader)));
  // A job's end does not wait for a large generation to be deleted.
  if (endedJob === undefined)
    await dropMarked(
      env,
      generations.filter(({ role }) => role === 'dropping'),
      stopping,
    );
  return { ...known, generations };
}

/** Whether the projection's documents may hold personal data. */
export function meetsPersonalData({ events }: ProjectionDefinition): boolean {
  return (
    events.has(ERASURES_TOPIC) ||
    [...events.values()].some((ofTopic) => [...ofTopic.values()].some(({ subjectOf }) => subjectOf))
  );
}

/** The retired generations that missed an erasure, and so may still hold the erased data. */
async function overtakenByErasure(env: ProjectionEnv, retired: readonly Generation[]): Promise<Set<number>> {
  const overtaken = new Set<number>();
  if (retired.length === 0 || !env.personal.given || !meetsPersonalData(env.definition)) return overtaken;
  for (const stream of await env.log.streams(ERASURES_TOPIC)) {
    const { last } = await env.log.extent(stream);
    for (const { number, madeAt = 0 } of retired) {
      const checkpoint = (await readCheckpoint(env.store, number)) ?? EMPTY_CHECKPOINT;
      const isNew = compareIds(cursorOf(checkpoint, stream.name).position, last) < 0;
      if (isNew && timeOfId(last) > madeAt - CLOCKS_DIFFER_MS) overtaken.add(number);
    }
  }
  return overtaken;
}
