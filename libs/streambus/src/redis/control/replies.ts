export interface EntryFacts {
  place: 'dead' | 'waiting' | 'pending' | 'skipped' | 'cancelled' | 'unhandled' | 'unread' | 'done';
  attempts?: number;
  error?: string;
  at?: number;
  stuck?: boolean;
  /** As JSON, if it waits for that tenant's rate limit. */
  tenant?: string;
  owner?: string;
}

/** What lua/control/inspect.lua gives. */
export interface KeyFacts {
  paused: boolean;
  /** Some consumer's lease is running. */
  live: boolean;
  deadHolder?: string;
  firstWaiting?: string;
  entries: Record<string, EntryFacts>;
}

export type Gauge = 'lag' | 'pending' | 'waiting' | 'dead' | 'heldKeys' | 'stuckKeys';

/** What lua/control/status.lua gives. */
export interface StreamFigures extends Record<Gauge | 'oldestAgeMs' | 'oldestReadyAgeMs' | 'oldestDeadAgeMs', number> {
  state: Record<string, string | undefined>;
  types: Record<string, string>;
  members: Record<string, { pending: number; leaseLeftMs: number }>;
  lagExact: boolean;
}
