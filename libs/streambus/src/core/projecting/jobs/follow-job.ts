import { sleep } from '../../time/clock.js';
import { isPassing, StreamBusError } from '../../errors.js';
import { hasWriter } from '../ports.js';
import type { ProjectionEnv } from '../projection-env.js';
import { isOpen, jobName, type JobOptions, type JobRecord } from './job.js';
import { kindOf } from './kinds.js';

/** Long enough for a standby to take over from a process that has stopped. */
const VACANCY_MS = 2_500;
const OUTAGE_MS = 15_000;
const MAX_POLL_MS = 100;

export const START_IT = 'Start the application';

type FollowedProjection = Pick<ProjectionEnv, 'name' | 'records' | 'clock'>;

/** Resolves to the job once it is done. Fails with the job's own error, or with `NOT_FOUND` if nobody runs it. */
export async function followJob(
  projection: FollowedProjection,
  id: string,
  { signal, onProgress }: JobOptions = {},
): Promise<JobRecord> {
  const { records, clock } = projection;
  let [reachedAt, attendedAt, reported] = [clock.now(), clock.now(), ''];
  for (let pauseMs = 2; ; pauseMs = Math.min(pauseMs * 2, MAX_POLL_MS)) {
    let job: JobRecord | undefined;
    try {
      if (signal?.aborted) await records.jobs.cancel(id);
      job = await records.jobs.find(id);
      reachedAt = clock.now();
      if (!isOpen(job)) await forgetRead(projection, job);
      if (isOpen(job) && (await hasWriter(records.leases, job.lease))) attendedAt = clock.now();
      else if (isOpen(job) && clock.now() - attendedAt > VACANCY_MS) await giveUp(projection, job);
    } catch (error) {
      if (!isPassing(error) || clock.now() - reachedAt > OUTAGE_MS) throw error;
      attendedAt = clock.now();
    }
    if (job?.error) throw new StreamBusError(job.error.code, job.error.message, { reason: job.error.reason });
    // A job that has only just begun has no total yet.
    if (job && (job.progress.total > 0 || job.state === 'done') && JSON.stringify(job.progress) !== reported) {
      reported = JSON.stringify(job.progress);
      onProgress?.(job.progress);
    }
    if (job?.state === 'done') return job;
    await sleep(clock, pauseMs);
  }
}

/** Deletes the record of an operator's read: it holds application data, which an erasure would not find there. */
async function forgetRead({ records }: FollowedProjection, job: JobRecord): Promise<void> {
  if (kindOf(job).unlisted) await records.jobs.forget(job.id);
}

async function giveUp(projection: FollowedProjection, job: JobRecord): Promise<void> {
  const { name, records } = projection;
  const outcome = job.state === 'queued' ? 'was not started' : 'is paused until a process holds it again';
  const error = new StreamBusError(
    'NOT_FOUND',
    `No process holds projection "${name}", so the ${jobName(job.request)} ${outcome}. ${START_IT}.`,
  );
  if (job.state !== 'queued') throw error;
  if (!(await records.jobs.withdraw(job, error))) return;
  await forgetRead(projection, job);
  throw error;
}
