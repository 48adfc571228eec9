import { compareIds, nextId, previousId } from './stream-id.js';

/** The stream IDs from one to another, both included. It is empty if `from` is after `to`. */
export type Interval = readonly [from: string, to: string];

/** Intervals in order, none of which is empty, overlaps or touches another. */
export type Intervals = readonly Interval[];

export function contains(intervals: Intervals, id: string): boolean {
  // From the end, where live events fall.
  const interval = intervals.findLast(([from]) => compareIds(from, id) <= 0);
  return interval !== undefined && compareIds(id, interval[1]) <= 0;
}

export function union(intervals: Intervals, [from, to]: Interval): Intervals {
  if (compareIds(from, to) > 0) return intervals;
  const before = intervals.filter(([, end]) => compareIds(nextId(end), from) < 0);
  const after = intervals.filter(([start]) => compareIds(nextId(to), start) < 0);
  const touched = intervals.slice(before.length, intervals.length - after.length);
  return [...before, [earlier(from, touched[0]?.[0] ?? from), later(to, touched.at(-1)?.[1] ?? to)], ...after];
}

/** The parts of a range that lie outside the intervals. */
export function gaps(intervals: Intervals, [from, to]: Interval): Intervals {
  if (compareIds(from, to) > 0) return [];
  const found: Interval[] = [];
  let next = from;
  for (const [start, end] of intervals) {
    if (compareIds(end, next) < 0) continue;
    if (compareIds(start, to) > 0) break;
    if (compareIds(next, start) < 0) found.push([next, previousId(start)]);
    if (compareIds(end, to) >= 0) return found;
    next = nextId(end);
  }
  return [...found, [next, to]];
}

export function earlier(a: string, b: string): string {
  return compareIds(a, b) <= 0 ? a : b;
}

export function later(a: string, b: string): string {
  return compareIds(a, b) >= 0 ? a : b;
}
