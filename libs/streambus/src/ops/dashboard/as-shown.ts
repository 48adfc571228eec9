import { jobName, type ProjectionJob } from '../../core/projecting/jobs/job.js';
import { plural } from '../../core/reporting/plural.js';
import type { BusAdmin } from '../bus-admin.js';
import { planSkip } from './plans.js';
import { type DeadLetterChoice, DeadLetters, type LetterCount } from '../groups/dead-letters.js';
import { RecordedGroup } from '../groups/recorded-group.js';
import type { ProjectionAdmin } from '../projections/projection-admin.js';
import type { BusEnv } from '../../redis/bus-env.js';

type Job = Parameters<ProjectionAdmin['submit']>[1];

type ShownInstance = { saga: string; id: string; steps: number; lastStepAt?: string };

/** The state has changed since the dashboard showed it to the operator. */
export class ChangedSinceShown extends Error {
  constructor(what: string) {
    super(`${what} Nothing was done. Look again.`);
  }
}

/** Redrives or skips exactly the dead letters that the page counted. Newer ones stay. */
export async function releaseShown(
  env: BusEnv,
  action: 'redrive' | 'skip',
  {
    group,
    letters,
    shown,
  }: { group: string; letters: DeadLetterChoice; shown?: Pick<LetterCount, 'count' | 'diedBy'> },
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
  { name, job, shown }: { name: string; job: Job; shown?: { generation?: number; previous?: number } },
): Promise<ProjectionJob> {
  if (shown) {
    const { generation, previousGeneration, jobs } = await projections.statusOf(name);
    if (generation !== shown.generation)
      throw new ChangedSinceShown(`Readers of ${name} now see generation ${generation}.`);
    if (job.kind === 'rollback' && previousGeneration !== shown.previous)
      throw new ChangedSinceShown(`Generation ${shown.previous} is no longer the one that ${name} would return to.`);
    const isRival = (kind: string) => kind === job.kind || (job.kind === 'rollback' && kind === 'rebuild');
    const rival = jobs.find(({ kind, endedAt }) => endedAt === undefined && isRival(kind));
    if (rival) throw new ChangedSinceShown(`A ${jobName(rival)} of ${name} is under way.`);
  }
  return projections.submit(name, job);
}

/** Skips what a projection is stalled on, unless the number of events to skip has changed since it was shown. */
export async function skipShown(admin: BusAdmin, { name, ref, shown }: { name: string; ref: string; shown?: number }) {
  const { events } = await planSkip(admin.env, name, ref);
  if (shown !== undefined && events !== shown)
    throw new ChangedSinceShown(`The page showed ${plural(shown, 'event')}, and a skip would now leave out ${events}.`);
  return admin.projections.skip(name, ref);
}

/** Fails if the instance has had a step since it was shown. `lastStepAt` is the time of the last step shown. */
export async function assertInstance(admin: BusAdmin, { saga, id, steps, lastStepAt }: ShownInstance): Promise<void> {
  const now = (await admin.sagaInstance(saga, id)).steps;
  if (now.length !== steps || now.at(-1)?.at !== lastStepAt)
    throw new ChangedSinceShown('The instance has had another step since it was shown.');
}

/** Stops a recurring event, unless it has been replaced since it was shown. */
export async function stopShown(admin: BusAdmin, { name, shown }: { name: string; shown?: Record<string, unknown> }) {
  const series: object | undefined = shown && (await admin.recurring()).find((each) => each.name === name);
  if (series && Object.entries(shown!).some(([field, value]) => Reflect.get(series, field) !== value))
    throw new ChangedSinceShown(`${name} has been given another event or time since it was shown.`);
  return admin.stopRepeating(name);
}
