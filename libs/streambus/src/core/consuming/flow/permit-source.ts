import type { Env } from '../../env.js';
import type { RateLimit } from '../group-options.js';
import { type FlowStore, type Granted, PERMIT_MS, type PermitRequest, type TopicShare } from './ports.js';

const QUIET_LOG_MS = 60_000;

/** How long after the request a permit may be given to a run. */
export const FRESH_MS = PERMIT_MS / 2;

/**
 * Asks Redis for a group's permits. A permit counts in the rate window from when its run's start is reported, which is
 * after the real start. So a slow report can never let extra runs into a window.
 */
export class PermitSource {
  private limitedAt = -Infinity;

  constructor(
    private readonly limit: RateLimit,
    private readonly store: FlowStore,
    private readonly env: Env,
  ) {}

  async ask(requests: readonly PermitRequest[], share?: TopicShare): Promise<Granted[]> {
    const { clock, logger } = this.env;
    const askedAt = clock.now();
    const replies = await this.store.permits(this.limit, requests, share);
    if (replies.some(({ permits }, place) => permits.length < requests[place]!.want)) {
      if (askedAt - this.limitedAt > QUIET_LOG_MS) logger.info({ ...this.limit }, 'Events wait for the rate limit');
      this.limitedAt = askedAt;
    }
    // Drop permits that arrive late, as after a process freeze: Redis may have given their places to others.
    return clock.now() - askedAt < FRESH_MS ? replies : replies.map(() => ({ permits: [], waitMs: 0 }));
  }
}
