import type { Topic } from '../../core/topic.js';
import type { Connection } from '../connection/connection.js';
import type { Stream } from '../namespace/keys.js';
import type { RedisEnv } from '../redis-env.js';

/** Gives the server's ID, what retention had removed before the stream was archived, and how far it is. */
export async function switchStreamOn(redis: Connection, { meta }: Stream) {
  const [server, trimmed, trimmedThrough, through] = await redis.script<[string, number, string, string]>(
    'archiving/switch-on',
    [meta],
  );
  return { server, start: { trimmed, trimmedThrough }, through };
}

export async function switchArchiveOn(env: RedisEnv, topic: Topic): Promise<void> {
  for (const stream of env.topics.streams(topic)) await switchStreamOn(env.redis, stream);
}
