import type { Clock } from '../time/clock.js';

/** Keeps late work, such as retries, redrives and backfills, to half of a group's time while new events wait. */
export class Fairness {
  private running = 0;
  private restsUntil = 0;

  constructor(
    private readonly concurrency: number,
    private readonly clock: Clock,
  ) {}

  /** Late work has less than its half. */
  get hasShare(): boolean {
    return this.running < Math.max(1, Math.floor(this.concurrency / 2)) && this.clock.now() >= this.restsUntil;
  }

  started(): void {
    this.running++;
  }

  ended(tookMs: number): void {
    this.running--;
    // One slot can only be shared in time.
    if (this.concurrency === 1) this.restsUntil = this.clock.now() + tookMs;
  }
}
