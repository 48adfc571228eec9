import type { ProjectionJob } from '../../core/projecting/jobs/job.js';
import { plural } from '../../core/reporting/plural.js';
import { type DeadLetterChoice, DeadLetters, type LetterCount } from '../groups/dead-letters.js';
import { RecordedGroup } from '../groups/recorded-group.js';
import type { ProjectionAdmin } from '../projections/projection-admin.js';
import type { BusEnv } from '../../redis/bus-env.js';

type Job = Parameters<ProjectionAdmin['submit']>[1];

/** What the operator saw is no longer so. */
export class ChangedSinceShown extends Error {
  constructor(what: string) {
    super(`${what} Nothing was done. Look again.`);
  }
}

/** Releases the very letters that a survey counted. Any that have died since stay. */
export async function releaseShown(
  env: BusEnv,
  action: 'redrive' | 'skip',
  { group, letters, shown }: { group: string; letters: DeadLetterChoice; shown?: LetterCount },
): Promise<number> {
  const dead = new DeadLetters(env, await RecordedGroup.find(env, group));
  if (shown) {
    const { count } = await dead.survey(letters, shown.diedBy);
    if (count !== shown.count)
      throw new ChangedSinceShown(
        `The page showed ${plural(shown.count, 'dead letter')}, and that choice now comes to ${count}.`,
      );
  }
  return dead.release(letters, action, {}, shown?.diedBy);
}

/** Submits a job, unless the projection has another generation than was shown, or a job of the kind is open. */
export async function submitShown(
  projections: ProjectionAdmin,
  { name, job, shown }: { name: string; job: Job; shown?: { generation?: number } },
): Promise<ProjectionJob> {
  if (shown) {
    const { generation, jobs } = await projections.statusOf(name);
    if (generation !== shown.generation)
      throw new ChangedSinceShown(`Readers of ${name} now see generation ${generation}.`);
    const isRival = (kind: string) => kind === job.kind || (job.kind === 'rollback' && kind === 'rebuild');
    const rival = jobs.find(({ kind, endedAt }) => endedAt === undefined && isRival(kind));
    if (rival) throw new ChangedSinceShown(`A ${rival.kind} of ${name} is under way.`);
  }
  return projections.submit(name, job);
}
