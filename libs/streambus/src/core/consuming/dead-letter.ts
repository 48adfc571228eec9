/** Where an event is stored. */
export interface EventPlace {
  /** The entry's stream ID. */
  id: string;
  topic: string;
  /** From 0, and always 0 on a topic that has no partitions. */
  partition: number;
  /** `topic[:partition]/id`. Unlike the stream ID alone, this is unique across topics and partitions. */
  ref: string;
}

/** An event that a group has given up on. It stays until it is redriven or skipped. */
export interface DeadLetter extends EventPlace {
  /** The event's type, or null if the entry has none. */
  type: string | null;
  /** The event's key, or null if the entry has none. */
  key: string | null;
  /** The event's business ID, or null if the entry has none. */
  businessId: string | null;
  /** Attempts spent since it was published or last redriven. */
  attempts: number;
  /** The last failure's message, cut to 2,000 characters. */
  error: string;
  /** Null if no `Error` was thrown. */
  stack: string | null;
  /** When the group gave up on the event, as an ISO time. */
  at: string;
  /** Whether later events of the same key wait until this dead letter is redriven or skipped. */
  holdsKey: boolean;
  /** How many later events of the key are waiting. 0 unless `holdsKey` is true. */
  waiting: number;
  /** The entry as it is stored. Empty if it was deleted from outside the bus. */
  fields: Record<string, string>;
}
