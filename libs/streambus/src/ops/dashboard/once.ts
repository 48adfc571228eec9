import type { BusEnv } from '../../redis/bus-env.js';
import { noteRequest } from '../../redis/control/dashboard-records.js';

/**
 * Runs a change once for each ID, on whichever pod it arrives, and gives a repeat the first one's answer. Undefined while
 * the first has none.
 */
export async function onceFor<Answer>(
  env: BusEnv,
  requestId: string,
  run: () => Promise<Answer>,
): Promise<Answer | undefined> {
  const earlier = await noteRequest(env, requestId, '');
  if (earlier !== null) return earlier === '' ? undefined : (JSON.parse(earlier) as Answer);
  const answer = await run();
  // The change is made, and this caller can be told so all the same.
  await noteRequest(env, requestId, JSON.stringify(answer)).catch(() => {});
  return answer;
}
