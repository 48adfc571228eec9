import type { Loop } from './loop.js';

/** What an activity reports to the health checks. */
export interface Condition {
  /** Why the process should get no traffic yet, if there is a reason. */
  notReady?: string;
  /** Why only a restart will help, if there is a reason. Redis being down is not such a reason. */
  notLive?: string;
}

/** Work that runs from boot to shutdown: a group, a projection, a sweep. Constructors start nothing. */
export interface Activity {
  /** Such as `group billing`. */
  readonly name: string;
  /** Drain this activity after the others, because it records what they have done. */
  readonly drainsLast?: true;
  /** A loop that is started and stopped with the activity, which then needs no `start` or `stop` for it. */
  readonly mainLoop?: Loop;
  /**
   * Records the activity in Redis or its store, and checks it against what is there. It is called again until it succeeds, and after
   * Redis has lost its data. `INVALID_CONFIG` fails the boot.
   */
  prepare?(): Promise<void>;
  /** Called once it is prepared. */
  start?(): void;
  /** Follows `start` once the application has booted. Only from then on may it call the application's handlers. */
  open?(): void;
  /** Finishes or hands back the work that it holds, within about `drainMs` even if Redis is gone. */
  drain?(drainMs: number): Promise<void>;
  /** Follows `drain`, and resolves once all its work has ended. Both are safe before `start`. */
  stop?(): Promise<void>;
  condition?(): Condition;
}

/** A loop this overdue is stalled: every call to Redis succeeds or fails much sooner. */
export const STALLED_AFTER_MS = 60_000;
