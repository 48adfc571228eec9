import { randomBytes } from 'node:crypto';
import { z } from 'zod';
import { parseOptions } from '../core/options.js';
import { primariesOf, type RedisSource, redisSourceSchema } from '../redis/connection/clients.js';
import { Connections } from '../redis/connection/connections.js';

/** A namespace that no other test has. */
export interface ThrowawayNamespace {
  /** For the module's `namespace` option. */
  namespace: string;
  /** Deletes the namespace's Redis keys and no others. Close the application first. Fails with `REDIS_UNAVAILABLE`. */
  drop(): Promise<void>;
}

const optionsSchema = z.object({ redis: redisSourceSchema });

/**
 * Makes a unique namespace, so that parallel tests can share one Redis. Pass the module's `redis` option; it connects
 * only in `drop`.
 */
export function throwawayNamespace(redis: RedisSource): ThrowawayNamespace {
  const source = parseOptions(optionsSchema, { redis }, 'throwawayNamespace').redis;
  const namespace = `test-${randomBytes(8).toString('hex')}`;
  return { namespace, drop: () => drop(source, namespace) };
}

async function drop(source: RedisSource, namespace: string): Promise<void> {
  const connections = new Connections(source);
  try {
    await connections.open().use(async (client) => {
      for (const node of primariesOf(client)) {
        for await (const keys of node.scanStream({ match: `${namespace}:*`, count: 1_000 })) {
          // One at a time, since a Cluster refuses keys of several slots in one command.
          await Promise.all((keys as string[]).map((key) => client.unlink(key)));
        }
      }
    });
  } finally {
    connections.close();
  }
}
