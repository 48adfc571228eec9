import { within } from '../core/clock.js';
import { Trouble } from '../core/trouble.js';
import type { BusStatus } from '../ops/bus-admin.js';
import { GroupAdmin } from '../ops/group-admin.js';
import { ProjectionAdmin } from '../ops/projection-admin.js';
import { listRecurring } from '../ops/recurring.js';
import { SagaAdmin } from '../ops/saga-admin.js';
import { TopicAdmin } from '../ops/topic-admin.js';
import type { TopicStatus } from '../ops/topic-status.js';
import type { BusEnv } from '../redis/bus-env.js';

export type Status = Required<Pick<BusStatus, 'groups' | 'projections' | 'sagas' | 'recurring'>> & {
  archived: TopicStatus[];
};

/** Well under Prometheus's scrape timeout: a silent Redis must not cost the application its other metrics. */
const PATIENCE_MS = 2_000;

/** Reads the status once for all the gauges of a scrape. */
export class StatusReader {
  private readonly trouble: Trouble;
  private reading: Promise<Status | undefined> | undefined;

  constructor(private readonly env: BusEnv) {
    this.trouble = new Trouble('Reading the gauges', env.logger, env.clock);
  }

  /** Undefined if Redis fails or is slow. Never rejects. */
  read(): Promise<Status | undefined> {
    return (this.reading ??= this.readInTime().finally(() => (this.reading = undefined)));
  }

  private async readInTime(): Promise<Status | undefined> {
    const { env, trouble } = this;
    const late = () => new Error(`Redis did not answer in ${PATIENCE_MS} ms.`);
    try {
      const all = Promise.all([
        new GroupAdmin(env).status(),
        new ProjectionAdmin(env).status(),
        new TopicAdmin(env).status(({ archive }) => archive === true),
        new SagaAdmin(env).status(),
        listRecurring(env),
      ]);
      const [groups, projections, archived, sagas, recurring] = await within(env.clock, PATIENCE_MS, all, late);
      trouble.succeeded();
      return { groups, projections, archived, sagas, recurring };
    } catch (error) {
      trouble.failed(error);
      return undefined;
    }
  }
}
