import type { DecodedEvent } from '../events/decode.js';
import type { Failure } from '../reporting/failure.js';
import type { BatchHandler } from './group-definition.js';

/** The ledger field of an entry that an earlier process could not read. */
export const UNKNOWN_FIELD = '?';

/** The entries that one exchange delivered. Redis keeps a record of them until none is left. */
export interface Batch {
  readonly sequence: number;
  left: number;
}

/** An entry that this process holds. */
export interface Delivery {
  readonly id: string;
  /** Empty until they have been read, for an entry that only the archive has. */
  fields: readonly string[];
  /** Entries with one gate run one at a time, in order. Empty for an unordered entry. */
  readonly gate: string;
  /** Where the Redis ledger records it; empty if it does not. */
  ledgerField: string;
  readonly size: number;
  /** Absent for an at-most-once entry, which Redis has forgotten. */
  readonly batch: Batch | undefined;
  /** From 1. */
  readonly attempt: number;
  /** It was taken from a consumer that fell silent. */
  readonly reclaimed: boolean;
  /** It may have killed a process. */
  readonly suspect: boolean;
  /** It is a retry, or has waited for long, as after a redrive or a backfill. */
  readonly late?: boolean;
  /** It has been waiting in Redis. */
  readonly waited?: boolean;
  /** Of a limit for each tenant, once it has been read to ask for its permit ahead. */
  ahead?: { decoded: DecodedEvent; tenant: string } | undefined;
  /** When it first failed, by this process's clock. */
  readonly failingSince?: number;
  /** If it can join a batch, for which it waits until `until`. A batch runs in one `context`. */
  gathering?: { handler: BatchHandler; decoded: DecodedEvent | undefined; until: number; context: string };
}

/** What came of a delivery. After any but the first three, the key's later entries go back to Redis too. */
export type Outcome =
  | { outcome: 'succeeded' | 'duplicate' | 'cancelled' }
  | { outcome: 'hand-back'; delayMs?: number }
  /** With a `tenant`, as JSON, it joins that tenant's line, and the delay is the line's. */
  | { outcome: 'wait'; delayMs?: number; tenant?: string }
  | { outcome: 'retry'; attempts: number; error: string; delayMs: number }
  | { outcome: 'dead'; attempts: number; type?: string; key?: string; error: string; stack?: Failure['stack'] }
  | { outcome: 'stuck'; type: string; needs: string; schema: number };

/** What a consumer tells Redis about the entries that it held. */
export interface Settlement {
  /** IDs to acknowledge, and ledger fields to record. */
  done: string[];
  recorded: string[];
  returned: (Outcome & { id: string; gate: string; field: string })[];
  /** Gates of which nothing is held any more. */
  opened: string[];
  /** Sequence numbers of batches of which nothing is held any more. */
  finished: number[];
  succeeded: number;
  duplicates: number;
  failed: number;
}

export function emptySettlement(): Settlement {
  return { done: [], recorded: [], returned: [], opened: [], finished: [], succeeded: 0, duplicates: 0, failed: 0 };
}

/** What a stuck entry with personal data needs a process to know, in place of its type alone. */
export function withKeys(type: string): string {
  return `${type} keys`;
}
