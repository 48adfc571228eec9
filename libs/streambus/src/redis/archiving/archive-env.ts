import type { ArchiveAccess } from '../../core/archiving/archive-access.js';
import type { Log } from '../../core/log/log.js';
import type { RedisEnv } from '../redis-env.js';

/** The dependencies of the code that keeps Redis and the archive in step. */
export interface ArchiveEnv extends RedisEnv {
  readonly archive: ArchiveAccess;
  /** The part of each topic that Redis holds. */
  readonly recent: Log;
}

/** The timeout for an archive call that writes or reads many rows. */
export const BULK_PATIENCE_MS = 30_000;
