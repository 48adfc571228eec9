import type { Positions } from '../log/loss-detector.js';

/** One piece of completed work: a group has handled this type and business ID of a topic. */
export interface HandledEvent {
  namespace: string;
  group: string;
  topic: string;
  /** The type's oldest name. `aliases` are its other names, under which the work may also have been recorded. */
  type: string;
  aliases?: readonly string[];
  /** The business ID, or `topic[:partition]/id` for an event without one. */
  businessId: string;
  /** All the topics on which the group handles the type, if there are several. */
  topicsOfType?: readonly string[];
}

/** One group on one stream. */
export interface LedgerPlace {
  namespace: string;
  group: string;
  stream: string;
}

/** A group's progress, stored beside the ledger so that a restored backup shows how old it is. */
export interface LedgerMark {
  /** Rises with each mark. */
  count: number;
  /** Changes when the group is moved back. */
  round: string;
  /** The group had finished every entry up to this ID. */
  through: string;
}

export interface LedgerState {
  /** Changes with a restart, a failover, or tables that are made anew. */
  server: string;
  mark?: LedgerMark;
}

/** Keeps handlers from running on a ledger that has lost records, as after a restore or a failover. */
export interface LedgerGuard {
  readonly stream: string;
  /** Call before a transaction. Pass the state found inside it to the returned check; it may throw `LedgerInDoubt`. */
  expect(): (found: LedgerState) => void;
  /** The ledger has committed a row with this type and business ID. */
  committed(record: HandledEvent): void;
}

/** The ledger may have lost records, as after a restore or a failover. No handler has been called. */
export class LedgerInDoubt extends Error {}

/** A ledger outside Redis that commits together with the handler's own writes. */
export interface TransactionalLedger<Tx = unknown> {
  /** For type checking only, and never set: passing another kind of store as a ledger fails to compile. */
  readonly storeFor?: { ledger: Tx };
  /** @internal */
  readonly positions: Positions;
  /** @internal Makes the ledger usable. Called at boot, by several pods at once, and again until it succeeds. */
  prepare(): Promise<void>;
  /**
   * Runs `work` and records it in one transaction, unless it was recorded within `ttlMs`. A concurrent call for the same
   * record waits for this one's outcome. If `work` throws, nothing is recorded and the error is passed on.
   * @internal
   */
  runOnce(
    record: HandledEvent,
    ttlMs: number,
    work: (tx: Tx) => Promise<void>,
    guard?: LedgerGuard,
  ): Promise<'ran' | 'duplicate'>;
  /**
   * Like `runOnce`, for several records of one type in one transaction. Both `work` and the caller are told which
   * records are new. `work` is not called if none is.
   *
   * @internal
   */
  runAllOnce(
    records: readonly HandledEvent[],
    ttlMs: number,
    work: (tx: Tx, claimed: boolean[]) => Promise<void>,
    guard?: LedgerGuard,
  ): Promise<boolean[]>;
  /** @internal */
  state(place: LedgerPlace): Promise<LedgerState>;
  /** @internal Stores a mark, unless the state is no longer the expected one. Returns whether it was stored. */
  swapMark(place: LedgerPlace, expected: LedgerState, mark: LedgerMark): Promise<boolean>;
  /** @internal Whether the ledger has a row, however old, for each of these records of one group. */
  hasAll(records: readonly HandledEvent[]): Promise<boolean>;
  /** @internal Removes a bounded number of the group's records older than `ttlMs`, and says whether more are left. */
  sweep(scope: Pick<HandledEvent, 'namespace' | 'group'>, ttlMs: number): Promise<boolean>;
}
