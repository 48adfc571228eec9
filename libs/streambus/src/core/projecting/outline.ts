import { contains, earlier, gaps, type Intervals, union } from '../log/intervals.js';
import type { StreamRef } from '../log/log.js';
import { compareIds, nextId, previousId, ZERO_ID } from '../log/stream-id.js';
import type { Generation } from './catalog.js';
import { type Checkpoint, type Cursor, cursorAt } from './checkpoint.js';
import type { StreamEvent } from './stream-event.js';

/**
 * Which events a version's active generation has been built from. The archive keeps an outline for each projection
 * stored in Redis, so that a lost projection can be refilled with the same events.
 */
export interface Outline {
  /** Rises with each job, so a generation with a lower revision lacks an operator's work. */
  revision: number;
  /** All events after `start`, except those `leftOut`. */
  streams: Record<string, { start: string; leftOut: Intervals }>;
}

/** The outlines of one projection. Each call may fail with `ARCHIVE_UNAVAILABLE`. */
export interface Outlines {
  read(version: number): Promise<Outline | undefined>;
  /** Restores these streams in Redis from the archive. */
  restore(streams: readonly StreamRef[]): Promise<void>;
  /** Whether any version has run. */
  exist(): Promise<boolean>;
  /** Does nothing if the archive already has that revision or a later one. */
  save(version: number, outline: Outline): Promise<void>;
}

export function isOutdated({ revision = 0 }: Generation, outline: Outline | undefined): boolean {
  return revision < (outline?.revision ?? 0);
}

export function outlineOf({ revision = 0, leftOut = {} }: Generation, { streams }: Checkpoint): Outline {
  const outlined = Object.entries(streams).map(([name, { start: begun, covered, position }]) => {
    // A replay may have covered events from before its beginning.
    const start = covered[0] ? earlier(begun, previousId(covered[0][0])) : begun;
    const passed = compareIds(start, position) < 0 ? gaps(covered, [nextId(start), position]) : [];
    const ahead = Object.hasOwn(leftOut, name) ? leftOut[name]!.filter(([, to]) => compareIds(position, to) < 0) : [];
    return [name, { start, leftOut: ahead.reduce(union, passed) }] as const;
  });
  return { revision, streams: Object.fromEntries(outlined) };
}

/** What a generation that is filled again takes from an outline. */
export function refilling({ revision, streams }: Outline): Partial<Generation> {
  const leftOut = Object.entries(streams).map(([name, stream]) => [name, stream.leftOut] as const);
  return { revision, leftOut: Object.fromEntries(leftOut), readable: false };
}

export function firstCursors({ streams }: Outline): Record<string, Cursor> {
  const cursorAfter = (position: string) =>
    cursorAt({ position, passed: 0, ...(position === ZERO_ID && { floating: true }) });
  return Object.fromEntries(Object.entries(streams).map(([name, { start }]) => [name, cursorAfter(start)]));
}

/** The leading run of events that are either all to be applied or all left out. */
export function firstStretch({ leftOut }: Generation, events: readonly StreamEvent[]) {
  if (!leftOut) return { events, isLeftOut: false };
  const isOut = ({ stream: { name }, id }: StreamEvent) => Object.hasOwn(leftOut, name) && contains(leftOut[name]!, id);
  const isLeftOut = isOut(events[0]!);
  const end = events.findIndex((event) => isOut(event) !== isLeftOut);
  return { events: end === -1 ? events : events.slice(0, end), isLeftOut };
}
