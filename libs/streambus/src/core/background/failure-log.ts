import type { Logger } from 'pino';
import type { Clock } from '../time/clock.js';
import { describeFailure } from '../reporting/failure.js';

const REPEAT_MS = 30_000;
/** Longer than any wait before the next try. */
const RECENT_MS = 4_000;

/** Reports a lasting fault of one activity without flooding the log: at its start, twice a minute, and at its end. */
export class FailureLog {
  /** Failures since the last success. */
  failures = 0;
  /** The latest failure's message, until the next success. */
  reason: string | undefined;
  private loggedAt = 0;
  private failedAt = -Infinity;

  constructor(
    private readonly activity: string,
    private readonly logger: Logger,
    private readonly clock: Clock,
  ) {}

  /** The reason, if under 4 s old. For work that another process may take over, so that no success clears `reason`. */
  get recentReason(): string | undefined {
    return this.clock.now() - this.failedAt < RECENT_MS ? this.reason : undefined;
  }

  failed(error: unknown): void {
    this.failedAt = this.clock.now();
    this.reason = describeFailure(error).message;
    if (++this.failures > 1 && this.clock.now() - this.loggedAt < REPEAT_MS) return;
    this.loggedAt = this.clock.now();
    this.logger.error({ error: this.reason, failures: this.failures }, `${this.activity} failed; retrying`);
  }

  succeeded(): void {
    if (this.failures === 0) return;
    this.logger.info({ failures: this.failures }, `${this.activity} works again`);
    this.failures = 0;
    this.reason = undefined;
  }
}
