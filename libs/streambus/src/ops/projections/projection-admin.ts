import { configError, StreamBusError } from '../../core/errors.js';
import { assertKnownOptions, parseOptions } from '../../core/options.js';
import type { ReplayResult } from '../../core/projecting/checkpoint.js';
import { documentId, parseDocument } from '../../core/projecting/document.js';
import { followJob } from '../../core/projecting/jobs/follow-job.js';
import {
  cancelled,
  describeJob,
  jobName,
  type JobOptions,
  type JobRecord,
  type JobRequest,
  type ProjectionJob,
  type RebuildOptions,
  type RebuildResult,
  rebuildResult,
  type RepairOptions,
  type RepairResult,
  type ReplayOptions,
  replayResult,
} from '../../core/projecting/jobs/job.js';
import {
  rebuildRequest,
  repairRequest,
  replayRequest,
  rollbackRequest,
  skipRequest,
} from '../../core/projecting/jobs/requests.js';
import type { ProjectionRecord } from '../../core/projecting/ports.js';
import type { Projector } from '../../core/projecting/projector.js';
import type { StoreKind } from '../../core/projecting/store.js';
import { View, type ViewTarget } from '../../core/projecting/views/view.js';
import {
  countSchema,
  querySchema,
  type ViewCountOptions,
  type ViewQueryOptions,
} from '../../core/projecting/views/view-options.js';
import type { ViewPage } from '../../core/projecting/views/reads.js';
import type { BusEnv } from '../../redis/bus-env.js';
import { RedisProjectionRecords } from '../../redis/projecting/records.js';
import { viewStreams } from '../../redis/projecting/view-streams.js';
import { disown } from '../catalog/services.js';
import { counting, type Effect, recorded } from '../audit/recorded.js';
import { listProjectionStatus, type ProjectionStatus, readShownLease, readStatus } from './projection-status.js';

/**
 * Inspects and repairs projections, using only Redis. An unknown projection fails with `NOT_FOUND`. A job also fails
 * with `NOT_FOUND`, within a few seconds, if no process is running the projection.
 */
export class ProjectionAdmin {
  /**
   * `projectorOf` gives this process's own projector, which runs the job if no process holds the lease.
   *
   * @internal
   */
  constructor(
    private readonly env: BusEnv,
    private readonly projectorOf?: (name: string) => Projector | undefined,
  ) {}

  /** Every projection of the namespace, by name. */
  status(): Promise<ProjectionStatus[]> {
    return listProjectionStatus(this.env);
  }

  /** One projection's part of `status`. */
  async statusOf(name: string): Promise<ProjectionStatus> {
    return readStatus(this.env, name, await this.record(name));
  }

  /** Runs a replay to its end. Fails as `Projections.replay` does. */
  async replay(name: string, options: ReplayOptions = {}): Promise<ReplayResult> {
    return replayResult(await this.runRecorded(name, replayRequest(options), options));
  }

  /** Runs a rebuild to its end. Fails as `Projections.rebuild` does. */
  async rebuild(name: string, options: RebuildOptions = {}): Promise<RebuildResult> {
    return rebuildResult(await this.runRecorded(name, rebuildRequest(options), options));
  }

  /** Returns to the generation before the last rebuild. Fails as `Projections.rollback` does. */
  async rollback(name: string, options: JobOptions = {}): Promise<RebuildResult> {
    return rebuildResult(await this.runRecorded(name, rollbackRequest(options), options));
  }

  /** Runs a repair of one key to its end. Fails as `Projections.repair` does. */
  async repair(name: string, key: string | number, options: RepairOptions = {}): Promise<RepairResult> {
    const job = await this.runRecorded(name, repairRequest({ ...options, key }), options);
    // Delete the dry run's job record: it holds documents, which may contain personal data.
    if (options.dryRun) await this.records(name).jobs.forget(job.id);
    return { ...replayResult(job), ...job.repaired! };
  }

  /** Skips the event that the projection is stalled on, given as `id` or `topic[:partition]/id`. */
  async skip(name: string, event: string): Promise<void> {
    await this.runRecorded(name, skipRequest(event), {});
  }

  /** Starts a job without waiting for it. Fails with `NOT_FOUND` at once if no process is running the projection. */
  async submit(
    name: string,
    job:
      | ({ kind: 'replay' } & ReplayOptions)
      | ({ kind: 'rebuild' } & RebuildOptions)
      | { kind: 'rollback' }
      | ({ kind: 'repair'; key: string } & RepairOptions),
  ): Promise<ProjectionJob> {
    const { kind, ...options } = job;
    const request = {
      replay: replayRequest,
      rebuild: rebuildRequest,
      rollback: rollbackRequest,
      repair: repairRequest,
    }[kind](options as never);
    const { lease, hasWriter } = await readShownLease(this.env, name, await this.record(name));
    if (!hasWriter) {
      throw new StreamBusError(
        'NOT_FOUND',
        `No process holds projection "${name}", so the ${jobName(request)} was not started. Start the application.`,
      );
    }
    const submit = async () => describeJob(await this.records(name).jobs.submit(lease, request));
    return this.change(name, { ...request, queued: true }, submit);
  }

  /** An open job, or one of the last 100 that have ended. Fails with `NOT_FOUND`. */
  async job(name: string, id: string): Promise<ProjectionJob> {
    await this.record(name);
    return describeJob(await this.records(name).jobs.find(id));
  }

