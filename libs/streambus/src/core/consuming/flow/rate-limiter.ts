import type { Env } from '../../env.js';
import { Loop } from '../../background/loop.js';
import type { RateLimit } from '../group-options.js';
import { type FlowStore, PERMIT_MS, type PermitRequest } from './ports.js';

/** How soon a run that waits notices that it should go back instead. */
const LOOK_MS = 50;
const QUIET_LOG_MS = 60_000;
const RETRY_MS = 250;
/** A key that is at its limit is looked at again this soon, since a deploy may raise the limit. */
const LONGEST_DELAY_MS = 15_000;

/** Leave to start one run. Call it once, to say whether the run has started. */
export type Permit = (used: boolean) => void;

interface Waiter {
  since: number;
  wanted: () => boolean;
  resolve: (permit: Permit | { delayMs: number }) => void;
}

/**
 * Gets runs their permits. A permit keeps its place in the window from the report of its start, which Redis hears after
 * the start itself. So no delay between the two can put more starts into a window.
 */
export class RateLimiter {
  readonly loop: Loop;
  private waiters: Waiter[] = [];
  private reports = { used: [] as string[], unused: [] as string[] };
  private askAt = 0;
  private limitedAt = -Infinity;

  constructor(
    private readonly limit: RateLimit,
    private readonly store: FlowStore,
    private readonly env: Env,
  ) {
    this.loop = new Loop('Keeping the rate limit', () => this.runOnce(), env);
  }

  /** Without a permit the event should go back for `delayMs`: its key is at its limit, or it is no longer `wanted`. */
  take(key: string, wanted: () => boolean): Promise<Permit | { delayMs: number }> {
    if (this.limit.by === 'key') return this.takeFor(key).catch(() => ({ delayMs: RETRY_MS }));
    return new Promise((resolve) => {
      this.waiters.push({ since: this.env.clock.now(), wanted, resolve });
      this.loop.start();
      this.loop.wakeNextTurn();
    });
  }

  async stop(): Promise<void> {
    await this.loop.stop();
    for (const { resolve } of this.waiters.splice(0)) resolve({ delayMs: 0 });
  }

  async runOnce(): Promise<number> {
    const { clock } = this.env;
    this.dropUnwanted();
    const want = clock.now() >= this.askAt ? this.waiters.length : 0;
    const { reports } = this;
    if (want + reports.used.length + reports.unused.length === 0)
      return this.waiters.length > 0 ? Math.min(this.askAt - clock.now(), LOOK_MS) : Infinity;
    this.reports = { used: [], unused: [] };
    const waitedMs = Math.floor(clock.now() - (this.waiters[0]?.since ?? clock.now()));
    const { permits, waitMs } = await this.ask({ want, waitedMs, ...reports });
    if (permits.length < want) this.askAt = clock.now() + waitMs;
    for (const permit of permits) {
      this.waiters.shift()!.resolve((used) => {
        this.reports[used ? 'used' : 'unused'].push(permit);
        this.loop.wakeNextTurn();
      });
    }
    return 0;
  }

  private dropUnwanted(): void {
    for (const waiter of this.waiters.splice(0)) {
      if (waiter.wanted()) this.waiters.push(waiter);
      else waiter.resolve({ delayMs: 0 });
    }
  }

  private async takeFor(key: string): Promise<Permit | { delayMs: number }> {
    const none = { key, want: 0, used: [], unused: [] };
    const { permits, waitMs } = await this.ask({ ...none, want: 1 });
    if (permits.length === 0) return { delayMs: Math.min(waitMs, LONGEST_DELAY_MS) };
    // Without its report, a permit only keeps its place for longer.
    return (used) => void this.ask({ ...none, [used ? 'used' : 'unused']: permits }).catch(() => {});
  }

  private async ask(request: PermitRequest): Promise<{ permits: string[]; waitMs: number }> {
    const { clock, logger } = this.env;
    const askedAt = clock.now();
    const reply = await this.store.permits(this.limit, request);
    if (reply.permits.length < request.want) {
      if (askedAt - this.limitedAt > QUIET_LOG_MS) logger.info({ ...this.limit }, 'Events wait for the rate limit');
      this.limitedAt = askedAt;
    }
    // After a freeze, their places may be others' by now.
    return clock.now() - askedAt < PERMIT_MS / 2 ? reply : { permits: [], waitMs: 0 };
  }
}
