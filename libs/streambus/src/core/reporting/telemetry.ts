import type { HandlerContext } from '../consuming/handler-context.js';
import type { EventMeta } from '../events/entry.js';

/** What a group counts. Redis keeps the totals of all pods; probes hear this process's share. */
export type GroupCounter =
  | 'received'
  | 'succeeded'
  | 'duplicates'
  | 'failed'
  | 'dead'
  | 'lost'
  | 'reclaimed'
  | 'handedBack'
  | 'unhandled'
  | 'cancelled';

export interface GroupLabels {
  group: string;
  topic: string;
  delivery: 'at-least-once' | 'at-most-once';
}

/** A listener on the path of events, for metrics and tracing. While none is added, that path pays nothing. */
export interface Probe {
  /** Runs around one publish call. It may add to `meta`, which every event of the call gets. */
  aroundPublish?<T>(events: readonly object[], meta: EventMeta, publish: () => Promise<T>): Promise<T>;
  published?(topic: string, stored: number, duplicates: number): void;
  aroundHandler?(labels: GroupLabels, context: HandlerContext, handle: () => Promise<void>): Promise<void>;
  counted?(labels: GroupLabels, counter: GroupCounter, amount: number): void;
}
