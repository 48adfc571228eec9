import { configError, StreamBusError } from '../../core/errors.js';
import { primariesOf } from '../connection/clients.js';
import { Connection } from '../connection/connection.js';
import { infoOf } from './server-facts.js';

/** Refuses a Redis whose `maxmemory-policy` evicts keys. A server that hides its settings is trusted. */
export class EvictionCheck {
  /** As of the last look. */
  isSafe = false;
  fault: StreamBusError | undefined;

  constructor(private readonly redis: Connection) {}

  /** Fails with `INVALID_CONFIG`. */
  async assertSafe(): Promise<void> {
    if (!this.isSafe) await this.look();
    if (this.fault) throw this.fault;
  }

  async look(): Promise<void> {
    const outcomes = await this.redis.useUnguarded((client) =>
      Promise.allSettled(primariesOf(client).map((node) => infoOf(node, 'memory'))),
    );
    // A node that is away is no reason to refuse the others.
    const policies = outcomes.map((outcome) => outcome.status === 'fulfilled' && outcome.value.maxmemory_policy);
    const policy = policies.find((one) => one && one !== 'noeviction');
    this.fault = policy ? evictionError(policy) : undefined;
    this.isSafe = !this.fault;
  }
}

function evictionError(policy: string): StreamBusError {
  const risk = policy.startsWith('volatile')
    ? 'the records that keep a resent publish from being stored twice'
    : 'whole topics, ledgers and projections';
  return configError(
    'unsupported-server',
    `With maxmemory-policy ${policy}, a full Redis drops ${risk}. Set maxmemory-policy to noeviction, and keep caches on another server.`,
  );
}
