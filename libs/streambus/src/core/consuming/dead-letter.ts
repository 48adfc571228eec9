/** Where an event is stored. */
export interface EventPlace {
  /** The entry's stream ID. */
  id: string;
  topic: string;
  /** From 0, and always 0 on a topic that has no partitions. */
  partition: number;
  /** `topic[:partition]/id`: it names the event even where its ID alone would not. */
  ref: string;
}

/** An event that a group has given up on. It stays until it is redriven or skipped. */
export interface DeadLetter extends EventPlace {
  /** Null where the entry does not say. */
  type: string | null;
  /** As for `type`. */
  key: string | null;
  /** As for `type`. */
  businessId: string | null;
  /** Attempts spent since it was published or last redriven. */
  attempts: number;
  /** The last failure's message, cut to 2,000 characters. */
  error: string;
  /** Null if no `Error` was thrown. */
  stack: string | null;
  /** When it became dead, as an ISO time. */
  at: string;
  /** Its key's later events wait for it, and `waiting` of them are there. */
  holdsKey: boolean;
  /** 0 unless it holds its key. */
  waiting: number;
  /** The entry as it is stored. Empty if it was deleted from outside the bus. */
  fields: Record<string, string>;
}
