import { sleep } from '../../time/clock.js';
import { StreamBusError } from '../../errors.js';
import type { Follower } from '../follower.js';
import type { ProjectionEnv } from '../projection-env.js';
import { type StreamEvent, throughAppend } from '../stream-event.js';
import { cancelled, type JobRecord } from './job.js';

const SAVE_EVERY_MS = 100;
const BATCHES_A_SECOND = 10;

/** What a writer gives its jobs. */
export interface JobHost {
  readonly env: ProjectionEnv;
  readonly follower: Follower;
  /** Redis's clock. */
  now(): number;
}

/** This process must leave the job to the next writer. */
export class Interrupted extends StreamBusError {
  constructor() {
    super('CLOSED', 'The job was interrupted, and goes on in the next process that holds the projection.');
  }
}

/** One attempt at a job: its progress, its pace and its end. */
export class JobRun {
  readonly env: ProjectionEnv;
  readonly follower: Follower;
  private readonly stopping = new AbortController();
  private readonly rate: number | undefined;
  private savedAt = -Infinity;
  private dueAt = -Infinity;

  constructor(
    readonly job: JobRecord,
    readonly host: JobHost,
  ) {
    this.env = host.env;
    this.follower = host.follower;
    this.rate = 'rate' in job.request ? job.request.rate : undefined;
  }

  cancel(): void {
    this.stopping.abort(cancelled(this.job.request));
  }

  interrupt(): void {
    this.stopping.abort(new Interrupted());
  }

  /** Throws if the job is to stop. */
  check(): void {
    this.stopping.signal.throwIfAborted();
  }

  /** Waits until the rate allows another batch, and returns the events that fit into it. */
  async pace(events: readonly StreamEvent[]): Promise<readonly StreamEvent[]> {
    this.check();
    if (this.rate === undefined) return events;
    const { clock } = this.env;
    const batch = events.slice(0, throughAppend(events, Math.ceil(this.rate / BATCHES_A_SECOND)));
    const batchMs = (batch.length * 1000) / this.rate;
    // Time spent on the last batch counts, but time lost before it is not made up in a burst.
    this.dueAt = this.dueAt === -Infinity ? clock.now() + batchMs : Math.max(this.dueAt + batchMs, clock.now());
    await sleep(clock, this.dueAt - clock.now(), this.stopping.signal);
    this.check();
    return batch;
  }

  /** Sets the counts, and says whether it is time to `save` them. */
  count({ read, applied }: { read: number; applied: number }): boolean {
    this.job.progress = { read, applied, skipped: read - applied, total: Math.max(read, this.job.progress.total) };
    return this.env.clock.now() - this.savedAt >= SAVE_EVERY_MS;
  }

  async save(): Promise<void> {
    this.savedAt = this.env.clock.now();
    if (!(await this.env.records.jobs.update(this.job, this.env.candidate.writer))) throw new Interrupted();
  }
}
