import { StreamBusError, type StreamBusErrorCode, type StreamBusErrorReason } from '../../errors.js';
import type { Bound, Range } from '../../log/range.js';
import type { ReplayResult } from '../checkpoint.js';
import type { Query } from '../views/query.js';
import type { Paging } from '../views/reads.js';

/** A job's progress. `total` is exact for whole streams, and otherwise an estimate until the job ends. */
export interface JobProgress extends ReplayResult {
  /** Entries to read in all. */
  total: number;
}

/** The options that every projection job takes. */
export interface JobOptions {
  /** Cancels the job, which then fails with `CANCELLED`. What a replay has applied stays. */
  signal?: AbortSignal;
  /** Called whenever the job makes progress, and once at its end. */
  onProgress?: (progress: JobProgress) => void;
}

/** The options of a replay. */
export interface ReplayOptions extends JobOptions {
  /** The first event. Default `'-'`. */
  from?: Bound;
  /** The last event. Default `'+'`, the newest when the job starts. */
  to?: Bound;
  /** Counts what would be applied, and changes nothing. */
  dryRun?: boolean;
  /** Also applies events that were already applied. Needs `reapply: true` on the projection, and `to` must be `'+'`. */
  force?: boolean;
  /** At most this many entries a second. Default: no limit. */
  rate?: number;
}

/** The options of a rebuild. */
export interface RebuildOptions extends JobOptions {
  /**
   * Where to begin. Default: the whole history. `'oldest'` or a bound leaves out earlier events, which may have been
   * trimmed.
   */
  from?: Bound;
  /** At most this many entries a second. Default: no limit. */
  rate?: number;
}

/** The options of a repair. */
export interface RepairOptions extends JobOptions {
  /** Changes nothing, and gives the documents before and after. */
  dryRun?: boolean;
}

/** The counts of a repair. */
export interface RepairResult extends ReplayResult {
  /** How many of the key's documents differ from what the current code produces. */
  changed: number;
  /**
   * After a dry run: the key's documents, changed ones first, up to about 1 MB. `before` or `after` is absent if the
   * document does not exist on that side.
   */
  documents?: { id: string; before?: unknown; after?: unknown }[];
}

/** The counts of a rebuild or rollback, and the generation that readers now see. */
export interface RebuildResult extends ReplayResult {
  /** As in `ctx.generation`. */
  generation: number;
}

export type JobRequest =
  | ({ kind: 'replay'; dryRun: boolean; force: boolean; rate?: number } & Range)
  | { kind: 'rebuild'; from?: string; rate?: number }
  | { kind: 'rollback' }
  | { kind: 'repair'; key: string; dryRun: boolean }
  | { kind: 'skip'; event: string }
  | { kind: 'read'; document: string }
  | ({ kind: 'query' } & Query & Paging)
  | ({ kind: 'count' } & Query);

/** A job, such as a replay or rebuild, run by the process that writes the projection. Times are epoch milliseconds. */
export interface ProjectionJob {
  /** Pass this ID to `job`, `follow` or `cancel`. */
  id: string;
  /** A `'skip'` passes over one event. */
  kind: 'replay' | 'rebuild' | 'rollback' | 'skip' | 'repair';
  /** The first ID of a replay, or where a rebuild was told to begin. */
  from?: string;
  /** The last ID of a replay. `'+'` appears as the greatest possible ID. */
  to?: string;
  /** True if the job only reports what it would do, and changes nothing. */
  dryRun: boolean;
  /** A job whose process has died stays `'running'`, and resumes in the next process that writes the projection. */
  state: 'queued' | 'running' | 'done' | 'failed' | 'cancelled';
  /** By Redis's clock. Jobs run in this order. */
  submittedAt: number;
  /** Absent while it is queued. */
  startedAt?: number;
  /** Absent while it is queued or running. */
  endedAt?: number;
  /** Saved several times a second. */
  progress: JobProgress;
  /** After a rebuild or rollback: the generation that became active. */
  generation?: number;
  /** After a repair: how many documents changed, and for a dry run the documents themselves. */
  repaired?: Pick<RepairResult, 'changed' | 'documents'>;
  /** Why it failed or was cancelled. */
  error?: { code: StreamBusErrorCode; message: string; reason?: StreamBusErrorReason };
  /** The full request, including `rate` and `force`. */
  request: JobRequest;
  /** Which writer must run the job: `<version>`, or `<version>/<process>` for a memory store. */
  seat: string;
  /** By stream: the last ID of a replay, fixed when it starts. */
  ends?: Record<string, string>;
  /** For an operator's read of a view, which job lists leave out: the result as JSON. */
  document?: string;
}

/** A job as Redis records it. */
export type JobRecord = Omit<ProjectionJob, 'kind' | 'from' | 'to' | 'dryRun' | 'seat'> & { lease: string };

export function describeJob({ lease, ...job }: JobRecord): ProjectionJob {
  const { from, to, dryRun = false }: Partial<ProjectionJob> = job.request as object;
  return { ...job, kind: job.request.kind as ProjectionJob['kind'], from, to, dryRun, seat: lease };
}

export function isOpen({ state }: JobRecord): boolean {
  return state === 'queued' || state === 'running';
}

export function endedBy(job: JobRecord, { code, message, reason }: StreamBusError, now: number): JobRecord {
  return {
    ...job,
    state: code === 'CANCELLED' ? 'cancelled' : 'failed',
    endedAt: now,
    error: { code, message, reason },
  };
}

export function bySubmission(a: JobRecord, b: JobRecord): number {
  return a.submittedAt - b.submittedAt;
}

export function replayResult({ progress: { read, applied, skipped } }: JobRecord): ReplayResult {
  return { read, applied, skipped };
}

export function rebuildResult(job: JobRecord): RebuildResult {
  return { ...replayResult(job), generation: job.generation! };
}

/** The job's name in messages for operators. */
export function jobName(request: { kind: string; dryRun?: boolean }): string {
  return request.dryRun ? 'dry run' : request.kind;
}

export function cancelled(request: JobRequest): StreamBusError {
  return new StreamBusError('CANCELLED', `The ${jobName(request)} was cancelled.`);
}
