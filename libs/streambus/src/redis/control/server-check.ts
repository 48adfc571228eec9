import type { Activity, Condition } from '../../core/background/activity.js';
import { Loop } from '../../core/background/loop.js';
import { configError, hasCode } from '../../core/errors.js';
import type { BusEnv } from '../bus-env.js';
import { primariesOf } from '../connection/clients.js';
import { infoOf, versionFault } from './server-facts.js';
import type { Durability } from '../publishing/durability.js';

const POLLS_APART = 15;

/** Looks at the settings of each primary at boot, before anything is migrated. It goes on watching for eviction. */
export class ServerCheck implements Activity {
  readonly name = 'server settings';
  readonly mainLoop: Loop;
  private passes = 0;

  constructor(
    private readonly env: BusEnv,
    private readonly durability: Durability | undefined,
  ) {
    this.mainLoop = new Loop('Reading the settings of Redis', () => this.runOnce(), env);
  }

  async prepare(): Promise<void> {
    const outcomes = await this.env.redis.useUnguarded((client) =>
      Promise.allSettled(
        primariesOf(client).map(async (node) => {
          const facts = await infoOf(node);
          const tooOld = versionFault(facts);
          if (tooOld) throw configError('unsupported-server', `${tooOld} Upgrade it.`);
          await this.durability?.check(node, facts);
        }),
      ),
    );
    // A node that is away, or that hides its settings, is no reason to hold the boot.
    for (const outcome of outcomes) {
      if (outcome.status === 'rejected' && hasCode(outcome.reason, 'INVALID_CONFIG')) throw outcome.reason;
    }
    await this.env.eviction.assertSafe();
  }

  condition(): Condition {
    return { notReady: this.env.eviction.fault?.message };
  }

  /** Other loops report a Redis that is away. */
  private async runOnce(): Promise<number> {
    const { eviction, timing } = this.env;
    if (this.passes++ > 0) await eviction.look().catch(() => {});
    return POLLS_APART * timing.registryPollMs;
  }
}
