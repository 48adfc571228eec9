import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { freshDatabase } from '../support/postgres.js';
import { startRedis } from '../support/redis.js';
import { ask } from '../support/replication.js';

export type Servers = Awaited<ReturnType<typeof startServers>>;

/** A Redis and a database for one scenario after another. */
export async function startServers() {
  // With `everysec`, Redis replies before it writes while a slow disk is syncing, so a crash could lose what it confirmed.
  const args = ['--appendonly', 'yes', '--appendfsync', 'always'];
  const [redis, database] = await Promise.all([startRedis({ args }), freshDatabase()]);
  await database.pool.query('CREATE TABLE effects (place bigserial, namespace text, wallet text, ref text)');
  await database.pool.query('CREATE INDEX ON effects (namespace)');
  return {
    redis,
    database,
    flush: () => ask(redis, 'flushall'),

    async backUp(): Promise<Buffer> {
      await ask(redis, 'save');
      return readFileSync(join(redis.dir, 'dump.rdb'));
    },

    stop: () => Promise.all([redis.stop(), database.drop()]),
  };
}
