import { within } from '../core/time/clock.js';
import { FailureLog } from '../core/background/failure-log.js';
import type { BusStatus } from '../ops/bus-admin.js';
import { listGroupStatus } from '../ops/groups/group-status.js';
import { ProjectionAdmin } from '../ops/projections/projection-admin.js';
import { listRecurring } from '../ops/scheduling/recurring.js';
import { SagaAdmin } from '../ops/sagas/saga-admin.js';
import { TopicAdmin } from '../ops/topics/topic-admin.js';
import type { TopicStatus } from '../ops/topics/topic-status.js';
import type { BusEnv } from '../redis/bus-env.js';

export type Status = Required<Pick<BusStatus, 'groups' | 'projections' | 'sagas' | 'recurring'>> & {
  archived: TopicStatus[];
};

/** Well under Prometheus's scrape timeout: a silent Redis must not cost the application its other metrics. */
const PATIENCE_MS = 2_000;

/** Reads the status once for all the gauges of a scrape. */
export class StatusReader {
  private readonly failureLog: FailureLog;
  private reading: Promise<Status | undefined> | undefined;

  constructor(private readonly env: BusEnv) {
    this.failureLog = new FailureLog('Reading the gauges', env.logger, env.clock);
  }

  /** Undefined if Redis fails or is slow. Never rejects. */
  read(): Promise<Status | undefined> {
    return (this.reading ??= this.readInTime().finally(() => (this.reading = undefined)));
  }

  private async readInTime(): Promise<Status | undefined> {
    const { env, failureLog } = this;
    const late = () => new Error(`Redis did not answer in ${PATIENCE_MS} ms.`);
    try {
      const all = Promise.all([
        listGroupStatus(env),
        new ProjectionAdmin(env).status(),
        new TopicAdmin(env).status(({ archive }) => archive === true),
        new SagaAdmin(env).status(),
        listRecurring(env),
      ]);
      const [groups, projections, archived, sagas, recurring] = await within(env.clock, PATIENCE_MS, all, late);
      failureLog.succeeded();
      return { groups, projections, archived, sagas, recurring };
    } catch (error) {
      failureLog.failed(error);
      return undefined;
    }
  }
}
