import type { Activity, Condition } from '../background/activity.js';
import { finishesWithin, sleep } from '../time/clock.js';
import { configError, StreamBusError } from '../errors.js';
import { Loop } from '../background/loop.js';
import { DEFAULT_TIMING } from '../time/timing.js';
import { type Losses, LossDetector } from '../log/loss-detector.js';
import { placesNow } from '../log/start.js';
import { findGeneration, readCatalog } from './catalog.js';
import {
  checkedActive,
  ensureActive,
  finishRemoval,
  hasPassed,
  newestApplied,
  noteReturn,
  partialFault,
  storeFault,
} from './generations.js';
import { followJob } from './jobs/follow-job.js';
import type { JobOptions, JobRecord, JobRequest } from './jobs/job.js';
import type { ProjectionEnv } from './projection-env.js';
import type { Stall } from './stall.js';
import { Writer } from './writer.js';

const BEAT_MS = 400;
const READER_BEAT_MS = 1_000;
/** The shortest gap between heartbeats. Under load, reports and needs lag the commits by about this much. */
const MIN_BEAT_MS = 25;
/** Time allowed at shutdown for the last commit, and again for releasing the lease. */
const GRACE_MS = 1_000;
const POLL_MS = 10;

/** Runs one projection in this process: competes for its lease, and writes it while it has that. */
export class Projector implements Activity {
  readonly name: string;
  /** Set if the store is outside Redis. */
  readonly lossDetector: LossDetector | undefined;
  private readonly loop: Loop;
  private readonly storeWatch: Loop;
  private writer: Writer | undefined;
  /** Settles once the writers that have lost their lease have ended. */
  private formerWriters: Promise<unknown> = Promise.resolve();
  /** Redis may have given this process the lease, if only in a reply that is still on its way or was lost. */
  private mayHold = false;
  private prepared = false;
  private ready = false;
  private phase: 'booting' | 'open' | 'stopping' = 'booting';
  /**
   * How many calls here are waiting for the projection. While any is, this process takes a vacant lease, even if it is
   * still booting or does not consume the projection.
   */
  private callers = 0;
  /** The last stalled event that this process has tried to read, and until when it does not try that one again. */
  private tried: { event: string; until: number } | undefined;

  constructor(
    readonly env: ProjectionEnv,
    readonly consumes: boolean,
    losses: Losses,
  ) {
    this.name = `projection ${env.name}`;
    const { positions } = env.store;
    const topics = [...env.definition.events.keys()];
    this.lossDetector =
      positions &&
      new LossDetector(
        {
          name: `${this.name} version ${env.definition.version}`,
          topics,
          positions,
          current: () => newestApplied(env),
        },
        losses,
        env,
      );
    this.loop = new Loop(`Holding projection "${env.name}"`, (stopping) => this.runOnce(stopping), env);
    const pollMs = (env.timing ?? DEFAULT_TIMING).registryPollMs;
    this.storeWatch = new Loop(
      `Reading projection "${env.name}" in Postgres`,
      () => env.store.catalog().then(() => pollMs),
      env,
    );
  }

  private get unused(): boolean {
    return this.env.local && !this.consumes;
  }

  async prepare(): Promise<void> {
    const { env } = this;
    const streams = await env.streams();
    if (this.unused) return;
    const record = await env.records.recorded();
    const moved = storeFault(record, env.definition);
    // After a loss of Redis, only the record has to be put back. The rest is for a new deploy, and this is none.
    if (this.prepared) {
      if (this.consumes && !moved) await env.register((record?.version ?? 0) > env.definition.version);
      return;
    }
    if (moved) throw configError('contradicts-record', moved);
    // Before Postgres is needed, or "now" would be whenever that comes back.
    if (this.consumes && !env.local && env.definition.from === 'now') {
      env.starts ??= record?.starts ?? (await placesNow(env.log, streams));
      await env.register(true);
    }
    await env.store.prepare();
    await finishRemoval(env);
    const catalog = await readCatalog(env.store);
    checkedActive(catalog, env.definition);
    const fault =
      this.consumes && catalog.generations.length === 0 && (await partialFault(env.log, env.definition, streams));
    if (fault && !(await env.outlines?.exist())) throw configError('bad-option', fault);
    // Mark this version as alive first, or another version could drop its long-unused generation as abandoned.
    await env.records.leases.beat('report', env.candidate);
    if (this.consumes) {
      await env.register();
      await ensureActive(env);
      await noteReturn(env);
    }
    await this.refreshReadiness();
    this.prepared = true;
  }

