import { encodeEvent } from '../../core/events/encode.js';
import { toKey } from '../../core/events/identifier.js';
import { SubjectErased } from '../../core/personal/subject-erased.js';
import type { BusEnv } from '../../redis/bus-env.js';
import { RedisSink } from '../../redis/publishing/redis-sink.js';

const TIMEOUT_MS = 15_000;

/** Destroys the subject's key, waits until no process can use it, and tells the application. Says whether there was a key. */
export async function erase(env: BusEnv, given: string | number): Promise<boolean> {
  const subject = toKey(given);
  const existed = await env.personal.keys.destroy(subject);
  // Also without a key: an earlier call may have been cut short here, and handlers may have copies from before the marking.
  const sink = new RedisSink(env, { timeoutMs: TIMEOUT_MS, durability: env.durability });
  await sink.append([encodeEvent(new SubjectErased(subject))]).finally(() => sink.close());
  return existed;
}
