import { AUDIT_TOPIC, type AuditRecord } from '../../core/reporting/audit.js';
import { finishesWithin } from '../../core/time/clock.js';
import { topicFrom, type TopicRecord } from '../../core/topic.js';
import type { BusEnv } from '../bus-env.js';

const COPY_PATIENCE_MS = 1_000;

/** Appends an audit record. This works without Postgres and on a full Redis, which is when operators must act. */
export async function appendAudit(env: BusEnv, type: string, record: AuditRecord): Promise<void> {
  const { registry, topics, redis, archive, streamSync, clock } = env;
  const stored = await registry.update<TopicRecord>('topic', AUDIT_TOPIC, (known) => known ?? { partitions: 1 });
  const [stream] = topics.streams(topicFrom(AUDIT_TOPIC, stored));
  await redis.script('control/audit', [stream!.key], [type, JSON.stringify(record)]);
  // Copy the record to the archive now if possible. Otherwise a pod copies it later.
  if (stored.archive && archive.given)
    await finishesWithin(clock, COPY_PATIENCE_MS, streamSync.align(stream!)).catch(() => {});
}

/** Marks the audit topic as archived. Only pods do this, since a tool may have been given the wrong database. */
export async function archiveAudit({ topics }: BusEnv): Promise<void> {
  await topics.update(AUDIT_TOPIC, (record) => ({
    partitions: 1,
    ...record,
    archive: record?.archive || 'background',
  }));
}
