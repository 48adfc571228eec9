import type { Condition } from '../core/background/activity.js';
import type { Supervisor } from '../core/background/supervisor.js';
import type { Connection } from '../redis/connection/connection.js';

/** The answer to one health check. */
export interface HealthReport {
  /** `'down'` if there is any problem. */
  status: 'up' | 'down';
  /** Why it is down, by the part at fault, such as `redis` or `group billing`. Empty when it is up. */
  problems: Record<string, string>;
}

/** The health of this process's bus. Inject it anywhere. Checks answer from memory: they never wait, and never throw. */
export class BusHealth {
  /** @internal */
  constructor(
    private readonly supervisor: Supervisor,
    private readonly redis: Connection,
  ) {}

  /** Down while the bus starts, while Redis is out of reach, until projections have caught up, and from the shutdown on. */
  readiness(): HealthReport {
    const problems = this.problems('notReady');
    if (!this.redis.connected) problems.redis ??= 'not connected';
    return reportOf(problems);
  }

  /**
   * Down when only a restart will help, as when a read loop has been silent for a minute. A Redis outage does not make
   * it down.
   */
  liveness(): HealthReport {
    return reportOf(this.problems('notLive'));
  }

  /** `readiness` as an indicator for Terminus's `HealthCheckService.check`, under `key` (default `'streambus'`). */
  readinessIndicator(key = 'streambus'): () => Record<string, HealthReport> {
    return () => ({ [key]: this.readiness() });
  }

  /** `liveness` as an indicator for Terminus's `HealthCheckService.check`, under `key` (default `'streambus'`). */
  livenessIndicator(key = 'streambus'): () => Record<string, HealthReport> {
    return () => ({ [key]: this.liveness() });
  }

  private problems(kind: keyof Condition): Record<string, string> {
    const problems: Record<string, string> = {};
    for (const { name, [kind]: reason } of this.supervisor.conditions()) if (reason) problems[name] ??= reason;
    return problems;
  }
}

function reportOf(problems: Record<string, string>): HealthReport {
  return { status: Object.keys(problems).length === 0 ? 'up' : 'down', problems };
}
