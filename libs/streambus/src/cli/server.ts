import { Cluster, Redis } from 'ioredis';
import { type RedisSource, redisSourceSchema } from '../redis/connection/clients.js';
import { UsageError } from './usage.js';

export const DEFAULT_REDIS = 'redis://127.0.0.1:6379';

export interface ServerOptions {
  redis?: string;
  cluster?: true;
  /** The name under which the Sentinel at `redis` knows the primary. */
  sentinel?: string;
}

/** The Redis that the command line names. */
export function redisOf({ redis: url = DEFAULT_REDIS, cluster, sentinel }: ServerOptions): RedisSource {
  if (!redisSourceSchema.safeParse(url).success) {
    throw new UsageError('--redis and REDIS_URL take a redis:// or rediss:// URL. Percent-encode its password.');
  }
  if (!cluster && !sentinel) return url;
  const { host, port, username, password, db, tls } = new Redis(url, { lazyConnect: true }).options;
  if (cluster) {
    return () => new Cluster([{ host, port }], { lazyConnect: true, redisOptions: { username, password, tls } });
  }
  return {
    name: sentinel,
    sentinels: [{ host, port }],
    sentinelUsername: process.env.STREAMBUS_SENTINEL_USERNAME,
    sentinelPassword: process.env.STREAMBUS_SENTINEL_PASSWORD,
    username,
    password,
    db,
    ...(tls && { tls: {}, sentinelTLS: {}, enableTLSForSentinelMode: true }),
  };
}
