import type { Activity } from '../../core/background/activity.js';
import { configError, hasCode } from '../../core/errors.js';
import type { BusEnv } from '../bus-env.js';
import { primariesOf } from '../connection/clients.js';
import { infoOf, type ServerFacts, versionFault } from './server-facts.js';
import type { Durability } from '../publishing/durability.js';

/** Looks at the settings of each primary at boot, before anything is migrated. */
export class ServerCheck implements Activity {
  readonly name = 'server settings';
  private readonly warnedOf = new Set<string>();

  constructor(
    private readonly env: BusEnv,
    private readonly durability: Durability | undefined,
  ) {}

  async prepare(): Promise<void> {
    const outcomes = await this.env.redis.useUnguarded((client) =>
      Promise.allSettled(
        primariesOf(client).map(async (node) => {
          const facts = await infoOf(node);
          const tooOld = versionFault(facts);
          if (tooOld) throw configError('unsupported-server', `${tooOld} Upgrade it.`);
          await this.durability?.check(node, facts);
          this.checkEviction(facts);
        }),
      ),
    );
    // A node that is away, or that hides its settings, is no reason to hold the boot.
    for (const outcome of outcomes) {
      if (outcome.status === 'rejected' && hasCode(outcome.reason, 'INVALID_CONFIG')) throw outcome.reason;
    }
  }

  private checkEviction({ maxmemory_policy: policy }: ServerFacts['settings']): void {
    if (policy === undefined || policy === 'noeviction' || this.warnedOf.has(policy)) return;
    this.warnedOf.add(policy);
    const risk = policy.startsWith('volatile')
      ? 'drop the records that keep a resent publish from being stored twice'
      : 'drop whole topics, ledgers and projections';
    this.env.logger.warn(
      { policy },
      `With maxmemory-policy ${policy}, a full Redis can ${risk}. Set maxmemory-policy to noeviction`,
    );
  }
}
