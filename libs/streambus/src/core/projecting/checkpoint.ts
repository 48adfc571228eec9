import type { Place } from '../log/extent.js';
import { contains, type Intervals, later, union } from '../log/intervals.js';
import { STREAM_START } from '../log/start.js';
import { compareIds, firstAfter, previousId } from '../log/stream-id.js';
import type { ProjectionStore } from './store.js';

/** How far a generation is in one stream. Live reading goes on from its place. */
export interface Cursor extends Place {
  /** The position at which the generation began. */
  start: string;
  /** With `from: 'oldest'`: the position just before the oldest entry that was left. */
  oldest?: string;
  /** The ID ranges that have been processed. */
  covered: Intervals;
  /** The newest entry that an `@Apply` has run for. */
  newest?: string;
}

/** What a replay has done. */
export interface ReplayResult {
  /** How many entries the range had. */
  read: number;
  /** How many of those entries an `@Apply` method ran for. */
  applied: number;
  /** The remaining entries: already processed, duplicates, invalid, or of other types. */
  skipped: number;
}

/** Commits with the writes that it describes. */
export interface Checkpoint {
  /** By stream name. */
  streams: Record<string, Cursor>;
  /** Entries passed over because they were no valid event. */
  invalid: number;
  /** An `@Apply` has used `ctx.tx`. */
  usedTx?: true;
  /** An entry with a key but no version has been applied, which means that another program wrote it. */
  foreign?: true;
  /** How far the latest job has come, so that it resumes with exact counts. */
  job?: { id: string; read: number; applied: number; positions: Record<string, string> };
}

export const EMPTY_CHECKPOINT: Checkpoint = { streams: {}, invalid: 0 };

/** Consecutive entries of one stream: those after the position `after`, up to `id`. */
export interface Span {
  after: string;
  id: string;
  passed: number;
}

export function cursorAt(place: Place): Cursor {
  return { ...place, start: place.position, covered: [] };
}

export function cursorOf({ streams }: Checkpoint, stream: string): Cursor {
  return Object.hasOwn(streams, stream) ? streams[stream]! : cursorAt(STREAM_START);
}

export function withCursor(checkpoint: Checkpoint, stream: string, cursor: Cursor): Checkpoint {
  return { ...checkpoint, streams: { ...checkpoint.streams, [stream]: cursor } };
}

/**
 * Marks a span as covered. Live reading (`leading`) always advances the position. A replay advances it only if the span
 * begins at or before it, so no gap is left behind.
 */
export function cover(cursor: Cursor, { after, id, passed }: Span, leading: boolean): Cursor {
  const covered = union(cursor.covered, [firstAfter(after), id]);
  const moves = compareIds(id, cursor.position) > 0 && (leading || compareIds(after, cursor.position) <= 0);
  return moves
    ? { ...withOldest(cursor, after), covered, position: id, passed, floating: undefined }
    : { ...cursor, covered };
}

/** Moves past one entry and leaves it uncovered. */
export function passOver(cursor: Cursor, { after, id, passed }: Span): Cursor {
  const covered = union(cursor.covered, [firstAfter(after), previousId(id)]);
  return { ...withOldest(cursor, after), covered, position: later(cursor.position, id), passed, floating: undefined };
}

function withOldest(cursor: Cursor, after: string): Cursor {
  const { floating, position, start } = cursor;
  return floating && position === start && compareIds(start, after) < 0 ? { ...cursor, oldest: after } : cursor;
}

/** Whether live reading has gone past the entry without applying it. */
export function isSkipped(cursor: Cursor, id: string): boolean {
  return compareIds(cursor.start, id) < 0 && compareIds(id, cursor.position) <= 0 && !contains(cursor.covered, id);
}

/** Whether the entry is applied, or lies before the generation's beginning. */
export function isSettled(cursor: Cursor, id: string): boolean {
  return contains(cursor.covered, id) || compareIds(id, cursor.start) <= 0;
}

export async function readCheckpoint(store: ProjectionStore, generation: number): Promise<Checkpoint | undefined> {
  const json = await store.checkpoint(generation);
  return json === undefined ? undefined : (JSON.parse(json) as Checkpoint);
}
