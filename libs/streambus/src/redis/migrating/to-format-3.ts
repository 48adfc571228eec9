import { groupKeys } from '../consuming/group-keys.js';
import type { GroupRecord } from '../consuming/group-record.js';
import { sagaTopic } from '../../core/sagas/history.js';
import { registryKey, type Stream } from '../namespace/keys.js';
import { projectionKeys } from '../projecting/keys.js';
import type { RedisEnv } from '../redis-env.js';
import { holdsBusState } from '../../core/archiving/bus-topics.js';
import type { TopicRecord } from '../../core/topic.js';

/**
 * Brings what formats 1 and 2 keep in Redis up to format 3. Each step is atomic and changes only what is still old. So
 * it can be cut short and run again, and a slow process may still run it while others work on the result.
 */
export async function toFormat3(env: RedisEnv): Promise<void> {
  const { redis, registry, topics, namespace } = env;
  for (const stream of (await topics.list()).flatMap((topic) => topics.streams(topic)))
    await redis.script('migrating/stream-to-3', [stream.index, stream.beside('recent-index'), stream.meta]);

  for (const [group, record] of await registry.list<GroupRecord>('group')) {
    for (const stream of await topics.recordedStreams(record.topics)) {
      const { waitingGates, batches, state } = groupKeys(stream, group);
      await redis.script('migrating/group-to-3', [stream.beside('blocked', group), waitingGates, batches, state]);
      if (stream.topic.name === sagaTopic(group)) await listDeadlines(env, stream);
    }
  }

  for (const projection of (await registry.list('projection')).keys()) {
    const { leases, openJobs, endedJobs } = projectionKeys(namespace, projection);
    await redis.script('migrating/projection-to-3', [seatsKey(namespace, projection), leases, openJobs, endedJobs]);
  }
  await moveGroupNames(env);
  await nameArchiveModes(env);
}

/**
 * Format 2 archived every topic in the background. A topic stays that way until a service states `archive: true`,
 * unless it is event-sourced or holds the bus's own state, such as a saga's.
 */
export function archiveOfFormat2(topic: string, { eventSourced }: TopicRecord): true | 'background' {
  return eventSourced || holdsBusState(topic) ? true : 'background';
}

/** Format 2 did not list a saga's instances by their next deadline. */
async function listDeadlines({ redis }: RedisEnv, { key, index, instances }: Stream): Promise<void> {
  for (
    let cursor = '0';
    (cursor = await redis.script('migrating/saga-to-3', [key, index, instances.open, instances.due], [cursor])) !== '0';
  );
}

async function nameArchiveModes({ registry }: RedisEnv): Promise<void> {
  for (const [name, { archive }] of await registry.list<TopicRecord>('topic')) {
    if (!archive) continue;
    // Once the migration has ended, `archive: true` was stated by a service, and must not be converted.
    await registry.update<TopicRecord, TopicRecord | undefined>('topic', name, async (record) =>
      record && (await registry.olderFormat()) ? { ...record, archive: archiveOfFormat2(name, record) } : record,
    );
  }
}

/** Where formats 1 and 2 have a projection's leases. */
export function seatsKey(namespace: string, projection: string): string {
  return `${namespace}:{${namespace}::${projection}}:seats`;
}

/** Moves a renamed group's name from its separate `renamed:` field into the group's record. */
async function moveGroupNames({ redis, registry, namespace }: RedisEnv): Promise<void> {
  const key = registryKey(namespace);
  for (const [field, json] of Object.entries(await redis.use((client) => client.hgetall(key)))) {
    const group = /^renamed:(.+)/.exec(field)?.[1];
    if (group === undefined) continue;
    const { name } = JSON.parse(json) as { name: string };
    await registry.update<GroupRecord, GroupRecord | undefined>(
      'group',
      group,
      (record) => record && { name, ...record },
    );
    await redis.call('HDEL', key, field);
  }
}
