import type { Logger } from 'pino';
import type { EventMeta } from '../events/entry.js';
import type { EventTimes } from '../events/time.js';
import type { Duration } from '../options.js';

/** `'silent'` retries the event without spending an attempt, `'fail'` spends one, `'fatal'` makes a dead letter. */
export type NackMode = 'silent' | 'fail' | 'fatal';

/** What a handler knows about its event. `Tx` is the transaction type of the group's Postgres ledger. */
export interface HandlerContext<Tx = unknown> extends EventTimes {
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
  /** The business ID by which this group deduplicates the event. */
  readonly businessId: string | undefined;
  /** What was stored beside the payload; empty if nothing was. */
  readonly meta: EventMeta;
  /** The attempt number, from 1. A failure or a crash raises it; a shutdown does not. */
  readonly attempt: number;
  /** Aborts on `timeout`, on cancel, at the end of the shutdown drain, and when another pod has taken the event over. */
  readonly signal: AbortSignal;
  /** The same on every run of this business ID in this group, in every release. Pass it to payment and mail APIs. */
  readonly idempotencyKey: string;
  /** A logger that adds the stream, group, ID and attempt to each line. */
  readonly logger: Logger;
  /** With the Postgres ledger: the transaction that also records the event as done. Otherwise undefined. */
  readonly tx: Tx;
  /** Ends this run by throwing. `delay` replaces the usual wait before the next attempt. */
  nack(mode: NackMode, options?: { delay?: Duration }): never;
  /** Ends this run by throwing, without spending an attempt, and pauses the whole group on every pod for `duration`. */
  backOff(duration: Duration): never;
}

/** One event of a batch, with the context that a single handler would get. */
export interface BatchItem<Event, Tx = unknown> {
  readonly event: Event;
  readonly ctx: HandlerContext<Tx>;
}

/** What the events of a batch share. `signal` aborts when any item's signal does. */
export type BatchContext<Tx = unknown> = Pick<HandlerContext<Tx>, 'signal' | 'tx' | 'logger' | 'backOff'>;
