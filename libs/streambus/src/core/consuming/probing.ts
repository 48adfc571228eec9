import type { Demand } from './prefetch.js';

const MOST_PASSED = 400;

/**
 * What to fetch for a breaker's next probe. A burst of bad events looks like an outage, so probes sample widely. They
 * alternate: the last of the next 1, 2, 4, ... (up to 400) new events, then a random waiting key.
 */
export function probeDemand(probes: number): Demand {
  const one = { want: 1, bytes: 1, depth: 1 };
  return probes % 2 === 0
    ? { ...one, share: 0, newestFirst: true, probe: { reach: Math.min(MOST_PASSED, 2 ** (probes / 2)) } }
    : { ...one, share: 1, probe: { reach: 1, lot: Math.random() } };
}
