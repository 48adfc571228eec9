import { backoffMs } from '../time/backoff.js';
import type { Env } from '../env.js';
import { DEFAULT_TIMING } from '../time/timing.js';
import { FailureLog } from './failure-log.js';

/** One pass of background work. Resolves to the milliseconds until the next; `stopping` aborts when the loop should end. */
export type Pass = (stopping: AbortSignal) => Promise<number>;

/** Repeats a pass until stopped. A failed pass is reported and tried again with backoff. */
export class Loop {
  readonly failureLog: FailureLog;
  private readonly stopping = new AbortController();
  private running: Promise<void> | undefined;
  private endNap: (() => void) | undefined;
  private woken = false;
  private wakesNextTurn = false;
  private expectedAt = Infinity;

  constructor(
    private readonly activity: string,
    private readonly pass: Pass,
    private readonly env: Env,
  ) {
    this.failureLog = new FailureLog(activity, env.logger, env.clock);
  }

  /** How overdue the current or next pass is. Redis being down does not raise this, because passes then fail. */
  get overdueMs(): number {
    return Math.max(0, this.env.clock.now() - this.expectedAt);
  }

  /** Why the loop is failing, if it is. Only for loops with short passes: a long pass looks like no answer. */
  get failure(): string | undefined {
    const silent = this.overdueMs > 2 * (this.env.timing ?? DEFAULT_TIMING).silenceMs;
    const reason = silent ? 'it gets no answer' : this.failureLog.reason;
    return reason && `${this.activity} fails: ${reason}`;
  }

  start(): void {
    this.running ??= this.run();
  }

  /** Runs the next pass now, or right after the current one. It does not cut a backoff short. */
  wake(): void {
    this.woken = true;
    if (this.failureLog.failures === 0) this.endNap?.();
  }

  /** Like `wake`, once for all the calls in this turn of the event loop. */
  wakeNextTurn(): void {
    if (this.wakesNextTurn) return;
    this.wakesNextTurn = true;
    setImmediate(() => {
      this.wakesNextTurn = false;
      this.wake();
    });
  }

  /** Resolves once the current pass has ended. Safe twice, or before `start`. */
  async stop(): Promise<void> {
    this.stopping.abort();
    this.endNap?.();
    await this.running;
  }

  private async run(): Promise<void> {
    const { clock } = this.env;
    while (!this.stopping.signal.aborted) {
      this.woken = false;
      this.expectedAt = clock.now();
      const waitMs = await this.attempt();
      if (waitMs <= 0 || this.stopping.signal.aborted || (this.woken && this.failureLog.failures === 0)) continue;
      this.expectedAt = clock.now() + waitMs;
      await this.nap(waitMs);
    }
    this.expectedAt = Infinity;
  }

  private nap(ms: number): Promise<void> {
    return new Promise((resolve) => {
      this.endNap = () => {
        this.endNap = undefined;
        cancel();
        resolve();
      };
      const cancel = this.env.clock.after(ms, this.endNap);
    });
  }

  private async attempt(): Promise<number> {
    try {
      const waitMs = await this.pass(this.stopping.signal);
      this.failureLog.succeeded();
      return waitMs;
    } catch (error) {
      if (!this.stopping.signal.aborted) this.failureLog.failed(error);
      return backoffMs((this.env.timing ?? DEFAULT_TIMING).reconnectBackoff, this.failureLog.failures);
    }
  }
}
