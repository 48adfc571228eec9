import type { ArchiveAccess } from '../../core/archiving/archive-access.js';
import { ZERO_ID } from '../../core/log/stream-id.js';
import type { Stream } from '../namespace/keys.js';

/** The look-up's timeout. It is short, since the publish and all calls queued behind it wait for the look-up. */
const LOOK_UP_MS = 2_000;

/** What an appending script gives instead of appending. See lua/archiving/lib/guard.lua. */
export type ArchiveDemand =
  { outcome: 'unverified' } | { outcome: 'archive-decides' } | { outcome: 'cold'; keys: string[]; through: string };

export interface Looked {
  through: string;
  versions: Record<string, number>;
  all?: true;
}

/**
 * For a stream that is archived in the background: the last archived versions of those keys that have any.
 * `trimmedThrough` is as far as Redis is known to have trimmed.
 */
export async function lookUpCold(
  archive: ArchiveAccess,
  stream: Stream,
  keys: readonly string[],
  trimmedThrough = ZERO_ID,
): Promise<Looked> {
  const { through, versions } = await archive.read(
    stream,
    trimmedThrough,
    (store) => store.versions(stream, keys),
    LOOK_UP_MS,
  );
  return { through, versions: Object.fromEntries(versions) };
}
