import type { Connection } from '../connection/connection.js';
import { replyCode } from '../connection/redis-error.js';

/** Redis's estimate for some keys, in bytes. 0 where it forbids the command. */
export async function memoryOf(redis: Connection, keys: readonly string[]): Promise<number> {
  const sizeOf = (key: string) =>
    redis
      .call<number | null>('MEMORY', 'USAGE', key)
      .catch((error: unknown) => (replyCode(error) ? 0 : Promise.reject(error)));
  return (await Promise.all(keys.map(sizeOf))).reduce((sum: number, bytes) => sum + (bytes ?? 0), 0);
}
