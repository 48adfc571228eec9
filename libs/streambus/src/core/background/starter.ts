import type { Activity, Condition } from './activity.js';
import type { Env } from '../env.js';
import { hasCode, type StreamBusError } from '../errors.js';
import { Loop } from './loop.js';

/** Prepares one activity until that succeeds, and then starts it. */
export class Starter {
  /** Why the activity cannot be prepared as it is configured, if the last attempt said so. */
  misconfigured: StreamBusError | undefined;
  private readonly loop: Loop;
  private preparing: Promise<void> | undefined;
  private started = false;
  private booted = false;

  constructor(
    readonly activity: Activity,
    env: Env,
  ) {
    this.loop = new Loop(`Starting ${activity.name}`, (stopping) => this.runOnce(stopping), env);
  }

  /** One attempt, unless one is under way or has succeeded. */
  prepare(): Promise<void> {
    return (this.preparing ??= this.attempt());
  }

  /** Makes the next `prepare` start from scratch. */
  forget(): void {
    this.preparing = undefined;
  }

  /** Starts the activity now if it is `prepared`, and otherwise once it is. */
  start(prepared: boolean): void {
    if (prepared) this.begin();
    this.loop.wake();
    this.loop.start();
  }

  /** The application has booted. */
  open(): void {
    if (this.started && !this.booted) this.activity.open?.();
    this.booted = true;
  }

  stop(): Promise<void> {
    return this.loop.stop();
  }

  condition(): Condition {
    const own = this.started ? this.activity.condition?.() : { notReady: 'starting' };
    return {
      notReady: this.loop.failureLog.reason ?? own?.notReady,
      notLive: this.misconfigured?.message ?? own?.notLive,
    };
  }

  private async runOnce(stopping: AbortSignal): Promise<number> {
    try {
      await this.prepare();
    } catch (error) {
      this.forget();
      throw error;
    }
    if (!stopping.aborted) this.begin();
    return Infinity;
  }

  private async attempt(): Promise<void> {
    this.misconfigured = undefined;
    try {
      await this.activity.prepare?.();
    } catch (error) {
      if (hasCode(error, 'INVALID_CONFIG')) this.misconfigured = error;
      throw error;
    }
  }

  private begin(): void {
    if (this.started) return;
    this.started = true;
    this.activity.mainLoop?.start();
    this.activity.start?.();
    if (this.booted) this.activity.open?.();
  }
}
