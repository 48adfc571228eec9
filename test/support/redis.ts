import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { launchRedis } from '../../scripts/lib/redis.mjs';
import { onCleanup } from './cleanup.js';

export { freePort } from '../../scripts/lib/server-process.mjs';

export type RedisOptions = NonNullable<Parameters<typeof launchRedis>[0]>;
export type RedisServer = Awaited<ReturnType<typeof launchRedis>>;

/** The Redis that all tests share. It may be someone's own: never flush, reconfigure or stop it. */
export function redisUrl(): string {
  const url = process.env.REDIS_URL;
  if (!url) throw new Error('REDIS_URL is not set. Run this through "npm test" or "node scripts/run.mjs".');
  return url;
}

/**
 * Starts a Redis to kill, flush or reconfigure at will, by default of the flavour in TEST_REDIS.
 * It is stopped after the test (or file) that started it.
 */
export async function startRedis(options: RedisOptions = {}): Promise<RedisServer> {
  const flavour = (process.env.TEST_REDIS || undefined) as RedisOptions['flavour'];
  const server = await launchRedis({ flavour, ...options });
  onCleanup(() => server.stop());
  return server;
}

/** Kills servers, and starts them again with no data, or with that of an RDB file. */
export async function replaceData(nodes: RedisServer[], file?: Buffer): Promise<void> {
  await Promise.all(nodes.map((node) => node.kill()));
  for (const { dir } of nodes) {
    for (const name of ['appendonlydir', 'dump.rdb'])
      rmSync(join(dir, name), { recursive: true, force: true, maxRetries: 5 });
    // A Redis with an AOF ignores dump.rdb, but reads the same format under this name.
    if (file) writeFileSync(join(dir, 'appendonly.aof'), file);
  }
  await Promise.all(nodes.map((node) => node.restart()));
}
