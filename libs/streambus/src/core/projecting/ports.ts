import type { Place } from '../log/extent.js';
import type { StreamBusError } from '../errors.js';
import type { StreamRef } from '../log/log.js';
import type { Generation } from './catalog.js';
import type { Checkpoint } from './checkpoint.js';
import type { JobRecord, JobRequest } from './jobs/job.js';
import type { Stall } from './stall.js';
import type { StoreKind } from './store.js';
import type { Outlines } from './outline.js';

/** A projection in the registry, as the latest boot has described it. `topics` also has those of earlier versions. */
export interface ProjectionRecord {
  version: number;
  store: StoreKind;
  topics: string[];
  /** A single key's documents can be repaired. */
  repairable?: true;
  /** With `from: 'now'`: where each stream ended at the first boot, whatever its store has missed or lost since. */
  starts?: Record<string, Place>;
}

/** What the processes of one projection share beside its store. */
export interface ProjectionRecords {
  readonly leases: Leases;
  readonly jobs: Jobs;
  readonly needs: Needs;
  /** Undefined without an archive. */
  readonly outlines: Outlines | undefined;
  /** What the registry says of the projection. */
  recorded(): Promise<ProjectionRecord | undefined>;
  /** Describes the projection in the registry, keeping the topics that are there. */
  register(record: ProjectionRecord, onlyIfLost?: boolean): Promise<void>;
  /** The ID of an operator's removal of the projection, if the store has yet to carry it out. */
  removal(): Promise<string | undefined>;
  endRemoval(): Promise<void>;
}

/** Who writes a projection. A lease only saves wasted work: the fence in the store is what keeps two writers apart. */
export interface Leases {
  /** Records that a process of this version is alive, and applies `request` to its lease. */
  beat(request: LeaseRequest, candidate: LeaseCandidate, report?: WriterReport): Promise<Beat>;
  /** Held leases come first, and then newer versions. `seenAt` is when each version last had a live process. */
  read(): Promise<{ now: number; leases: Lease[]; seenAt: Map<number, number> }>;
  /** Records a version as seen at `now`, unless it already has a record. */
  markSeenIfUnknown(version: number, now: number): Promise<void>;
  forget(lease: string): Promise<void>;
}

/** The right to write one version, or with a memory store one process's copy. */
export interface Lease {
  /** `<version>`, or `<version>/<process>`. */
  name: string;
  version: number;
  /** Undefined unless a process holds the lease. */
  writer: string | undefined;
  report: WriterReport;
}

/** A process, as it asks for a lease. */
export interface LeaseCandidate {
  lease: string;
  writer: string;
  version: number;
  leaseMs: number;
}

/** `'hold'` takes a vacant lease or renews it, `'seize'` takes even a held lease, and `'report'` changes nothing. */
export type LeaseRequest = 'hold' | 'seize' | 'leave' | 'report';

/** A heartbeat's result. `'outside'` means this process does not hold the lease; `stall` is then the holder's. */
export type Beat =
  | { outcome: 'outside'; now: number; stall?: Stall }
  | { outcome: 'taken' | 'kept'; now: number; jobs: JobRecord[]; cancels: string[] };

/** The status that a writer publishes, so that operators need neither the application nor its store. */
export interface WriterReport {
  generation?: Generation;
  /** The generation to which a rollback would return. */
  previous?: number;
  checkpoint?: Checkpoint;
  stall?: Stall;
}

export interface Jobs {
  submit(lease: string, request: JobRequest): Promise<JobRecord>;
  /** Fails with `NOT_FOUND`. */
  find(id: string): Promise<JobRecord>;
  /** Oldest first. */
  open(): Promise<JobRecord[]>;
  /** False if the job has ended or the caller no longer has its lease. */
  update(job: JobRecord, writer: string): Promise<boolean>;
  /** Ends a job from outside its writer, unless the job has changed since it was read. */
  withdraw(job: JobRecord, error: StreamBusError): Promise<boolean>;
  /** Returns whether the job was still open. A job that has begun is stopped by its writer. */
  cancel(id: string): Promise<boolean>;
  /** Removes an ended job. */
  forget(id: string): Promise<void>;
}

/** Tells retention what a projection has yet to read. A reader is `<generation>[ <lease>]` or `job <id>`. */
export interface Needs {
  /** Keeps every entry after `position`. */
  record(stream: StreamRef, reader: string, position: string): Promise<void>;
  /** The readers that have a need recorded in the streams of any version. */
  readers(): Promise<string[]>;
  release(readers: readonly string[]): Promise<void>;
}

export async function hasWriter(leases: Leases, lease: string): Promise<boolean> {
  return (await leases.read()).leases.some(({ name, writer }) => name === lease && writer !== undefined);
}
