import { StreamBusError } from '../errors.js';
import { findGeneration, type Generation, readCatalog, updateCatalog } from './catalog.js';
import { dropMarked } from './generations.js';
import type { ProjectionEnv } from './projection-env.js';

/** A version with a process is seen far more often than this, whatever `keepPrevious` says. */
const MIN_ABSENCE_MS = 3_000;

/**
 * Removes what nobody can return to: generations, leases, their jobs, and their hold on retention. `endedJob` counts as
 * over, though it is not yet recorded so. Gives the generation to which a rollback would still return.
 */
export async function tidy(env: ProjectionEnv, stopping: AbortSignal, endedJob?: string): Promise<number | undefined> {
  const { store, definition, local } = env;
  const { jobs, needs } = env.records;
  // Each of these is written after the next, so in this order nothing new can look abandoned.

  const readers = await needs.readers();
  const known = await readCatalog(store);
  const open = (await jobs.open()).filter(({ id }) => id !== endedJob);
  const { now, leases, seenAt } = await env.records.leases.read();

  for (const { version } of known.generations)
    if (!seenAt.has(version)) await env.records.leases.markSeenIfUnknown(version, now);
  const ready = findGeneration(known, definition.version, 'active')?.ready === true;
  const isGone = (version: number) =>
    ready &&
    version !== definition.version &&
    now - (seenAt.get(version) ?? now) > Math.max(definition.keepPrevious, MIN_ABSENCE_MS);
  const isAbandoned = ({ number, version, role, job, replacedAt = now }: Generation) =>
    isGone(version) ||
    (role === 'building' && number <= known.count && !open.some(({ id }) => id === job)) ||
    (role === 'previous' &&
      now - replacedAt >= definition.keepPrevious &&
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
    return generations.some(({ number, role }) => String(number) === first && role !== 'dropping');
  };
  await needs.release(readers.filter((reader) => !isNeeded(reader)));
  // A job's end does not wait for a large generation to be deleted.
  if (endedJob === undefined)
    await dropMarked(
      env,
      generations.filter(({ role }) => role === 'dropping'),
      stopping,
    );
  return findGeneration({ ...known, generations }, definition.version, 'previous')?.number;
}
