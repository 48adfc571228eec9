import type { StreamEntry } from '../../core/events/entry.js';
import type { Connection } from '../connection/connection.js';
import type { Stream } from '../namespace/keys.js';

/** Reads the next entries that have no key or come from another program. `total` counts all such entries. */
export async function readUnindexed(redis: Connection, { key, index, meta }: Stream, after: string) {
  const [through, more, total, entries] = await redis.script<[string, number, number, StreamEntry[]]>(
    'event-store/read-unindexed',
    [key, index, meta],
    [after],
  );
  return { through, more: more === 1, total, entries };
}
