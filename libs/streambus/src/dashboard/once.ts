import { hash } from 'node:crypto';
import type { BusEnv } from '../redis/bus-env.js';
import { namespaceKey } from '../redis/keys.js';

const KEPT_MS = 600_000;

/**
 * Runs a change once for each ID, on whichever pod it arrives, and gives a repeat the first one's answer. Undefined while
 * the first has none.
 */
export async function onceFor<Answer>(
  { redis, namespace }: BusEnv,
  requestId: string,
  run: () => Promise<Answer>,
): Promise<Answer | undefined> {
  const key = namespaceKey(namespace, `request:${hash('sha1', requestId)}`);
  const write = (answer: string) => redis.script<string | null>('control/claim-request', [key], [KEPT_MS, answer]);
  const earlier = await write('');
  if (earlier !== null) return earlier === '' ? undefined : (JSON.parse(earlier) as Answer);
  const answer = await run();
  // The change is made, and this caller can be told so all the same.
  await write(JSON.stringify(answer)).catch(() => {});
  return answer;
}
