import type { Logger } from 'pino';
import type { Activity } from '../background/activity.js';
import type { Clock } from '../time/clock.js';
import type { EncodedEvent } from '../events/entry.js';
import type { Listing } from '../sagas/listing.js';
import type { DueEvent, Schedules } from '../scheduling/schedule.js';
import type { Command } from './command.js';
import type { OutboxReceipt, Receipt } from './receipt.js';

/** The state that a key must be in for an append to succeed. */
export interface ExpectedKey {
  key: string;
  version: number;
  /** The ID of the key's last entry, or '' for none. After Redis loses writes, that version may be another entry. */
  id?: string;
}

export interface AppendConditions {
  /**
   * Makes the events one append: they are all new or all duplicates, get consecutive IDs, and are stored only if each
   * of these keys is in the expected state.
   */
  expected?: readonly ExpectedKey[];
  /** Recorded with the append, whose keys must all be in `expected`. A known command fails the call as `Repeated`. */
  command?: Command;
  /** For a saga's step: the instance's new listing. Instances waiting since before `expiredMs` are unlisted. */
  instance?: { id: string; listing: Listing; expiredMs?: number | undefined };
  /** A refusal in one stream fails the call as `PartlyRefused`. */
  reportsStored?: boolean;
  /**
   * The caller has not checked for other programs' entries. The call fails as `Unchecked` if an event-sourced stream
   * may have some.
   */
  unchecked?: boolean;
  /**
   * The events are imported history, and are stored even if their business ID is known. One sink must not mix such
   * calls with ordinary ones.
   */
  imported?: boolean;
  /**
   * The ID of the archived schedule that the event comes from. The schedule must still be waiting, and ends in the same
   * commit.
   */
  schedule?: string;
}

/** Where published events go. */
export interface EventSink {
  /** Stores the events, atomically per stream and after those of earlier calls. Receipts come in input order. */
  append(events: readonly EncodedEvent[], conditions?: AppendConditions): Promise<Receipt[]>;
  /**
   * Waits until the current contents of a key's stream are as durable as a receipt requires, unless a failover loses
   * them first. Resolves to false if no wait is ever needed, because everything readable is already durable.
   */
  confirm?(topic: string, key: string): Promise<boolean>;
}

export interface WatchedSink {
  /** Each watcher is called at the start of every `append`. */
  readonly watchers: Set<(receipts: Promise<Receipt[]>) => void>;
}

/** Holds events in the caller's database transaction, and relays them once it has committed. */
export interface Outbox {
  /** Never set. It exists so that passing the wrong kind of store is a compile error. */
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
