import type { ArchivedStream } from '../../core/archiving/ports.js';
import type { ArchiveExtent } from '../../core/log/extent.js';
import type { Connection } from '../connection/connection.js';
import type { Stream } from '../namespace/keys.js';

/** How a stream in Redis stands to its archive. */
export interface Comparison {
  outcome:
    | 'agreed'
    /** Something has changed meanwhile. */
    | 'moved'
    /** The archive has no such stream yet, or is not the archive that Redis has recorded. */
    | 'no-archive'
    | 'other-archive'
    /** Redis has entries to copy to the archive, or the archive has yet to take the stream over. */
    | 'uncopied'
    /** Redis lacks the archive's last entries, or has lost the stream. */
    | 'lagging'
    | 'redis-behind'
    /** The archive has lost entries. In order: Redis has them all; Redis has trimmed some; the two now differ. */
    | 'archive-behind'
    | 'gap'
    | 'diverged';
  archive: ArchivedStream;
  /** For lua/archiving/restore.lua. */
  mark: string;
  /** These three are absent unless Redis knows the stream to be archived. */
  through?: string;
  decides?: boolean;
  start?: Pick<ArchiveExtent, 'trimmed' | 'trimmedThrough'>;
  trimmed: number;
  trimmedThrough: string;
  newest?: string;
  /** How many of other programs' entries wait to be committed. */
  inbox: number;
}

/**
 * Asks Redis, then the archive, then Redis again. The archive must have all that Redis had at first, and Redis is behind
 * if it still lacks something that the archive had. With `adopt`, Redis takes this archive even if it has known another.
 */
export async function compare(
  redis: Connection,
  stream: Stream,
  readArchive: () => Promise<ArchivedStream | undefined>,
  adopt: boolean,
): Promise<Comparison> {
  const { key, meta, inbox, schedule, refusedSchedule, scheduledEvents, scheduleNames, instances } = stream;
  const known = await redis.call<(string | null)[]>(
    'HMGET',
    meta,
    'archivedThrough',
    'trimmedThrough',
    'archiveIdentity',
  );
  const [through, trimmedThrough, identity] = known.map((value) => value ?? undefined);
  const archive = await readArchive();
  const json = await redis.script<string>(
    'archiving/compare',
    [key, meta, inbox, schedule, refusedSchedule, scheduledEvents, scheduleNames, ...Object.values(instances)],
    [JSON.stringify({ archive, adopt, before: { through, trimmedThrough, identity } })],
  );
  return { ...(JSON.parse(json) as Comparison), archive: archive! };
}
