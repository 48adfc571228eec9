import type { Outcome } from '../delivery.js';
import type { BreakerOptions, RateLimit } from '../group-options.js';

/** Why a group is starting fewer handlers than it could. */
export interface FlowStatus {
  /** `'limited'` by its `rateLimit`, `'backing-off'` after `ctx.backOff`, or with its breaker `'open'`. */
  state: 'limited' | 'backing-off' | 'open';
  /** A readable explanation. For an open breaker, the error that opened it, or that of its last probe. */
  reason: string;
  /** When this state began, as an ISO time. */
  since: string;
  /** For an open breaker: when it may next try an event (a probe), as an ISO time. */
  nextProbeAt?: string;
  /** For an open breaker: the last probes were due but did not run, so `reason` may be out of date. */
  untried?: true;
  /** With a limit per tenant or key: up to five tenants whose events wait, and how many keys each has waiting. */
  held?: { tenant: string; keys: number }[];
}

export interface PermitRequest {
  want: number;
  /** Absent for a limit of the whole group. */
  tenant?: string;
  /** How long the caller has waited. Whoever has waited longest is served first. */
  waitedMs?: number;
  /** Permits whose runs have started by now, and permits that will not be used. */
  used: string[];
  unused: string[];
}

/** In a group with priorities: the topic for whose events a tenant's permits are wanted. */
export interface TopicShare {
  topic: string;
  weight: number;
  strict: boolean;
  /** How many permits it may be ahead of its share. */
  lead: number;
}

export interface Granted {
  permits: string[];
  /** How long until the next permit is free, if fewer were given than wanted. */
  waitMs: number;
}

export type BreakerRequest = {
  /** A run has succeeded since the caller's last request. */
  succeeded?: boolean;
} & (
  | { action: 'look' | 'close' | 'return' }
  | { action: 'probe'; key: string }
  | { action: 'fail'; key: string; event: string; error: string }
);

export interface BreakerState {
  open?: { error: string; probeInMs: number; probes: number };
  /** The failures in a row so far, and whether they were on several keys. */
  streak: number;
  widespread?: boolean;
  /** This request opened the breaker, or was granted the probe. */
  granted?: boolean;
}

/** The rate-limit, breaker and back-off state that all pods of a group share. */
export interface FlowStore {
  /** Until it is reported as used or unused, a permit counts in the window for an extra `PERMIT_MS`. */
  permits(limit: RateLimit, requests: readonly PermitRequest[], share?: TopicShare): Promise<Granted[]>;
  breaker(options: BreakerOptions, request: BreakerRequest): Promise<BreakerState>;
  /** Makes every stream deliver nothing for `ms`, and tell its consumers so. A `reason` is shown in the status. */
  hold(ms: number, reason?: string): Promise<void>;
}

/** How long a run has to start once its permit was asked for. */
export const PERMIT_MS = 1_000;

/** Permission to start one run. Call it once, to say whether the run has started. */
export type Permit = (used: boolean) => void;

/** The outcome of an event that got no permit. */
export type NoPermit = Extract<Outcome, { outcome: 'wait' }>;
