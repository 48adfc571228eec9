import { type Clock, systemClock } from '../core/time/clock.js';

/** A test's clock, in epoch milliseconds. Without a start time it follows real time until it is first moved. */
export class TestClock implements Clock {
  /** How far the clock has been moved. Remembered values, such as dedup records, expire by this, not by real time. */
  advancedMs = 0;
  /** Timeouts are real. */
  readonly after = systemClock.after.bind(systemClock);

  constructor(private stoppedAt: number | undefined) {}

  now(): number {
    return this.stoppedAt ?? Date.now();
  }

  /** Never goes back. */
  moveTo(ms: number): void {
    const now = this.now();
    this.advancedMs += Math.max(0, ms - now);
    this.stoppedAt = Math.max(ms, now);
  }
}

/** Values that are forgotten when a test's clock has moved on by their time. */
export class Remembered<Value> {
  private readonly values = new Map<string | undefined, { value: Value; until: number }>();

  constructor(private readonly clock: TestClock) {}

  get(name: string | undefined): Value | undefined {
    const found = this.values.get(name);
    return found && found.until > this.clock.advancedMs ? found.value : undefined;
  }

  set(name: string | undefined, value: Value, forMs: number): void {
    if (name) this.values.set(name, { value, until: this.clock.advancedMs + forMs });
  }

  delete(name: string | undefined): void {
    this.values.delete(name);
  }
}
