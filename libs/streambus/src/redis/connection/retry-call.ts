import { backoffMs, RESEND_BACKOFF } from '../../core/time/backoff.js';
import { type Clock, sleep, within } from '../../core/time/clock.js';
import { hasCode, isPassing, reworded, StreamBusError } from '../../core/errors.js';

/** Repeats an idempotent call while Redis is away, for `timeoutMs` at most. `doubt` ends the error's message. */
export function retryCall<Result>(
  clock: Clock,
  { timeoutMs, what, doubt }: { timeoutMs: number; what: string; doubt: string },
  attempt: () => Promise<Result>,
): Promise<Result> {
  const ended = new AbortController();
  let obstacle: unknown;

  async function repeat(): Promise<Result> {
    for (let failures = 1; ; failures++) {
      try {
        return await attempt();
      } catch (error) {
        if (!isPassing(error)) throw error;
        obstacle = error;
        await sleep(clock, backoffMs(RESEND_BACKOFF, failures), ended.signal);
        if (ended.signal.aborted) throw error;
      }
    }
  }

  return within(clock, timeoutMs, repeat(), () => {
    ended.abort();
    if (hasCode(obstacle, 'ARCHIVE_UNAVAILABLE', 'REDIS_BEHIND'))
      return reworded(obstacle, `${obstacle.message} So ${doubt}`);
    return new StreamBusError(
      obstacle ? 'REDIS_UNAVAILABLE' : 'TIMEOUT',
      `${obstacle ? 'Redis did' : 'The bus could'} not confirm ${what} within ${timeoutMs} ms, so ${doubt}`,
      obstacle ? { cause: obstacle, reason: 'unreachable' } : {},
    );
  });
}