  start(): void {
    if (!this.unused) this.loop.start();
    if (this.env.store.kind === 'postgres') this.storeWatch.start();
  }

  open(): void {
    this.phase = 'open';
    this.loop.wake();
  }

  async drain(drainMs: number): Promise<void> {
    const { clock } = this.env;
    this.phase = 'stopping';
    // The heartbeat goes on meanwhile, so that nobody takes over in the middle of a commit.
    await finishesWithin(clock, Math.max(drainMs, GRACE_MS), Promise.all([this.writer?.stop(), this.formerWriters]));
    if (this.mayHold) await finishesWithin(clock, GRACE_MS, this.leave());
  }

  async stop(): Promise<void> {
    await Promise.all([this.loop.stop(), this.storeWatch.stop(), this.writer?.stop(), this.formerWriters]);
  }

  condition(): Condition {
    const follower = this.writer?.follower;
    const filling = `filling version ${this.env.definition.version}`;
    return {
      notReady:
        this.loop.failureLog.reason ??
        this.storeWatch.failure ??
        follower?.localFault ??
        (this.ready || this.unused ? undefined : (follower?.stall?.message ?? filling)),
      notLive: follower?.hung ? follower.stall?.message : undefined,
    };
  }

  /** Has the projection's writer run a job, and resolves to it once it is done. */
  async run(request: JobRequest, options: JobOptions = {}): Promise<JobRecord> {
    const { env } = this;
    this.assertUsable();
    if (this.phase === 'stopping')
      throw new StreamBusError('CLOSED', 'The bus is shutting down, and starts no more jobs.');
    return this.whileWanted(async () => {
      if (!this.consumes) await env.register();
      const job = (await this.unfinished(request)) ?? (await env.records.jobs.submit(env.candidate.lease, request));
      this.loop.wake();
      return followJob(env, job.id, options);
    });
  }

  /** Runs a read of the view. During boot, a consuming process also writes the projection while the read waits. */
  reading<Result>(read: () => Promise<Result>): Promise<Result> {
    return this.phase === 'booting' && this.consumes ? this.whileWanted(read) : read();
  }

  /** Waits until the projection has processed everything published so far. Fails with `TIMEOUT`, naming any stall. */
  async caughtUp(timeoutMs: number): Promise<void> {
    const { name, log, clock } = this.env;
    const deadline = clock.now() + timeoutMs;
    const streams = await this.env.streams();
    const ends = await Promise.all(streams.map(async (stream) => ({ stream, last: (await log.extent(stream)).last })));
    while (!(await hasPassed(this.env, ends))) {
      if (clock.now() >= deadline) {
        const stall = this.writer?.follower.stall;
        const reason = stall ? ` It is stalled${stall.event ? ` on ${stall.event}` : ''}: ${stall.message}` : '';
        throw new StreamBusError('TIMEOUT', `Projection "${name}" has not caught up in ${timeoutMs} ms.${reason}`);
      }
      await sleep(clock, POLL_MS);
    }
  }

  /** Fails with `INVALID_CONFIG` for a memory store that this process does not fill. */
  assertUsable(): void {
    if (!this.unused) return;
    throw configError(
      'not-available',
      `Projection "${this.env.name}" is kept in memory, and this process does not run it. Add it to "consume".`,
    );
  }

