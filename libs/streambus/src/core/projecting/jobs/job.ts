import { StreamBusError, type StreamBusErrorCode, type StreamBusErrorReason } from '../../errors.js';
import type { Bound, Range } from '../../log/range.js';
import type { ReplayResult } from '../checkpoint.js';
import type { Query } from '../views/query.js';
import type { Paging } from '../views/reads.js';

/** How far a job has come. `total` is exact for whole streams, and otherwise estimated until the job ends. */
export interface JobProgress extends ReplayResult {
  /** Entries to read in all. */
  total: number;
}

/** What every job takes. */
export interface JobOptions {
  /** Cancels the job, which then fails with `CANCELLED`. What a replay has applied stays. */
  signal?: AbortSignal;
  /** Called whenever the job has moved, and once at its end. */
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
  /** Applies covered events again. It needs `reapply: true` on the projection, and runs to `'+'`. */
  force?: boolean;
  /** At most this many entries a second. Default: no limit. */
  rate?: number;
}

/** The options of a rebuild. */
export interface RebuildOptions extends JobOptions {
  /** Default: the whole history. `'oldest'` or a bound does without what lies before, which may be trimmed. */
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
  /** How many of the key's documents differ from what today's code makes. */
  changed: number;
  /** After a dry run: the key's documents, changed ones first, up to about 1 MB. One that is missing is absent. */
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

/** Work for the process that holds a projection. Times are epoch milliseconds. */
export interface ProjectionJob {
  /** What `job`, `follow` and `cancel` take. */
  id: string;
  /** A `'skip'` passes over one event. */
  kind: 'replay' | 'rebuild' | 'rollback' | 'skip' | 'repair';
  /** The first ID of a replay, or where a rebuild was told to begin. */
  from?: string;
  /** The bound of a replay as an ID. `'+'` is the greatest one. */
  to?: string;
  /** It only counts. */
  dryRun: boolean;
  /** A job whose process has died stays `'running'`, and goes on in the next. */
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
  /** After a repair. */
  repaired?: Pick<RepairResult, 'changed' | 'documents'>;
  /** Why it failed or was cancelled. */
  error?: { code: StreamBusErrorCode; message: string; reason?: StreamBusErrorReason };
  /** All that was asked for, with `rate` and `force`. */
  request: JobRequest;
  /** The lease whose writer is to run it: a version, followed by a process for a memory store. */
  seat: string;
  /** By stream: the last ID of a replay, fixed when it starts. */
  ends?: Record<string, string>;
  /** After an operator's read, which is a job that lists leave out: what it has found, as JSON. */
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

/** What operators call it. */
export function jobName(request: { kind: string; dryRun?: boolean }): string {
  return request.dryRun ? 'dry run' : request.kind;
}

export function cancelled(request: JobRequest): StreamBusError {
  return new StreamBusError('CANCELLED', `The ${jobName(request)} was cancelled.`);
}
