import { randomBytes } from 'node:crypto';
import type { Uptime } from '../../core/scheduling/repeater.js';
import type { Downtime, Present } from '../../core/scheduling/series.js';
import { namespaceKey } from '../namespace/keys.js';
import type { RedisEnv } from '../redis-env.js';

/** Each store has its own record, since a process may reach one and not the other. */
export class RedisUptime implements Uptime {
  private readonly process = randomBytes(9).toString('base64url');
  private readonly keys: string[];
  private attended = false;

  constructor(
    private readonly env: RedisEnv,
    store: 'redis' | 'archive',
  ) {
    this.keys = ['running', 'downtimes'].map((thing) => namespaceKey(env.namespace, `{series}:${thing}:${store}`));
  }

  async attend(runningMs: number, leaseMs: number): Promise<Present> {
    this.attended = true;
    const args = [this.process, runningMs, leaseMs];
    const [now, downtimes] = await this.env.redis.script<[number, Downtime[]]>('scheduling/attend', this.keys, args);
    return { now, downtimes };
  }

  /** Ends this process's lease, so that a downtime can begin now. */
  async leave(): Promise<void> {
    if (this.attended) await this.attend(0, 0);
  }
}
