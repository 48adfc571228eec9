import type { Env } from '../../env.js';
import { Loop } from '../../background/loop.js';
import type { PermitSource } from './permit-source.js';
import type { NoPermit, Permit } from './ports.js';

/** How often waiting runs are checked for whether they are still wanted. */
const LOOK_MS = 50;

interface Waiter {
  since: number;
  wanted: () => boolean;
  resolve: (permit: Permit | NoPermit) => void;
}

const GO_BACK: NoPermit = { outcome: 'wait', delayMs: 0 };

/** Gets permits under one limit for the whole group. A run keeps its concurrency slot while it waits for a permit. */
export class RateLimiter {
  readonly loop: Loop;
  private waiters: Waiter[] = [];
  private reports = { used: [] as string[], unused: [] as string[] };
  private askAt = 0;

  constructor(
    private readonly source: PermitSource,
    private readonly env: Env,
  ) {
    this.loop = new Loop('Keeping the rate limit', () => this.runOnce(), env);
  }

  /** Gives no permit once the run is no longer `wanted`. */
  take(wanted: () => boolean): Promise<Permit | NoPermit> {
    return new Promise((resolve) => {
      this.waiters.push({ since: this.env.clock.now(), wanted, resolve });
      this.loop.start();
      this.loop.wakeNextTurn();
    });
  }

  async stop(): Promise<void> {
    await this.loop.stop();
    for (const { resolve } of this.waiters.splice(0)) resolve(GO_BACK);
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
    const { permits, waitMs } = (await this.source.ask([{ want, waitedMs, ...reports }]))[0]!;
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
      else waiter.resolve(GO_BACK);
    }
  }
}
