/** Where a published event was stored. */
export interface Receipt {
  /** The entry's stream ID. */
  id: string;
  topic: string;
  /** From 0, and always 0 on a topic that has no partitions. */
  partition: number;
  /** The event's position among its key's events, from 1. Absent without a key. */
  version?: number;
  /** True if the event was a duplicate: nothing was written, and this is the receipt of the first publish. */
  duplicate: boolean;
}

/** An event that waits in the outbox. It gets its ID once the transaction has committed and the relay has published it. */
export interface OutboxReceipt {
  topic: string;
  /** The ID of its row in `streambus_outbox`. */
  outboxId: string;
}
