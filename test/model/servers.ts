import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { freshDatabase } from '../support/postgres.js';
import { startRedis } from '../support/redis.js';
import { ask } from '../support/replication.js';

export type Servers = Awaited<ReturnType<typeof startServers>>;

/** A Redis and a database for one scenario after another. */
export async function startServers() {
  const [redis, database] = await Promise.all([startRedis({ args: ['--appendonly', 'yes'] }), freshDatabase()]);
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

    /** Kills Redis, and starts it with no data, or with that of a backup. */
    async replace(backup?: Buffer): Promise<void> {
      await redis.kill();
      for (const name of ['appendonlydir', 'dump.rdb'])
        rmSync(join(redis.dir, name), { recursive: true, force: true, maxRetries: 5 });
      // A Redis with an AOF ignores dump.rdb, but reads the same format under this name.
      if (backup) writeFileSync(join(redis.dir, 'appendonly.aof'), backup);
      await redis.restart();
    },

    stop: () => Promise.all([redis.stop(), database.drop()]),
  };
}
