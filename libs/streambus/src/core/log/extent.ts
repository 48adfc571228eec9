import { StreamBusError } from '../../core/errors.js';
import { compareIds, MAX_ID, nextId, previousId, timeOfId } from './stream-id.js';
import { firstAfter } from './stream-id.js';
import { earlier, type Interval, later } from './intervals.js';

/** What a stream holds, and what it has lost. */
export interface Extent {
  length: number;
  /** How many entries have ever been added to the stream. */
  added: number;
  /** The ID of the oldest entry. Absent if the stream is empty. */
  first?: string;
  /** The ID of the newest entry. Absent if the stream is empty. */
  newest?: string;
  /** The last ID that the stream has assigned, even if that entry is gone. */
  last: string;
  /** The newest ID that XDEL has removed. */
  deleted: string;
  /** How many entries the bus's retention has removed, and the last of them. */
  trimmed: number;
  trimmedThrough: string;
  /** Set if the stream is archived. */
  archive?: ArchiveExtent & { decides?: true };
}

/** What the archive has of a stream. */
export interface ArchiveExtent {
  events: number;
  /** The ID of the oldest archived event. Absent while there is none. */
  first?: string;
  /** The ID of the newest archived event, or else `trimmedThrough`. */
  through: string;
  /** How many entries retention had removed before the stream was archived, and the last of them. */
  trimmed: number;
  trimmedThrough: string;
}

/** The last ID that Redis has trimmed and the archive has, if there is one. */
export function archivedOnlyThrough({
  archive,
  trimmedThrough,
}: Pick<Extent, 'archive' | 'trimmedThrough'>): string | undefined {
  return archive && archive.trimmedThrough !== trimmedThrough ? trimmedThrough : undefined;
}

/** A place in a stream: just after the entry `position`. */
export interface Place {
  position: string;
  /** How many entries had been added up to `position`; it may be too low. Used to detect a trim past this place. */
  passed: number;
  /** Reading may go on at the oldest entry that is left, if the ones after `position` are gone. */
  floating?: boolean;
}

/** How many entries something other than the bus has trimmed or deleted. */
export function removedOutside({ added, length, trimmed }: Extent): number {
  return Math.max(0, added - length - trimmed);
}

/** The place before the oldest entry that is left. */
export function oldestPlace({ added, length, first, last, trimmed, trimmedThrough }: Extent): Place {
  const passed = added - length;
  if (passed <= trimmed) return { position: trimmedThrough, passed };
  return { position: first === undefined ? last : previousId(first), passed };
}

/** Whether entries after a place have been trimmed. A trim from outside leaves no ID behind, so counts must tell. */
export function isTrimmedAfter(extent: Extent, { position, passed }: Place): boolean {
  if (compareIds(position, extent.trimmedThrough) < 0) return true;
  const oldest = oldestPlace(extent);
  return compareIds(position, oldest.position) < 0 && passed < oldest.passed;
}

/** Whether XDEL is known to have removed an entry after a position, up to `last`. Redis records only the newest such ID. */
export function isDeletedAfter({ deleted }: Extent, position: string, last = MAX_ID): boolean {
  return compareIds(position, deleted) < 0 && compareIds(deleted, last) <= 0;
}

/** Whether the stream has gone back to before an ID that it once had. */
export function endsBefore({ last }: Extent, id: string | undefined): boolean {
  return id !== undefined && compareIds(last, id) < 0;
}

/** Whether a trim or a deletion explains that an entry is missing. If not, the stream has never had it. */
export function wasRemoved(extent: Extent, id: string): boolean {
  return compareIds(id, later(oldestPlace(extent).position, extent.deleted)) <= 0;
}

/** How many entries lie after a place. An overestimate if `passed` is too low. */
export function lagOf({ added, length, last }: Extent, { position, passed }: Place): number {
  return compareIds(position, last) >= 0 ? 0 : Math.min(length, Math.max(1, added - passed));
}

/** How many entries a range has: exact for a whole stream, and otherwise assuming an even spread over time. */
export function estimateEntries({ first, last, length }: Extent, [from, to]: Interval): number {
  if (first === undefined) return 0;
  const [start, end] = [later(from, first), earlier(to, last)];
  if (compareIds(start, end) > 0) return 0;
  return Math.ceil((length * (timeOfId(end) - timeOfId(start) + 1)) / (timeOfId(last) - timeOfId(first) + 1));
}

/** Entries that a reader needs are gone. `id` is the first missing ID. */
export class HistoryTrimmed extends StreamBusError {
  readonly id: string;

  constructor(
    readonly stream: string,
    position: string,
    extent: Extent,
  ) {
    const id = firstAfter(position);
    const intact = nextId(later(oldestPlace(extent).position, extent.deleted));
    super(
      'HISTORY_TRIMMED',
      `Entries of "${stream}" from ${id} on have been trimmed or deleted; its history is whole from ${intact}. ` +
        'To go on without them, set "from" to that ID or to "oldest".',
    );
    this.id = id;
  }
}
