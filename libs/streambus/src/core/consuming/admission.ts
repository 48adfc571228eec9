import type { Allowance } from './flow/flow.js';
import type { GroupOptions } from './group-options.js';

/**
 * A consumer's life, in order. While `draining`, running handlers finish; `aborting` has signalled them; `leaving` hands
 * back what is left.
 */
export type Phase = 'joining' | 'running' | 'draining' | 'aborting' | 'leaving' | 'left';

/** All that decides whether a consumer may take on work. Times are by its process's clock. */
export interface ConsumerState {
  phase: Phase;
  delivery: GroupOptions['delivery'];
  /** An operator has paused the group. */
  paused: boolean;
  /** Until then nobody else can have been given its entries. */
  leaseEndsAt: number;
  /** It has just handed an entry back, and lets others have the first try until then. */
  restsUntil: number;
  /** The group is faster without it. */
  deferring: boolean;
  flow: Allowance;
  /** New events wait, and late work has had its half of the time. */
  lateYields: boolean;
}

export interface Admission {
  /** From when it may ask for more entries: Infinity if only news can allow that. */
  fetchAt: number;
  /** It may start an entry that it holds. */
  start: boolean;
  /** The same, for a late one. */
  startLate: boolean;
  /** A run that has begun, and has had to wait since, may still call its handler. */
  proceed: boolean;
  /** It may go on holding entries that it has not started. Otherwise they go back. */
  keep: boolean;
}

/** The one place that says whether a consumer may fetch, start and keep entries. */
export function admissionOf(
  { phase, delivery, paused, leaseEndsAt, restsUntil, deferring, flow, lateYields }: ConsumerState,
  now: number,
): Admission {
  const { heldUntil, full } = flow;
  const working = (phase === 'running' || phase === 'joining') && !paused;
  const keep = working && now >= heldUntil;
  const fetchAt = working && phase === 'running' && !deferring ? Math.max(restsUntil, heldUntil) : Infinity;
  // At-most-once entries cannot go back and are nobody else's, so they run on through a pause and the drain.
  const proceed =
    delivery === 'at-most-once'
      ? phase === 'joining' || phase === 'running' || phase === 'draining'
      : keep && now < leaseEndsAt;
  const start = proceed && !full;
  return { fetchAt, start, startLate: start && !lateYields, proceed, keep };
}
