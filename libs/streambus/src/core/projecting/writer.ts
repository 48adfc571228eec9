import { Loop } from '../background/loop.js';
import { DEFAULT_TIMING } from '../time/timing.js';
import { activationWatch } from './activation-watch.js';
import { type Catalog, findGeneration, readCatalog } from './catalog.js';
import type { Checkpoint } from './checkpoint.js';
import { Follower } from './follower.js';
import { recordNeeds, reviseOutline, saveOutline } from './generations.js';
import type { JobHost } from './jobs/job-run.js';
import { JobRunner } from './jobs/job-runner.js';
import type { JobRecord } from './jobs/job.js';
import { kindOf } from './jobs/kinds.js';
import type { OpenGeneration } from './open-generation.js';
import { isOutdated, isUnsaved } from './outline.js';
import type { Beat, WriterReport } from './ports.js';
import type { ProjectionEnv } from './projection-env.js';
import { seenSweep } from './seen-sweep.js';
import { meetsPersonalData, tidy } from './tidy.js';

const MIN_TIDY_MS = 500;
const MAX_TIDY_MS = 30_000;

/** All that a process does for a projection from taking its lease until losing it. */
export class Writer implements JobHost {
  readonly follower: Follower;
  private readonly runners: JobRunner[];
  private readonly tidying: Loop;
  private readonly workers: (Loop | JobRunner)[];
  private readonly stopping = new AbortController();
  private clockOffset = 0;
  private previous: number | undefined;
  private needed: { opened: OpenGeneration; checkpoint: Checkpoint } | undefined;

  /** With `follows`, the writer also applies live events. Without it, the writer only runs jobs. */
  constructor(
    readonly env: ProjectionEnv,
    private readonly follows: boolean,
    onChange: () => void,
  ) {
    this.follower = new Follower(env, onChange);
    const settle = (job: JobRecord) => this.settle(job);
    this.runners = [new JobRunner(this, 'slow', settle), new JobRunner(this, 'quick', settle)];
    const tidyMs = Math.min(Math.max(env.definition.keepPrevious / 2, MIN_TIDY_MS), MAX_TIDY_MS);
    const pass = async (stopping: AbortSignal) => {
      await env.register(true);
      const { generations } = await this.tidy(stopping);
      // An erasure waits until the other generations are gone, so check again soon.
      return generations.length > 1 && meetsPersonalData(env.definition) ? MIN_TIDY_MS : tidyMs;
    };
    this.tidying = new Loop(`Tidying projection "${env.name}"`, pass, env);
    const sweeps = env.definition.dedup < Infinity ? [seenSweep(this)] : [];
    const outlining = env.outlines
      ? [new Loop(`Comparing projection "${env.name}"`, () => this.compareOutline(), env)]
      : [];
    const activating = follows && env.definition.activate ? [activationWatch(env)] : [];
    this.workers = [this.tidying, ...sweeps, ...outlining, ...activating, ...this.runners];
  }

  now(): number {
    return Math.round(this.env.clock.now() + this.clockOffset);
  }

  /** Undefined until there is something to say, so that the last writer's report stands. */
  report(): WriterReport | undefined {
    const { active, stall } = this.follower;
    return (
      (active ?? stall) && {
        generation: active?.generation,
        previous: this.previous,
        checkpoint: active?.opened.checkpoint,
        stall,
      }
    );
  }

  /** Takes the result of a heartbeat. The first call starts the writer's work. */
  async onHeartbeat({ now, jobs, cancels }: Exclude<Beat, { outcome: 'outside' }>): Promise<void> {
    this.clockOffset = now - this.env.clock.now();
    for (const runner of this.runners) runner.offer(jobs, cancels);
    if (this.follows) this.follower.start();
    for (const worker of this.workers) worker.start();
    await this.moveNeeds();
  }

  /** Records the active generation's position, so that retention may trim up to it. */
  async moveNeeds(): Promise<void> {
    const opened = this.follower.active?.opened;
    const checkpoint = opened?.checkpoint;
    const recorded = this.needed?.opened === opened ? this.needed?.checkpoint : undefined;
    if (!opened || !checkpoint || checkpoint === recorded) return;
    await recordNeeds(this.env, opened.generation, checkpoint, recorded);
    this.needed = { opened, checkpoint };
  }

  /** Resolves once the commits under way have ended. */
  async stop(): Promise<void> {
    this.stopping.abort();
    await Promise.all([this.follower, ...this.workers].map((worker) => worker.stop()));
  }

  /** Redis or the archive may have gone back, or the archive may have been down when the generation was opened. */
  private async compareOutline(): Promise<number> {
    const { env, follower } = this;
    const { version } = env.definition;
    const outline = await env.outlines!.read(version);
    const active = findGeneration(await readCatalog(env.store), version, 'active');
    if (active && isOutdated(active, outline)) {
      follower.reopen();
      follower.resume();
    } else if (active && isUnsaved(active, outline)) await saveOutline(env, active);
    return (env.timing ?? DEFAULT_TIMING).registryPollMs;
  }

  private async tidy(stopping: AbortSignal, endedJob?: string): Promise<Catalog> {
    const catalog = await tidy(this.env, stopping, endedJob);
    this.previous = findGeneration(catalog, this.env.definition.version, 'previous')?.number;
    return catalog;
  }

  private async settle(job: JobRecord): Promise<void> {
    if (kindOf(job).unlisted) return;
    await reviseOutline(this.env);
    await this.tidy(this.stopping.signal, job.id);
    this.tidying.wake();
    await this.moveNeeds();
    await this.env.records.leases.beat('report', this.env.candidate, this.report());
  }
}
