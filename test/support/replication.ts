import { Redis } from 'ioredis';
import { type RedisOptions, type RedisServer, startRedis } from './redis.js';
import { assertSlowTier } from './tier.js';
import { until } from './until.js';

/** Servers that find each other need a local program: the containers of the Docker fallback share no loopback. */
export interface TopologyOptions {
  flavour?: RedisOptions['flavour'];
  /** More arguments for each server that holds data, such as `['--appendonly', 'yes']`. */
  args?: string[];
}

/** One command to one server, over a connection of its own. */
export async function ask(server: { url: string }, command: string, ...args: (string | number)[]): Promise<any> {
  const redis = new Redis(server.url, {
    protocol: 2,
    retryStrategy: null,
    enableReadyCheck: false,
    commandTimeout: 5_000,
    disconnectTimeout: 0,
  }).on('error', () => {});
  try {
    return await redis.call(command, args);
  } finally {
    redis.disconnect();
  }
}

/** A server that sends its data to a new replica at once. */
export function startNode({ flavour, args = [] }: TopologyOptions, ...more: string[]): Promise<RedisServer> {
  assertSlowTier('a cluster or a replica');
  return startRedis({ ...(flavour && { flavour }), args: ['--repl-diskless-sync-delay', '0', ...more, ...args] });
}

/** Waits until a replica has its primary's data, and the primary counts it. */
export async function inSync(replica: RedisServer, primary: RedisServer): Promise<void> {
  await until(`${replica.port} replicates ${primary.port}`, async () => {
    const [[role, , port, link], info] = await Promise.all([ask(replica, 'role'), ask(primary, 'info', 'replication')]);
    const counted = new RegExp(`port=${replica.port},state=online`).test(info);
    return role === 'slave' && port === primary.port && link === 'connected' && counted;
  });
}

/** A primary and its replica, with nothing that would promote the replica. */
export async function startReplicated(options: TopologyOptions = {}) {
  const primary = await startNode(options);
  const replica = await startNode(options);
  // Not as an argument, which would outrank what Sentinel writes to the configuration file.
  await ask(replica, 'replicaof', primary.host, primary.port);
  await inSync(replica, primary);
  return { primary, replica };
}
