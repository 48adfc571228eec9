import type { EventMeta } from '../events/entry.js';
import type { EventTimes } from '../events/time.js';

/** A projection's documents, as an `@Apply` method reads and writes them. They are JSON: a Date comes back as text. */
export interface WritableView {
  /** A copy of the document, with all earlier writes. Undefined if there is none. */
  get<Value = unknown>(id: string | number): Promise<Value | undefined>;
  /** Throws for an ID over 512 bytes, a value over 1 MiB, and one that JSON would lose (NaN, Map, BigInt). */
  set(id: string | number, value: unknown): void;
  /** Does nothing if there is no such document. */
  delete(id: string | number): void;
}

/** What an `@Apply` method of a projection gets beside its event. `Tx` is the transaction type of its Postgres store. */
export interface ProjectionContext<Tx = unknown> extends EventTimes {
  /** The projection's documents. Writes commit together with its checkpoint. Do not use after the method returns. */
  readonly view: WritableView;
  /** With Postgres: the transaction that also commits the checkpoint. Otherwise undefined. */
  readonly tx: Tx;
  /** The generation being written. Put it in the names of your own tables. */
  readonly generation: number;
  /** The entry's stream ID. */
  readonly id: string;
  readonly topic: string;
  /** From 0, and always 0 on a topic that has no partitions. */
  readonly partition: number;
  /** The name given to `@EventType`. */
  readonly type: string;
  /** Undefined for an unordered event. */
  readonly key: string | undefined;
  /** The event's position among its key's events, from 1. Undefined for entries that other programs wrote. */
  readonly version: number | undefined;
  /** Each generation applies an event of a given type and business ID only once. */
  readonly businessId: string | undefined;
  /** What was stored beside the payload; empty if nothing was. */
  readonly meta: EventMeta;
}

/** Implement this in a projection that writes its own tables through `ctx.tx`, so that it can be rebuilt. */
export interface ProjectionTables<Tx = unknown> {
  /** Creates a generation's tables, in the transaction that creates the generation. */
  setup(generation: number, tx: Tx): unknown;
  /** Drops a generation's tables, once the generation is no longer read or kept for a rollback. */
  drop(generation: number, tx: Tx): unknown;
  /**
   * Runs in the transaction that switches readers to this generation, also on a rollback. Point your SQL views at the
   * generation's tables here.
   */
  activate?(tx: Tx, generation: number): unknown;
}
