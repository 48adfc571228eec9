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

/** A hook for metrics and tracing. With no probe added, publishing and handling have no overhead. */
export interface Probe {
  /** Runs around one publish call. It may add to `meta`, which every event of the call gets. */
  aroundPublish?<T>(events: readonly object[], meta: EventMeta, publish: () => Promise<T>): Promise<T>;
  published?(topic: string, stored: number, duplicates: number): void;
  aroundHandler?(labels: GroupLabels, context: HandlerContext, handle: () => Promise<void>): Promise<void>;
  counted?(labels: GroupLabels, counter: GroupCounter, amount: number): void;
}
