export interface Backoff {
  delayMs: number;
  maxDelayMs: number;
}

/** How background work backs off while Redis fails it. */
export const RECONNECT_BACKOFF: Backoff = { delayMs: 50, maxDelayMs: 2_000 };

const JITTER = 0.2;

/** The wait after the given failure (from 1): doubling, with up to a fifth added at random, and never over the maximum. */
export function backoffMs(
  { delayMs, maxDelayMs }: Backoff,
  failures: number,
  random: () => number = Math.random,
): number {
  const doubled = delayMs * 2 ** Math.min(failures - 1, 60);
  const spread = random() * JITTER;
  // At the maximum the jitter points down, or every waiter would wake at the same moment.
  return Math.round(doubled >= maxDelayMs ? maxDelayMs * (1 - spread) : Math.min(maxDelayMs, doubled * (1 + spread)));
}

export const RESEND_BACKOFF: Backoff = { delayMs: 20, maxDelayMs: 500 };
