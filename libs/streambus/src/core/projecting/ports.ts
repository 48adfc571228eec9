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
  /** One key's documents can be made anew. */
  repairable?: true;
}

/** What the processes of one projection share beside its store. */
export interface ProjectionRecords {
  readonly leases: Leases;
  readonly jobs: Jobs;
  readonly needs: Needs;
  /** Undefined without an archive. */
  readonly outlines: Outlines | undefined;
  /** Describes the projection in the registry, keeping the topics that are there. */
  register(record: ProjectionRecord, onlyIfLost?: boolean): Promise<void>;
  /** Names an operator's removal of the projection that its store has yet to carry out, if there is one. */
  removal(): Promise<string | undefined>;
  endRemoval(): Promise<void>;
}

/** Who writes a projection. A lease only saves wasted work: the fence in the store is what keeps two writers apart. */
export interface Leases {
  /** Says that a process of this version is alive, and does with its lease as it requests. */
  beat(request: LeaseRequest, candidate: LeaseCandidate, report?: WriterReport): Promise<Beat>;
  /** Running leases come first, and then newer versions. `seenAt` is when each version last had a process. */
  read(): Promise<{ now: number; leases: Lease[]; seenAt: Map<number, number> }>;
  /** Starts the clock of a version of which there is no record. */
  markSeenIfUnknown(version: number, now: number): Promise<void>;
  forget(lease: string): Promise<void>;
}

/** The right to write one version, or with a memory store one process's copy. */
export interface Lease {
  /** `<version>`, or `<version>/<process>`. */
  name: string;
  version: number;
  /** Undefined unless the lease runs. */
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

/** `'hold'` takes a vacant lease or keeps it, `'seize'` takes even a running one, and `'report'` leaves it as it is. */
export type LeaseRequest = 'hold' | 'seize' | 'leave' | 'report';

/** `stall` is that of whichever process has the lease. */
export type Beat =
  | { outcome: 'outside'; now: number; stall?: Stall }
  | { outcome: 'taken' | 'kept'; now: number; jobs: JobRecord[]; cancels: string[] };

/** What a writer says of itself, so that operators need neither the application nor its store. */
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
  /** Ends a job from outside, unless it has moved since it was read. */
  withdraw(job: JobRecord, error: StreamBusError): Promise<boolean>;
  /** Says whether the job was still open. One that has begun is stopped by its writer. */
  cancel(id: string): Promise<boolean>;
  /** Removes an ended job. */
  forget(id: string): Promise<void>;
}

/** Tells retention what a projection has yet to read. A reader is `<generation>[ <lease>]` or `job <id>`. */
export interface Needs {
  /** Keeps every entry after `position`. */
  record(stream: StreamRef, reader: string, position: string): Promise<void>;
  /** Those that have a need in the streams of any version. */
  readers(): Promise<string[]>;
  release(readers: readonly string[]): Promise<void>;
}

export async function hasWriter(leases: Leases, lease: string): Promise<boolean> {
  return (await leases.read()).leases.some(({ name, writer }) => name === lease && writer !== undefined);
}
