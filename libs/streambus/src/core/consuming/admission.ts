import type { Allowance } from './flow/flow.js';
import type { GroupOptions } from './group-options.js';

/**
 * A consumer's life, in order. While `draining`, running handlers finish; `aborting` has signalled them; `leaving` hands
 * back what is left.
 */
export type Phase = 'joining' | 'running' | 'draining' | 'aborting' | 'leaving' | 'left';

/** Everything that decides whether a consumer may take on work. Times are by the process's clock. */
export interface ConsumerState {
  phase: Phase;
  delivery: GroupOptions['delivery'];
  /** An operator has paused the group. */
  paused: boolean;
  /** Before this time, no other consumer can have been given this consumer's entries. */
  leaseEndsAt: number;
  /** After handing an entry back, the consumer does not fetch until this time, so that others get the first try. */
  restsUntil: number;
  /** The consumer has stopped fetching because the group is faster without it. See `Deference`. */
  deferring: boolean;
  flow: Allowance;
  /** New events are waiting, and late entries (such as retries) have used up their half of the time. */
  lateYields: boolean;
}

export interface Admission {
  /** When the consumer may next fetch entries; Infinity until its state changes. */
  fetchAt: number;
  /** The consumer may start an entry that it holds. */
  start: boolean;
  /** The consumer may start a late entry, such as a retry. */
  startLate: boolean;
  /** A run that has begun, and has had to wait since, may still call its handler. */
  proceed: boolean;
  /** The consumer may keep entries that it has not started. Otherwise it hands them back. */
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
  // At-most-once entries cannot be handed back or reclaimed, so they still run during a pause and the drain.
  const proceed =
    delivery === 'at-most-once'
      ? phase === 'joining' || phase === 'running' || phase === 'draining'
      : keep && now < leaseEndsAt;
  const start = proceed && !full;
  return { fetchAt, start, startLate: start && !lateYields, proceed, keep };
}
