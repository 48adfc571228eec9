import type { Loss } from '../../core/log/loss-detector.js';
import type { ServerFacts } from '../../redis/control/server-facts.js';
import type { BusStatus } from '../bus-status.js';
import type { CatalogService } from '../catalog/catalog.js';
import type { SagaInstance } from '../sagas/instance-view.js';
import type { Finding } from './finding.js';

/** All that a diagnosis is made from. A fact that could not be read is absent, and `failed` says why. */
export interface Facts {
  /** By Redis's clock. */
  nowMs: number;
  servers: ServerFacts[];
  status: BusStatus;
  failed: { check: Finding['check']; error: string }[];
  /** What takes the most memory, if a server is nearly full. */
  largest?: MemoryHolder[];
  /** By group name, like `firstDead`. */
  failing?: Map<string, Failing>;
  firstDead?: Map<string, { error: string; atMs: number }>;
  /** By projection. */
  skipped?: Map<string, Skipped>;
  services?: CatalogService[];
  sharings?: { message: string; remedy: string }[];
  sagas?: { name: string; stuck: SagaInstance[]; overdue: SagaInstance[] }[];
  foreign?: ForeignEntries[];
  losses?: Loss[];
  archive?: ArchiveFacts;
  /** By topic: the time of the oldest event that the archive lacks. */
  uncopiedMs?: Map<string, number>;
  /** By topic: when its first schedule is due. */
  firstDueMs?: Map<string, number>;
  /** Why the key store of personal data cannot be used. */
  keysFault?: string;
}

export interface MemoryHolder {
  what: string;
  remedy: string;
  bytes: number;
}

/** Keys that wait for a retry. */
export interface Failing {
  keys: number;
  /** `keys` is a lower bound. */
  isPart: boolean;
  /** The most frequent error. */
  error: string;
  sinceMs: number;
}

export interface Skipped {
  events: number;
  isPart: boolean;
  /** The projection also lacks history that has been trimmed. */
  trimmed: boolean;
}

export interface ForeignEntries {
  topic: string;
  stream: string;
  archived: boolean;
  total: number;
  firstIds: string[];
  keyed: boolean;
}

export interface ArchiveFacts {
  /** This process was given the archive. */
  given: boolean;
  /** Why the archive cannot be used, as this process or else a pod has found. */
  outage?: string;
  /** When a pod first noticed the outage. */
  sinceMs?: number;
  /** Archived topics of which Redis has lost even the record. */
  unrecorded: string[];
}

/** At most this many items of a list are read, so that a diagnosis costs the same in any namespace. */
export const COUNTED = 100;
