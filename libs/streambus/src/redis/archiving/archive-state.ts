import { archiveBehind, unavailable } from '../../core/archiving/archive-access.js';
import type { ArchivedStream } from '../../core/archiving/ports.js';
import { compareIds, timeOfId, ZERO_ID } from '../../core/log/stream-id.js';
import { describeFailure } from '../../core/reporting/failure.js';
import { within } from '../../core/time/clock.js';
import type { BusEnv } from '../bus-env.js';
import { redisTime } from '../connection/time.js';
import type { Stream } from '../namespace/keys.js';

const PATIENCE_MS = 1_000;
/** A commit is normally copied to Redis within this time, so only an older one shows that Redis is behind. */
const COPY_MS = 1_000;

/** What an operator is told of an archived stream. */
export interface ArchiveState extends Pick<ArchivedStream, 'scheduled' | 'refused' | 'open'> {
  /** How many events the archive has, if it could be asked. */
  events?: number;
  /** Redis lacks events that the archive has. */
  behind: boolean;
  /** Why the archive cannot be used, or lacks events. */
  fault?: string;
}

/** Changes nothing. Without an answer from the archive, the counts are those that a pod last noted in Redis. */
export async function lookAtArchive(env: BusEnv, stream: Stream): Promise<ArchiveState> {
  const { redis, recent, clock, streamSync } = env;
  const [through, trimmedThrough, counts, notedFault] = await redis.call<(string | null)[]>(
    'HMGET',
    stream.meta,
    'archivedThrough',
    'trimmedThrough',
    'archivedCounts',
    'archiveFault',
  );
  const [scheduled = 0, refused = 0, open = 0] = counts?.split(' ').map(Number) ?? [];
  const noted = { scheduled, refused, open, behind: false, fault: notedFault ?? undefined };
  let stored: ArchivedStream | undefined;
  try {
    if (env.archive.given)
      stored = await within(clock, PATIENCE_MS, streamSync.stored(stream), () => unavailable('it does not answer'));
  } catch (error) {
    return { ...noted, fault: describeFailure(error).message };
  }
  if (!stored) return noted;
  const hasGap = through !== null && compareIds(stored.through, trimmedThrough ?? ZERO_ID) < 0;
  const isLate =
    compareIds((await recent.extent(stream)).last, stored.through) < 0 &&
    (through === null || timeOfId(stored.through) < (await redisTime(redis)) - COPY_MS);
  const fault = noted.fault ?? (hasGap ? archiveBehind(stream, stored.through, trimmedThrough!).message : undefined);
  return { ...stored, behind: isLate, fault };
}
