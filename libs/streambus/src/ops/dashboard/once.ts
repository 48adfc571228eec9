import type { BusEnv } from '../../redis/bus-env.js';
import { noteRequest } from '../../redis/control/dashboard-records.js';

/**
 * Runs a change once per request ID, across all pods. A repeat gets the first answer, or undefined until there is one.
 */
export async function onceFor<Answer>(
  env: BusEnv,
  requestId: string,
  run: () => Promise<Answer>,
): Promise<Answer | undefined> {
  const earlier = await noteRequest(env, requestId, '');
  if (earlier !== null) return earlier === '' ? undefined : (JSON.parse(earlier) as Answer);
  const answer = await run();
  // The change has been made, so return the answer even if storing it fails.
  await noteRequest(env, requestId, JSON.stringify(answer)).catch(() => {});
  return answer;
}