  /** Resolves to the job once it is done, or fails with its error. */
  async follow(name: string, id: string, options: JobOptions = {}): Promise<ProjectionJob> {
    assertKnownOptions(options, ['signal', 'onProgress'], 'follow');
    await this.record(name);
    return describeJob(await this.followJob(name, id, options));
  }

  /** Cancels a job. Returns false if the job had already ended. */
  async cancel(name: string, id: string): Promise<boolean> {
    await this.record(name);
    return this.change(name, { kind: 'cancel', job: id }, () => this.records(name).jobs.cancel(id));
  }

  /** A document, or undefined. One in Postgres or in memory is read through the process that runs the projection. */
  async get(name: string, id: string): Promise<unknown> {
    if ((await this.record(name)).store === 'redis') return this.view(name).get(id);
    return this.ask(name, { kind: 'read', document: documentId(id) });
  }

  /** A page of documents, as `View.query` gives it. The documents are read in the same way as by `get`. */
  async query(name: string, options: Omit<ViewQueryOptions, 'after' | 'timeout'> = {}): Promise<ViewPage<unknown>> {
    const query = parseOptions(querySchema.omit({ after: true, timeout: true }), options, 'projections.query');
    if ((await this.record(name)).store === 'redis') return this.view(name).query(options);
    return (await this.ask(name, { kind: 'query', ...query })) as ViewPage<unknown>;
  }

  /** How many documents match, as `View.count` gives it. The documents are read in the same way as by `get`. */
  async count(name: string, options: Pick<ViewCountOptions, 'where'> = {}): Promise<number> {
    const query = parseOptions(countSchema.pick({ where: true }), options, 'projections.count');
    if ((await this.record(name)).store === 'redis') return this.view(name).count(options);
    return (await this.ask(name, { kind: 'count', ...query })) as number;
  }

  /** A view of the newest filled version of a projection that is stored in Redis. */
  view(name: string): View {
    return new View(name, () => this.viewTarget(name), this.env.clock);
  }

  /**
   * Removes a projection from Redis, so that retention no longer keeps events for it. Fails with `INVALID_CONFIG` while
   * a process runs it. Its rows in Postgres stay, and are emptied if the projection is ever deployed again.
   */
  async remove(name: string): Promise<{ store: StoreKind }> {
    const record = await this.record(name);
    const records = this.records(name);
    if ((await records.leases.read()).leases.some(({ writer }) => writer)) {
      throw configError('in-use', `A process still holds projection "${name}". Deploy without it first.`);
    }
    await this.change(name, { kind: 'remove' }, async () => {
      await disown(this.env, `projection:${name}`);
      await records.remove(record.store);
    });
    return { store: record.store };
  }

  /** Has the writer read its store. */
  private async ask(name: string, request: JobRequest): Promise<unknown> {
    return parseDocument((await this.run(name, request, {})).document);
  }

  private async runRecorded(name: string, request: JobRequest, options: JobOptions): Promise<JobRecord> {
    if (options.signal?.aborted) throw cancelled(request);
    if (!this.projectorOf?.(name)) await this.record(name);
    const countOf = ({ repaired, progress }: JobRecord) =>
      request.kind === 'skip' ? 1 : (repaired?.changed ?? progress.applied);
    return this.change(
      name,
      { ...request },
      counting(() => this.run(name, request, options), countOf),
    );
  }

  /** Records the change in the audit log, unless it is a dry run. */
  private change<Result>(
    name: string,
    { kind, dryRun, ...details }: { kind: string; dryRun?: boolean; [detail: string]: unknown },
    make: (effect: Effect) => Promise<Result>,
  ): Promise<Result> {
    if (dryRun) return make({});
    return recorded(this.env, { action: `projections.${kind}`, target: `projection ${name}`, details }, make);
  }

  private async run(name: string, request: JobRequest, options: JobOptions): Promise<JobRecord> {
    const projector = this.projectorOf?.(name);
    if (projector) return projector.run(request, options);
    const { lease } = await readShownLease(this.env, name, await this.record(name));
    return this.followJob(name, (await this.records(name).jobs.submit(lease, request)).id, options);
  }

  private followJob(name: string, id: string, options: JobOptions | undefined): Promise<JobRecord> {
    return followJob({ name, records: this.records(name), clock: this.env.clock }, id, options);
  }

  private records(name: string): RedisProjectionRecords {
    return new RedisProjectionRecords(this.env, name);
  }

  /** @internal */
  async viewTarget(name: string): Promise<ViewTarget> {
    const { env } = this;
    const assertInRedis = (store = 'redis') => {
      if (store !== 'redis')
        throw configError('not-available', `Projection "${name}" is stored in ${store}. Provide its class to read it.`);
    };
    const { store, topics } = await this.record(name);
    assertInRedis(store);
    const records = this.records(name);
    return {
      store: records.store,
      async wasLost() {
        // It may have been removed, and made anew in another store.
        assertInRedis((await records.recorded())?.store);
        return (await records.outlines?.exist()) ?? false;
      },
      version: undefined,
      ...viewStreams(env, topics),
    };
  }

  private record(name: string): Promise<ProjectionRecord> {
    return this.env.registry.find('projection', name);
  }
}
