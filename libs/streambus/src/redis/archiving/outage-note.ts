import { hasCode } from '../../core/errors.js';
import { namespaceKey } from '../namespace/keys.js';
import type { RedisEnv } from '../redis-env.js';

/** Longer than a pod waits between two tries. */
const KEPT_MS = 30_000;

/** What the pods have seen of an outage of the archive. */
export interface ArchiveOutage {
  error: string;
  sinceMs: number;
}

const keyOf = ({ namespace }: RedisEnv) => namespaceKey(namespace, 'archive-outage');

/**
 * Records in Redis, for the diagnosis, whether one kind of archive call is failing. Each kind needs its own instance,
 * since Postgres may refuse writes while it answers reads.
 */
export class OutageNote {
  private mayStand = false;

  constructor(private readonly env: RedisEnv) {}

  /** The next success clears a note that another process has left, or that an old backup has brought back. */
  clearAtNextSuccess(): void {
    this.mayStand = true;
  }

  async watch<Result>(call: Promise<Result>): Promise<Result> {
    const { env } = this;
    try {
      const result = await call;
      if (this.mayStand) env.redis.call('DEL', keyOf(env)).catch(() => (this.mayStand = true));
      this.mayStand = false;
      return result;
    } catch (error) {
      if (!hasCode(error, 'ARCHIVE_UNAVAILABLE')) throw error;
      this.mayStand = true;
      env.redis.script('archiving/note-outage', [keyOf(env)], [error.message, KEPT_MS]).catch(() => {});
      throw error;
    }
  }
}

export async function readOutage(env: RedisEnv): Promise<ArchiveOutage | undefined> {
  const [error, since] = await env.redis.call<(string | null)[]>('HMGET', keyOf(env), 'error', 'since');
  return error ? { error, sinceMs: Number(since) } : undefined;
}
