import { configError } from '../core/errors.js';
import { primariesOf } from './connection/clients.js';
import { groupKeys } from './consuming/group-keys.js';
import { namespaceKey } from './namespace/keys.js';
import type { RedisEnv } from './redis-env.js';
import { replyCode } from './connection/redis-error.js';
import { redisTime } from './connection/time.js';

/** Ends the consumer names of releases that read format 2, where the first release's have eight hex digits. */
export const READS_FORMAT_2 = 'f2';

/** Every process that reads format 2 subscribes to it beside the schedule channel, to which all processes do. */
export function formatChannel(namespace: string): string {
  return namespaceKey(namespace, 'format-2');
}

/** Fails with `INVALID_CONFIG` while a process of the first release, which format 2 would shut out, is running. */
export async function refuseBesideReleased(env: RedisEnv, what: string, option: string): Promise<void> {
  const [named, count] = await Promise.all([releasedConsumers(env), countReleased(env)]);
  if (named.length === 0 && count <= 0) return;
  const who = named.length > 0 ? named.join(', ') : `${count} that run no group`;
  throw configError(
    'in-use',
    `${what} while processes of an earlier release use namespace "${env.namespace}": ${who}. Deploy this release everywhere first, and "${option}" after that.`,
  );
}

/** Each as its host and process ID. */
async function releasedConsumers({ redis, registry, topics }: RedisEnv): Promise<string[]> {
  const now = await redisTime(redis);
  const pods = new Set<string>();
  for (const [group, record] of await registry.list<{ topics: string[] }>('group')) {
    for (const stream of await topics.recordedStreams(record.topics)) {
      const consumers = await redis.use((client) => client.hgetall(groupKeys(stream, group).consumers));
      for (const [name, lease] of Object.entries(consumers)) {
        const pod = /^(.*)-[\da-f]{8}$/.exec(name)?.[1];
        if (pod && Number(lease.split(' ')[1]) > now) pods.add(pod);
      }
    }
  }
  return [...pods];
}

function countReleased({ redis, namespace }: RedisEnv): Promise<number> {
  const channels = [namespaceKey(namespace, 'schedule'), formatChannel(namespace)];
  return redis.use(async (client) => {
    const counts = primariesOf(client).map(async (node) => {
      const [, all, , newer] = (await node.call('pubsub', 'numsub', ...channels)) as [string, number, string, number];
      return all - newer;
    });
    // Where the command is forbidden, the streams' own guard has to do.
    const known = await Promise.all(
      counts.map((count) => count.catch((error: unknown) => (replyCode(error) ? 0 : Promise.reject(error)))),
    );
    return known.reduce((sum, count) => sum + count, 0);
  });
}
