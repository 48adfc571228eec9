import type { EventMeta } from '../events/entry.js';
import type { EventTimes } from '../events/time.js';

/** A projection's documents while it applies an event. They are JSON, so a Date comes back as text. */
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
  /** Its writes commit together with the checkpoint. Use it only until the method has returned. */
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
  /** The event's place among its key's events, from 1. Entries that other programs wrote have none. */
  readonly version: number | undefined;
  /** A generation applies each type and business ID once. */
  readonly businessId: string | undefined;
  /** What was stored beside the payload; empty if nothing was. */
  readonly meta: EventMeta;
}

/** What a projection that writes its own tables through `ctx.tx` implements, so that it can be rebuilt. */
export interface ProjectionTables<Tx = unknown> {
  /** Creates a generation's tables, in the transaction that creates the generation. */
  setup(generation: number, tx: Tx): unknown;
  /** Removes them, once nobody can return to the generation. */
  drop(generation: number, tx: Tx): unknown;
  /** Runs in the transaction that has readers see this generation, on a rollback too. Point your SQL views at its tables. */
  activate?(tx: Tx, generation: number): unknown;
}
