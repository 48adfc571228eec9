import type { TopicRecord } from '../../core/topic.js';
import { groupKeys } from '../consuming/group-keys.js';
import type { Stream } from '../namespace/keys.js';
import type { RedisEnv } from '../redis-env.js';
import type { Step } from './take-turns.js';

type TrimReply = { outcome: 'done' | 'more' } | { outcome: 'other-groups'; groups: string[] };

/** Removes some of a stream's entries that are past the limits. It adds to `groups` those that it finds on the stream. */
export function trimStep(
  { redis }: RedisEnv,
  stream: Stream,
  groups: string[],
  { maxAgeMs, maxLength }: Pick<TopicRecord, 'maxAgeMs' | 'maxLength'> = stream.topic,
): Step {
  return async () => {
    const needs = groups.flatMap((group) => groupKeys(stream, group).need);
    const keys = [stream.key, stream.index, stream.meta, stream.needs, ...needs];
    const request = JSON.stringify({ maxAgeMs, maxLength, archived: Boolean(stream.topic.archive), groups });
    const reply = JSON.parse(await redis.script<string>('retention/trim', keys, [request])) as TrimReply;
    if (reply.outcome !== 'other-groups') return reply.outcome === 'more';
    const others = reply.groups.filter((group) => !groups.includes(group));
    if (others.length === 0) throw new Error(`A group on "${stream.key}" has a name that is not UTF-8; remove it`);
    groups.push(...others);
    return true;
  };
}
