import type { Logger } from 'pino';
import type { Activity } from '../background/activity.js';
import type { Clock } from '../time/clock.js';
import type { EncodedEvent } from '../events/entry.js';
import type { Listing } from '../sagas/listing.js';
import type { DueEvent, Schedules } from '../scheduling/schedule.js';
import type { Command } from './command.js';
import type { OutboxReceipt, Receipt } from './receipt.js';

/** How a key must stand. */
export interface ExpectedKey {
  key: string;
  version: number;
  /** Of its last entry, or '' for none. A Redis that has gone backwards may have another entry at that version. */
  id?: string;
}

export interface AppendConditions {
  /**
   * Makes the events one append: they are all new or all duplicates, get IDs that follow each other, and are stored only
   * while each of these keys stands so.
   */
  expected?: readonly ExpectedKey[];
  /** Remembered with the append, whose keys must all be `expected`. If it is known already, the call fails as `Repeated`. */
  command?: Command;
  /** For a saga's step: how its instance is listed from now on. IDs that have waited since before `expiredMs` no longer are. */
  instance?: { id: string; listing: Listing; expiredMs?: number | undefined };
  /** A refusal in one stream fails the call as `PartlyRefused`. */
  reportsStored?: boolean;
  /** The caller has not looked for other programs' entries. If an event-sourced stream may have any, it fails as `Unchecked`. */
  unchecked?: boolean;
  /** The events are history, and one that has been stored under its business ID is stored again. A sink takes all such calls or none. */
  imported?: boolean;
  /** The ID of the schedule in the archive that the event comes from. That must still wait, and ends in the same commit. */
  schedule?: string;
}

/** Where published events go. */
export interface EventSink {
  /** Stores the events, atomically per stream and after those of earlier calls. Receipts come in input order. */
  append(events: readonly EncodedEvent[], conditions?: AppendConditions): Promise<Receipt[]>;
  /**
   * Waits until all that a key's stream has now is as durable as a receipt must be, unless a failover loses it first. False
   * if what can be read there always is.
   */
  confirm?(topic: string, key: string): Promise<boolean>;
}

export interface WatchedSink {
  /** Each is told of every call as it begins. */
  readonly watchers: Set<(receipts: Promise<Receipt[]>) => void>;
}

/** Holds events in the caller's database transaction, and relays them once it has committed. */
export interface Outbox {
  /** Never set. It keeps one kind of store from compiling in another's place. */
  readonly storeFor?: 'outbox';
  /** @internal */
  add(events: readonly EncodedEvent[], tx: unknown): Promise<OutboxReceipt[]>;
  /** @internal */
  schedule(event: DueEvent, tx: unknown): Promise<OutboxReceipt>;
  /** @internal Whether a committed event still waits for the relay. */
  hasWaiting(): Promise<boolean>;
  /** @internal */
  relays(env: { sink: EventSink; schedules: Schedules; logger: Logger; clock: Clock }): Activity[];
}
