import { newProcessName } from '../../core/background/process-name.js';
import type { StreamBusError } from '../../core/errors.js';
import { finishesWithin } from '../../core/time/clock.js';
import { type CommandGuard, runScript } from '../connection/connection.js';
import { FORMAT, newerFormatError } from '../namespace/format.js';
import { processesKey, registryKey } from '../namespace/keys.js';
import type { RedisEnv } from '../redis-env.js';
import { migrate } from './migrate.js';

/** A later release waits this long for a process that was killed. */
const LEASE_MS = 30_000;
/** The process stops sending this long before its lease ends, to allow for commands in flight. */
const MARGIN_MS = 5_000;
const LEAVE_MS = 250;

/**
 * Keeps processes of different stored formats apart. A process records its format under a lease, and sends commands
 * only while the lease runs. A migration begins only once no process of an older format has a lease.
 */
export class FormatGuard implements CommandGuard {
  /** Set once a later release has migrated the namespace. */
  outdated: StreamBusError | undefined;
  /**
   * Set when Redis does not have the lease that this process last wrote, so it may have lost other records too. Nobody
   * else writes that lease, so no other process can hide a loss by restoring it. Whoever acts on this clears it.
   */
  wasForgotten = false;
  private readonly name = newProcessName();
  private lease: string | undefined;
  private validUntil = -Infinity;
  private renewing: Promise<void> | undefined;

  constructor(private readonly env: RedisEnv) {}

  check(): Promise<void> | undefined {
    return performance.now() < this.validUntil ? undefined : this.renew();
  }

  /** Migrates the namespace first if it is older. Fails with `INVALID_CONFIG` if it is newer, or cannot be migrated yet. */
  renew(): Promise<void> {
    return (this.renewing ??= this.note().finally(() => (this.renewing = undefined)));
  }

  /** Gives up the lease, so that the next release need not wait for it to expire. */
  async leave(): Promise<void> {
    const { redis, clock, namespace } = this.env;
    if (!redis.connected || this.validUntil === -Infinity) return;
    const leaving = redis.useUnguarded((client) => client.hdel(processesKey(namespace), this.name));
    await finishesWithin(clock, LEAVE_MS, leaving).catch(() => {});
  }

  private async note(): Promise<void> {
    const { redis, namespace } = this.env;
    const keys = [registryKey(namespace), processesKey(namespace)];
    for (;;) {
      const sentAt = performance.now();
      const [format, migratingFrom, before, lease] = await redis.useUnguarded((client) =>
        runScript<(string | null)[]>(client, 'namespace/note-process', keys, [this.name, FORMAT, LEASE_MS]),
      );
      if (lease) {
        this.wasForgotten ||= this.lease !== undefined && this.lease !== before;
        this.lease = lease;
      }
      const isOwn = format === String(FORMAT) && migratingFrom === null;
      this.validUntil = isOwn ? sentAt + LEASE_MS - MARGIN_MS : -Infinity;
      this.outdated = newerFormatError(namespace, { format });
      if (this.outdated) throw this.outdated;
      if (isOwn) return;
      await migrate(this.env);
    }
  }
}
