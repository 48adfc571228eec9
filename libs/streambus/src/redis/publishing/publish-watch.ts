import type { Activity, Condition } from '../../core/background/activity.js';
import type { Env } from '../../core/env.js';
import { Loop } from '../../core/background/loop.js';

/**
 * Keeps a process unready while it cannot publish. A process that is not ready gets no traffic, so after a failed write
 * this goes on trying by itself.
 */
export class PublishWatch implements Activity {
  readonly name = 'publishing';
  readonly mainLoop: Loop;
  private readonly failing = new Set<string>();

  /** `probe` fails if a write to the key would. */
  constructor(
    private readonly probe: (key: string) => Promise<unknown>,
    env: Env,
  ) {
    this.mainLoop = new Loop('Publishing', () => this.runOnce(), env);
  }

  failed(key: string): void {
    this.failing.add(key);
    this.mainLoop.wake();
  }

  condition(): Condition {
    return { notReady: this.mainLoop.failureLog.reason };
  }

  async runOnce(): Promise<number> {
    for (const key of this.failing) {
      await this.probe(key);
      this.failing.delete(key);
    }
    return Infinity;
  }
}
