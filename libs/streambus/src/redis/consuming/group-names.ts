import type { GroupDefinition } from '../../core/consuming/group-definition.js';
import { configError } from '../../core/errors.js';
import { byEveryName } from '../../core/events/event-type.js';
import { Loop } from '../../core/background/loop.js';
import { silentLogger } from '../../core/reporting/silent-logger.js';
import type { BusEnv } from '../bus-env.js';
import type { Stream } from '../namespace/keys.js';
import type { RedisEnv } from '../redis-env.js';
import { redisTime } from '../connection/time.js';
import { groupKeys } from './group-keys.js';
import type { GroupRecord } from './group-record.js';

/** How long a rolling deploy may take to end the last process of a former group. */
const WATCH_MS = 30 * 60_000;

/** Fails with `INVALID_CONFIG` if a rename would leave one group stored under two names. */
export async function checkName({ registry }: RedisEnv, { name, storedAs }: GroupDefinition): Promise<void> {
  const refuse = (fault: string) => configError('contradicts-record', `Group "${name}" ${fault}.`);
  const [first] = [...(await registry.list<GroupRecord>('group'))].find(([, record]) => record.name === storedAs) ?? [];
  if (first !== undefined)
    throw refuse(
      `is stored under its first name, and would run every event again under any other. Give it formerly: '${first}'`,
    );
  if (name === storedAs) return;
  if (await registry.read('group', name))
    throw refuse(
      `has already run without "formerly". Leave "formerly" out, or, to continue from the position of "${storedAs}", run "streambus group remove ${name}"`,
    );
}

/**
 * Detects a rename without `formerly`: warns once if this group is new to a topic with history, while another group
 * that handles the same types has no running process.
 */
export function watchForRename(
  env: BusEnv,
  { name, storedAs, handlers }: GroupDefinition,
  stream: Stream,
  own: readonly string[],
): Loop {
  const { clock, registry, redis, logger } = env;
  const endsAt = clock.now() + WATCH_MS;
  const types = byEveryName(Array.from(handlers.get(stream.topic.name)!.values(), ({ definition }) => definition));

  async function look(): Promise<number> {
    for (const [other, { topics }] of await registry.list<GroupRecord>('group')) {
      if (other === storedAs || own.includes(other) || !topics.includes(stream.topic.name)) continue;
      const keys = groupKeys(stream, other);
      const [listed, leases, now] = await Promise.all([
        redis.call<string[]>('HKEYS', keys.types),
        redis.call<string[]>('HVALS', keys.consumers),
        redisTime(redis),
      ]);
      if (!listed.some((type) => types.has(type)) || leases.some((lease) => Number(lease.split(' ')[1]) > now))
        continue;
      logger.warn(
        { group: name, other, topic: stream.topic.name },
        `Group "${name}" is new to a topic with history, and group "${other}" has no process there. If "${name}" is the new name of "${other}", it will run those events again: give it formerly: '${other}'`,
      );
      return Infinity;
    }
    return clock.now() < endsAt ? 5 * env.timing.registryPollMs : Infinity;
  }
  return new Loop('Looking for a former group', look, { ...env, logger: silentLogger });
}
