import type { Redis } from 'ioredis';
import { fieldsToRecord } from '../../core/events/entry.js';
import { isCluster, primariesOf } from '../clients.js';
import type { Connection } from '../connection.js';
import { replyCode } from '../redis-error.js';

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

async function factsOf(node: Redis, clustered: boolean): Promise<ServerFacts> {
  const ask = <Reply>(command: string, ...args: string[]) =>
    (node.call(command, args) as Promise<Reply>).catch((error: unknown) => {
      if (replyCode(error) === undefined) throw error;
      return undefined;
    });
  const [info = '', config = [], xnack] = await Promise.all([
    ask<string>('info'),
    ask<string[]>('config', 'get', 'save', 'appendfsync'),
    ask<unknown[]>('command', 'info', 'xnack'),
  ]);
  const infoFields = Array.from(info.matchAll(/^(\w+):(.*)$/gm), ([, name, value]) => [name!, value!]);
  return {
    address: clustered ? `${node.options.host}:${node.options.port}` : undefined,
    settings: fieldsToRecord([...infoFields.flat(), ...config]),
    hasXnack: xnack && Boolean(xnack[0]),
  };
}
