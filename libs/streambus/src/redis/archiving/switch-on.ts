import type { Topic } from '../../core/topic.js';
import type { Connection } from '../connection/connection.js';
import type { Stream } from '../namespace/keys.js';
import type { RedisEnv } from '../redis-env.js';
import { refuseBesideReleased } from '../released-pods.js';

/** Gives the server's ID, what retention had removed before the stream was archived, and how far it is. */
export async function switchStreamOn(redis: Connection, { index, recentIndex, meta }: Stream) {
  const [server, trimmed, trimmedThrough, through] = await redis.script<[string, number, string, string]>(
    'archiving/switch-on',
    [index, recentIndex, meta],
  );
  return { server, start: { trimmed, trimmedThrough }, through };
}

/** Fails with `INVALID_CONFIG` while a process of the first release, which the new format would shut out, is running. */
export async function switchArchiveOn(env: RedisEnv, topic: Topic): Promise<void> {
  await refuseBesideReleased(env, `Topic "${topic.name}" cannot be archived`, 'archive');
  for (const stream of env.topics.streams(topic)) await switchStreamOn(env.redis, stream);
}
