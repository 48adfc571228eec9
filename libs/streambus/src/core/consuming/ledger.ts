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
  runOnce(record: HandledEvent, ttlMs: number, work: (tx: Tx) => Promise<void>): Promise<'ran' | 'duplicate'>;
  /**
   * Like `runOnce`, for several records of one type in one transaction. It says which of them are new, to `work` too. That
   * is not called if none is.
   * @internal
   */
  runAllOnce(
    records: readonly HandledEvent[],
    ttlMs: number,
    work: (tx: Tx, claimed: boolean[]) => Promise<void>,
  ): Promise<boolean[]>;
  /** @internal Removes a bounded number of the group's records older than `ttlMs`, and says whether more are left. */
  sweep(scope: Pick<HandledEvent, 'namespace' | 'group'>, ttlMs: number): Promise<boolean>;
}
