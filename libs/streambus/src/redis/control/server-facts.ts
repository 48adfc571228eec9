import type { Redis } from 'ioredis';
import { fieldsToRecord } from '../../core/events/entry.js';
import { isCluster, primariesOf } from '../connection/clients.js';
import type { Connection } from '../connection/connection.js';
import { NEEDED_VERSION, replyCode } from '../connection/redis-error.js';

/** What one primary says of itself. Managed servers forbid or rename the commands, and then a fact is absent. */
export interface ServerFacts {
  /** `host:port`, on a Cluster. */
  address: string | undefined;
  /** The fields of INFO, and some settings of CONFIG GET. */
  settings: Record<string, string | undefined>;
  hasXnack: boolean | undefined;
}

export function readServerFacts(redis: Connection): Promise<ServerFacts[]> {
  return redis.use((client) => Promise.all(primariesOf(client).map((node) => factsOf(node, isCluster(client)))));
}

/** Why the bus cannot run on this server, if it is too old. */
export function versionFault({ redis_version: version }: ServerFacts['settings']): string | undefined {
  return Number.parseInt(version ?? '') < 7
    ? `This server is Redis ${version}, and the bus needs ${NEEDED_VERSION}.`
    : undefined;
}

/** The fields of INFO. */
export async function infoOf(node: Redis, ...sections: string[]): Promise<ServerFacts['settings']> {
  const info = (await ask<string>(node, 'info', ...sections)) ?? '';
  return Object.fromEntries(Array.from(info.matchAll(/^(\w+):(.*)$/gm), ([, name, value]) => [name!, value]));
}

export async function configOf(node: Redis): Promise<ServerFacts['settings']> {
  return fieldsToRecord((await ask<string[]>(node, 'config', 'get', 'save', 'appendfsync')) ?? []);
}

/** Redis's estimate for some keys, in bytes. 0 where it forbids the command. */
export async function memoryOf(redis: Connection, keys: readonly string[]): Promise<number> {
  const sizeOf = (key: string) =>
    redis
      .call<number | null>('MEMORY', 'USAGE', key)
      .catch((error: unknown) => (replyCode(error) ? 0 : Promise.reject(error)));
  return (await Promise.all(keys.map(sizeOf))).reduce((sum: number, bytes) => sum + (bytes ?? 0), 0);
}

async function factsOf(node: Redis, clustered: boolean): Promise<ServerFacts> {
  const [info, config, xnack] = await Promise.all([
    infoOf(node),
    configOf(node),
    ask<unknown[]>(node, 'command', 'info', 'xnack'),
  ]);
  const address = clustered ? `${node.options.host}:${node.options.port}` : undefined;
  return { address, settings: { ...info, ...config }, hasXnack: xnack && Boolean(xnack[0]) };
}

function ask<Reply>(node: Redis, command: string, ...args: string[]): Promise<Reply | undefined> {
  return (node.call(command, args) as Promise<Reply>).catch((error: unknown) => {
    if (replyCode(error) === undefined) throw error;
    return undefined;
  });
}
