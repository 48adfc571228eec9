import { hasBegun, type Step } from './history.js';

/** A saga lists its `'open'` instances by their start and the `'due'` ones by their next deadline, and the IDs that are `'waiting'` to begin. */
export type InstanceList = 'open' | 'due' | 'waiting';

/** An instance's time in each list that it is on. Updated atomically with the step. */
export type Listing = Partial<Record<InstanceList, number>>;

export interface ListPosition {
  id: string;
  ms: number;
}

/** The time in the `'due'` list of an instance with a deadline that an operator has skipped or cancelled. */
export const LOST_MS = 0;

export function listingOf(step: Step): Listing {
  const { ended, startedMs, deadlines, refusal } = step;
  if (ended) return {};
  if (!hasBegun(step) && !refusal) return { waiting: startedMs };
  const times = deadlines.map(({ dueMs, lost }) => (lost ? LOST_MS : Math.max(dueMs, LOST_MS + 1)));
  return times.length > 0 ? { open: startedMs, due: Math.min(...times) } : { open: startedMs };
}
