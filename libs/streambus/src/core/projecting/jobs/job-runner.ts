import { unlessAway } from '../../archiving/archive-access.js';
import { hasCode, StreamBusError } from '../../errors.js';
import { describeFailure } from '../../reporting/failure.js';
import { Loop } from '../../background/loop.js';
import { Fenced } from '../open-generation.js';
import { Interrupted, type JobHost, JobRun } from './job-run.js';
import { bySubmission, endedBy, isOpen, type JobRecord } from './job.js';
import { kindOf } from './kinds.js';

/** Attempts for a job whose `@Apply` or database fails. A Redis outage does not use up an attempt. */
const ATTEMPTS = 4;

/** Runs either a writer's quick jobs or its slow jobs, one at a time and oldest first. */
export class JobRunner {
  private readonly loop: Loop;
  private queue: JobRecord[] = [];
  private cancels: string[] = [];
  private run: JobRun | undefined;
  private failures = 0;

  /** `settle` runs before a job is recorded as ended, so that whoever waits for it finds everything in order. */
  constructor(
    private readonly host: JobHost,
    private readonly takes: 'quick' | 'slow',
    private readonly settle: (job: JobRecord) => Promise<void>,
  ) {
    const { env } = host;
    this.loop = new Loop(`A job of projection "${env.definition.name}"`, (stopping) => this.runOnce(stopping), env);
  }

  start(): void {
    this.loop.start();
  }

  /** Takes the open jobs, as the heartbeat has found them. */
  offer(jobs: JobRecord[], cancels: string[]): void {
    const { lease } = this.host.env.candidate;
    const isOwn = (job: JobRecord) => job.lease === lease && (kindOf(job).quick ? 'quick' : 'slow') === this.takes;
    this.queue = jobs.filter(isOwn).sort(bySubmission);
    this.cancels = cancels;
    if (this.run && cancels.includes(this.run.job.id)) this.run.cancel();
    if (this.queue.length > 0) this.loop.wake();
  }

  stop(): Promise<void> {
    this.run?.interrupt();
    return this.loop.stop();
  }

  async runOnce(stopping: AbortSignal): Promise<number> {
    const { env } = this.host;
    const id = this.queue[0]?.id;
    if (id === undefined) return Infinity;
    // The queue may be older than the job's last change.
    const job = (await env.records.jobs.open()).find((open) => open.id === id);
    if (job && !stopping.aborted) {
      const ended = await this.attempt(job);
      if (isOpen(ended)) return Infinity;
      await this.settle(ended);
      await env.records.jobs.update(ended, env.candidate.writer);
      const { request, state, progress, error } = ended;
      if (!kindOf(ended).unlisted)
        env.logger.info({ job: id, state, ...progress, error }, `The ${request.kind} has ended`);
    }
    this.failures = 0;
    this.queue = this.queue.filter((queued) => queued.id !== id);
    return 0;
  }

  private async attempt(queued: JobRecord): Promise<JobRecord> {
    const { host } = this;
    const job: JobRecord = { ...queued, state: 'running', startedAt: queued.startedAt ?? host.now() };
    const run = (this.run = new JobRun(job, host));
    try {
      if (this.cancels.includes(job.id)) run.cancel();
      await run.save();
      if (!kindOf(job).unlisted) await unlessAway(host.env.log.align(await host.env.streams()));
      await kindOf(job).perform(run, job.request);
      return {
        ...job,
        state: 'done',
        endedAt: host.now(),
        progress: { ...job.progress, total: job.progress.read },
      };
    } catch (error) {
      if (error instanceof Interrupted) return job;
      if (
        error instanceof Fenced ||
        hasCode(error, 'CLOSED', 'ARCHIVE_UNAVAILABLE', 'REDIS_BEHIND', 'KEYS_UNAVAILABLE')
      )
        throw error;
      if (hasCode(error, 'REDIS_UNAVAILABLE') && error.reason !== 'command-failed') throw error;
      const final = error instanceof StreamBusError && error.code !== 'APPLY_FAILED';
      if (!final && ++this.failures < ATTEMPTS) throw error;
      const message = `The ${job.request.kind} failed: ${describeFailure(error).message}`;
      const failure = error instanceof StreamBusError ? error : new StreamBusError('APPLY_FAILED', message);
      return endedBy(job, failure, host.now());
    } finally {
      this.run = undefined;
    }
  }
}
