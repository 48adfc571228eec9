import type { BusEnv } from '../redis/bus-env.js';
import { type GroupStatus, listGroupStatus } from './groups/group-status.js';
import { listProjectionStatus, type ProjectionStatus } from './projections/projection-status.js';
import { type SagaStatus, sagaStatus } from './sagas/saga-admin.js';
import { listRecurring, type RecurringEvent } from './scheduling/recurring.js';
import { ScheduleAdmin, type ScheduleCount } from './scheduling/schedule-admin.js';
import { TopicAdmin } from './topics/topic-admin.js';
import type { TopicStatus } from './topics/topic-status.js';

/** A namespace at one moment. */
export interface BusStatus {
  namespace: string;
  /** In alphabetical order, each with its count of schedules. */
  topics: (TopicStatus & Omit<ScheduleCount, 'topic'>)[];
  /** One row for each group and topic. */
  groups: GroupStatus[];
  /** In alphabetical order. */
  projections: ProjectionStatus[];
  /** In alphabetical order. `sagas` and `recurring` are absent when empty. */
  sagas?: SagaStatus[];
  recurring?: RecurringEvent[];
}

type StatusPart = 'history' | 'schedules' | 'consumers' | 'projections' | 'sagas';

/** `guard` may give an empty list for a part that cannot be read. */
export async function readBusStatus(
  env: BusEnv,
  guard: <Row>(part: StatusPart, rows: Promise<Row[]>) => Promise<Row[]> = (_, rows) => rows,
): Promise<BusStatus> {
  const [topics, schedules, groups, projections, sagas, recurring] = await Promise.all([
    guard('history', new TopicAdmin(env).status()),
    guard('schedules', new ScheduleAdmin(env).counts()),
    guard('consumers', listGroupStatus(env)),
    guard('projections', listProjectionStatus(env)),
    guard('sagas', sagaStatus(env)),
    guard('schedules', listRecurring(env, { all: false })),
  ]);
  const withSchedules = topics.map((topic) => {
    const { scheduled = 0, refused = 0 } = schedules.find((count) => count.topic === topic.name) ?? {};
    return { ...topic, scheduled, refused };
  });
  return {
    namespace: env.namespace,
    topics: withSchedules,
    groups,
    projections,
    ...(sagas.length > 0 && { sagas }),
    ...(recurring.length > 0 && { recurring }),
  };
}
