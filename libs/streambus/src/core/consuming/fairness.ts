import type { Clock } from '../time/clock.js';

/** Keeps late work, such as retries, redrives and backfills, to half of a group's time while new events wait. */
export class Fairness {
  private running = 0;
  private restsUntil = 0;

  constructor(
    private readonly concurrency: number,
    private readonly clock: Clock,
  ) {}

  /** Whether late work is using less than its half, so that another late entry may start. */
  get hasShare(): boolean {
    return this.running < Math.max(1, Math.floor(this.concurrency / 2)) && this.clock.now() >= this.restsUntil;
  }

  started(): void {
    this.running++;
  }

  ended(tookMs: number): void {
    this.running--;
    // A single slot cannot be halved, so late work pauses for as long as it has just run.
    if (this.concurrency === 1) this.restsUntil = this.clock.now() + tookMs;
  }
}
