import { namespaceKey } from '../namespace/keys.js';
import type { RedisEnv } from '../redis-env.js';

/** Longer than a pod waits between two tries. */
const KEPT_MS = 30_000;

/** What the pods have seen of an outage of the archive. */
export interface ArchiveOutage {
  error: string;
  sinceMs: number;
}

const keyOf = ({ namespace }: RedisEnv) => namespaceKey(namespace, 'archive-outage');

export async function noteOutage(env: RedisEnv, error: string): Promise<void> {
  await env.redis.script('archiving/note-outage', [keyOf(env)], [error, KEPT_MS]);
}

export async function endOutage(env: RedisEnv): Promise<void> {
  await env.redis.call('DEL', keyOf(env));
}

export async function readOutage(env: RedisEnv): Promise<ArchiveOutage | undefined> {
  const [error, since] = await env.redis.call<(string | null)[]>('HMGET', keyOf(env), 'error', 'since');
  return error ? { error, sinceMs: Number(since) } : undefined;
}