  async runOnce(stopping: AbortSignal): Promise<number> {
    const { env } = this;
    const wanted =
      this.phase === 'stopping'
        ? this.writer !== undefined
        : this.callers > 0 || (this.consumes && this.phase === 'open');
    this.mayHold ||= wanted;
    let beat = await env.records.leases.beat(wanted ? 'hold' : 'leave', env.candidate, this.writer?.report());
    if (this.phase === 'stopping') return BEAT_MS;
    if (wanted && beat.outcome === 'outside' && (await this.canReadStalledEvent(beat.stall)))
      beat = await env.records.leases.beat('seize', env.candidate);
    this.mayHold = beat.outcome !== 'outside';
    // If the lease was taken afresh, another process may have held it meanwhile, or Redis may have lost its data.
    if (beat.outcome !== 'kept') this.dismissWriter();
    if (beat.outcome !== 'outside') {
      if (!this.writer) env.logger.info('This process now writes the projection');
      this.writer ??= new Writer(env, this.consumes, () => this.moved());
      await this.writer.onHeartbeat(beat);
    }
    if (!this.ready) await this.refreshReadiness();
    await sleep(env.clock, MIN_BEAT_MS, stopping);
    if (!wanted) return READER_BEAT_MS;
    return Math.max(1, Math.min(BEAT_MS, env.candidate.leaseMs / 3) - MIN_BEAT_MS);
  }

  private moved(): void {
    this.loop.wake();
    const streams = this.lossDetector && this.writer?.follower.active?.opened.checkpoint.streams;
    for (const [stream, { newest }] of Object.entries(streams ?? {}))
      if (newest) this.lossDetector!.note(stream, newest);
  }

  private async whileWanted<Result>(work: () => Promise<Result>): Promise<Result> {
    this.callers++;
    this.loop.wake();
    try {
      return await work();
    } finally {
      this.callers--;
      this.loop.wake();
    }
  }

  /**
   * The stalled writer may run older code. A process that can read the event gets one try at it in each lease's time:
   * no more, since the report of the stall stands until the next writer has made one, and no fewer, since a loss of Redis
   * can bring the stall back.
   */
  private async canReadStalledEvent(stall: Stall | undefined): Promise<boolean> {
    const { clock, candidate } = this.env;
    if (!this.consumes || !stall?.event || !stall.unreadable) return false;
    if (stall.event === this.tried?.event && clock.now() < this.tried.until) return false;
    const [name, id] = stall.event.split('/');
    const stream = (await this.env.streams()).find((one) => one.name === name);
    const fields = stream && (await this.env.log.entry(stream, id!));
    const opened = fields && (await this.env.personal.openOne(fields));
    this.tried = { event: stall.event, until: clock.now() + candidate.leaseMs };
    return opened !== undefined && stream!.decode(opened).kind === 'event';
  }

  // The next writer does not wait for this one, whose @Apply may hang. The fence refuses any late commit.
  private dismissWriter(): void {
    if (this.writer) this.formerWriters = Promise.all([this.formerWriters, this.writer.stop()]).then(() => {});
    this.writer = undefined;
  }

  private async leave(): Promise<void> {
    const { env } = this;
    const { leases, needs } = env.records;
    const { lease } = env.candidate;
    await this.loop.stop();

    await leases.beat('leave', env.candidate, this.writer?.report());
    if (!env.local) return this.writer?.moveNeeds();
    await needs.release((await needs.readers()).filter((reader) => reader.endsWith(` ${lease}`)));
    await leases.forget(lease);
  }

  private async refreshReadiness(): Promise<void> {
    const catalog = await readCatalog(this.env.store);
    const active = findGeneration(catalog, this.env.definition.version, 'active');
    this.ready = active ? active.ready : catalog.generations.length === 0 && !this.consumes;
  }

  /** Finds the same job left running by a killed non-consuming process, so that it is resumed instead of repeated. */
  private async unfinished(request: JobRequest): Promise<JobRecord | undefined> {
    if (this.consumes || this.callers > 1) return undefined;
    const { records, candidate } = this.env;
    return (await records.jobs.open()).find(
      (job) =>
        job.lease === candidate.lease &&
        job.state === 'running' &&
        JSON.stringify(job.request) === JSON.stringify(request),
    );
  }
}
