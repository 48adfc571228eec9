import { contains, earlier, gaps, type Intervals, union } from '../log/intervals.js';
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
  /** All events after `start`, except those `leftOut`. `begun` is where live reading began, if that was later. */
  streams: Record<string, { start: string; begun?: string; leftOut: Intervals }>;
}

/** The outlines of one projection. Each call may fail with `ARCHIVE_UNAVAILABLE`. */
export interface Outlines {
  read(version: number): Promise<Outline | undefined>;
  /** Whether any version has run. */
  exist(): Promise<boolean>;
  /** Does nothing if the archive already has that revision or a later one. */
  save(version: number, outline: Outline): Promise<void>;
}

export function isOutdated({ revision = 0 }: Generation, outline: Outline | undefined): boolean {
  return revision < (outline?.revision ?? 0);
}

export function isUnsaved({ revision = 0 }: Generation, outline: Outline | undefined): boolean {
  return !outline || outline.revision < revision;
}

export function outlineOf({ revision = 0, leftOut = {} }: Generation, { streams }: Checkpoint): Outline {
  const outlined = Object.entries(streams).map(([name, { start: begun, covered, position }]) => {
    // A replay may have covered events from before its beginning.
    const start = earlier(begun, covered[0] ? previousId(covered[0][0]) : position);
    const passed = compareIds(start, position) < 0 ? gaps(covered, [nextId(start), position]) : [];
    const ahead = Object.hasOwn(leftOut, name) ? leftOut[name]!.filter(([, to]) => compareIds(position, to) < 0) : [];
    return [name, { start, ...(start !== begun && { begun }), leftOut: ahead.reduce(union, passed) }] as const;
  });
  return { revision, streams: Object.fromEntries(outlined) };
}

/** What a generation that is filled again takes from an outline. */
export function refilling({ revision, streams }: Outline): Partial<Generation> {
  const leftOut = Object.entries(streams).map(([name, stream]) => [name, stream.leftOut] as const);
  return { revision, leftOut: Object.fromEntries(leftOut), readable: false };
}

export function firstCursors({ streams }: Outline): Record<string, Cursor> {
  const cursors = Object.entries(streams).map(([name, { start, begun = start }]) => {
    const cursor = cursorAt({ position: start, passed: 0, ...(start === ZERO_ID && { floating: true }) });
    return [name, { ...cursor, start: begun }] as const;
  });
  return Object.fromEntries(cursors);
}

/** The leading run of events that are either all to be applied or all left out. */
export function firstStretch({ leftOut }: Generation, events: readonly StreamEvent[]) {
  if (!leftOut) return { events, isLeftOut: false };
  const isOut = ({ stream: { name }, id }: StreamEvent) => Object.hasOwn(leftOut, name) && contains(leftOut[name]!, id);
  const isLeftOut = isOut(events[0]!);
  const end = events.findIndex((event) => isOut(event) !== isLeftOut);
  return { events: end === -1 ? events : events.slice(0, end), isLeftOut };
}
