import { LRUCache } from 'lru-cache';
import { sizeOfFields } from '../events/entry.js';

const MAX_CHARACTERS = 8 * 1024 * 1024;
/** Folding more than this again costs more than the round trips that it saves. */
const MAX_HISTORY_CHARACTERS = 256 * 1024;
const KEPT_MS = 10_000;

/** All that a key's state was built from. */
export interface History {
  /** The snapshot that the state started from, in its stored form. */
  snapshot: string | undefined;
  /** The fields of each entry after the snapshot. */
  entries: (readonly string[])[];
  version: number;
  /** The ID of the last entry. */
  id: string;
  /** How many entries something other than the bus had removed from the stream when it was read. */
  removed: number;
}

/** The histories of keys that this process has just written to. Each may be out of date. */
export function recentHistories(): LRUCache<string, History> {
  return new LRUCache<string, History>({
    maxSize: MAX_CHARACTERS,
    maxEntrySize: MAX_HISTORY_CHARACTERS,
    sizeCalculation: ({ snapshot = '', entries }, key) =>
      entries.reduce((sum, fields) => sum + sizeOf(fields), 200 + key.length + snapshot.length),
    ttl: KEPT_MS,
  });
}

/** Collects entries. `all()` returns undefined once they are too large to cache. */
export function boundedEntries(): { add(fields: readonly string[]): void; all(): History['entries'] | undefined } {
  const entries: History['entries'] = [];
  let size = 0;
  return {
    add(fields) {
      size += sizeOf(fields);
      if (size <= MAX_HISTORY_CHARACTERS) entries.push(fields);
    },
    all: () => (size <= MAX_HISTORY_CHARACTERS ? entries : undefined),
  };
}

function sizeOf(fields: readonly string[]): number {
  return sizeOfFields(fields) + 20 * fields.length;
}
