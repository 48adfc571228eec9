import type { Outcome } from '../delivery.js';
import type { BreakerOptions, RateLimit } from '../group-options.js';

/** Why a group starts less than it could. */
export interface FlowStatus {
  /** `'limited'` by its `rateLimit`, `'backing-off'` after `ctx.backOff`, or with its breaker `'open'`. */
  state: 'limited' | 'backing-off' | 'open';
  /** In words. For an open breaker, the error that opened it, or its last probe's. */
  reason: string;
  /** An ISO time. */
  since: string;
  /** Of an open breaker: when a probe may next run, as an ISO time. */
  nextProbeAt?: string;
  /** Of an open breaker: its last probes have not run, so `reason` may no longer hold. */
  untried?: true;
  /** With a limit for each tenant or key: up to five whose events wait, and how many keys each has waiting. */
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

export interface Granted {
  permits: string[];
  /** Until the next is free, if fewer were given than wanted. */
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
  /** This request has opened it, or has been given the probe. */
  granted?: boolean;
}

/** What all pods of a group share of its flow. */
export interface FlowStore {
  /** A permit takes a place in the window for `PERMIT_MS` longer, until it is reported. */
  permits(limit: RateLimit, requests: readonly PermitRequest[]): Promise<Granted[]>;
  breaker(options: BreakerOptions, request: BreakerRequest): Promise<BreakerState>;
  /** Has every stream give nothing for this long, and tell its consumers so. With a `reason`, status shows it. */
  hold(ms: number, reason?: string): Promise<void>;
}

/** How long a run has to start once its permit was asked for. */
export const PERMIT_MS = 1_000;

/** Leave to start one run. Call it once, to say whether the run has started. */
export type Permit = (used: boolean) => void;

/** How an event goes back that has got no permit. */
export type NoPermit = Extract<Outcome, { outcome: 'wait' }>;
