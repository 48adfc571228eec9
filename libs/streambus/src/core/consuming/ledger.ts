import type { Positions } from '../log/loss-detector.js';

/** One piece of completed work: a group has handled this type and business ID of a topic. */
export interface HandledEvent {
  namespace: string;
  group: string;
  topic: string;
  /** The type's oldest name, and its others, under which the work may have been recorded too. */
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

/** Stored beside a ledger, so a backup of the ledger has the mark of its time. */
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

/** Keeps handlers from running on a ledger that has gone back. */
export interface LedgerGuard {
  readonly stream: string;
  /** Called before a transaction. What it gives is called with the state that the claim finds, and may throw `LedgerInDoubt`. */
  expect(): (found: LedgerState) => void;
  /** The ledger has committed a row with this type and business ID. */
  committed(record: HandledEvent): void;
}

/** The ledger may have gone back. No handler has been called. */
export class LedgerInDoubt extends Error {}

/** A ledger outside Redis that commits together with the handler's own writes. */
export interface TransactionalLedger<Tx = unknown> {
  /** Never set. It keeps one kind of store from compiling in another's place. */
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
   * Like `runOnce`, for several records of one type in one transaction. It says which of them are new, to `work` too. That
   * is not called if none is.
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
  /** @internal Stores a mark, unless the state is no longer the expected one. Says whether it has. */
  swapMark(place: LedgerPlace, expected: LedgerState, mark: LedgerMark): Promise<boolean>;
  /** @internal Whether it has a row for each of one group's records, however old. */
  hasAll(records: readonly HandledEvent[]): Promise<boolean>;
  /** @internal Removes a bounded number of the group's records older than `ttlMs`, and says whether more are left. */
  sweep(scope: Pick<HandledEvent, 'namespace' | 'group'>, ttlMs: number): Promise<boolean>;
}
