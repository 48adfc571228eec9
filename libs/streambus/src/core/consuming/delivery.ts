import type { DecodedEvent } from '../events/decode.js';
import type { Failure } from '../reporting/failure.js';
import type { BatchHandler } from './group-definition.js';

/** The ledger field of an entry that an earlier process could not decode. */
export const UNKNOWN_FIELD = '?';

/** The entries that one exchange delivered. Redis keeps a record of them until none is left. */
export interface Batch {
  readonly sequence: number;
  left: number;
}

/** An entry that this process holds. */
export interface Delivery {
  readonly id: string;
  /** Empty for an entry that only the archive has, until it has been read from there. */
  fields: readonly string[];
  /** Entries with one gate run one at a time, in order. Empty for an unordered entry. */
  readonly gate: string;
  /** The entry's field in the Redis ledger; empty if that ledger does not record the entry. */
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
  /** With a rate limit per tenant: the event and its tenant, decoded early to request the permit before the run. */
  ahead?: { decoded: DecodedEvent; tenant: string } | undefined;
  /** When it first failed, by this process's clock. */
  readonly failingSince?: number;
  /** Set if the entry can join a batch. It waits for the batch to fill until `until`; a batch has one `context`. */
  gathering?: { handler: BatchHandler; decoded: DecodedEvent | undefined; until: number; context: string };
}

/** What came of a delivery. After any but the first three, the key's later entries go back to Redis too. */
export type Outcome =
  | { outcome: 'succeeded' | 'duplicate' | 'cancelled' }
  | { outcome: 'hand-back'; delayMs?: number }
  /** With a `tenant` (as JSON), the entry joins that tenant's queue in Redis, and the delay applies to the queue. */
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
  /** Gates of which the consumer no longer holds any entry. */
  opened: string[];
  /** Sequence numbers of batches of which the consumer no longer holds any entry. */
  finished: number[];
  succeeded: number;
  duplicates: number;
  failed: number;
}

export function emptySettlement(): Settlement {
  return { done: [], recorded: [], returned: [], opened: [], finished: [], succeeded: 0, duplicates: 0, failed: 0 };
}

/** The `needs` of a stuck entry with personal data: a process must know its type and also have a key store. */
export function withKeys(type: string): string {
  return `${type} keys`;
}
