import { randomUUID } from 'node:crypto';
import { quote, StreamBusError } from '../../core/errors.js';
import {
  bySubmission,
  cancelled,
  endedBy,
  isOpen,
  type JobRecord,
  type JobRequest,
} from '../../core/projecting/jobs/job.js';
import type { Jobs } from '../../core/projecting/ports.js';
import type { Connection } from '../connection/connection.js';
import { redisTime } from '../connection/time.js';
import type { ProjectionKeys } from './keys.js';

export class RedisJobs implements Jobs {
  constructor(
    private readonly redis: Connection,
    private readonly keys: ProjectionKeys,
    private readonly projection: string,
  ) {}

  async submit(lease: string, request: JobRequest): Promise<JobRecord> {
    // The fraction keeps jobs of one millisecond in order.
    const submittedAt = await redisTime(this.redis);
    const progress = { read: 0, applied: 0, skipped: 0, total: 0 };
    const job: JobRecord = { id: randomUUID(), lease, request, state: 'queued', submittedAt, progress };
    await this.redis.call('HSET', this.keys.openJobs, job.id, JSON.stringify(job));
    return job;
  }

  async find(id: string): Promise<JobRecord> {
    const { redis } = this;
    const json =
      (await redis.call<string | null>('HGET', this.keys.openJobs, id)) ??
      (await redis.call<string | null>('HGET', this.keys.endedJobs, id));
    if (json) return JSON.parse(json) as JobRecord;
    throw new StreamBusError(
      'NOT_FOUND',
      `Projection "${this.projection}" has no job ${quote(id)} among its open or recently ended jobs.`,
    );
  }

  async open(): Promise<JobRecord[]> {
    return parseJobs(await this.redis.call<string[]>('HVALS', this.keys.openJobs)).sort(bySubmission);
  }

  /** Newest first. */
  async ended(count: number): Promise<JobRecord[]> {
    const ids = await this.redis.call<string[]>('LRANGE', this.keys.history, 0, count === Infinity ? -1 : count - 1);
    return ids.length === 0 ? [] : parseJobs(await this.redis.call<string[]>('HMGET', this.keys.endedJobs, ...ids));
  }

  update(job: JobRecord, writer: string): Promise<boolean> {
    return this.write(job, writer, '');
  }

  withdraw(job: JobRecord, error: StreamBusError): Promise<boolean> {
    return this.write(endedBy(job, error, Date.now()), '', JSON.stringify(job));
  }

  async cancel(id: string): Promise<boolean> {
    const { openJobs, cancels } = this.keys;
    const json = await this.redis.script<string | null>('projecting/cancel-job', [openJobs, cancels], [id]);
    const [job] = parseJobs([json]);
    if (job?.state === 'queued') await this.withdraw(job, cancelled(job.request));
    return job !== undefined;
  }

  async forget(id: string): Promise<void> {
    await this.redis.call('HDEL', this.keys.endedJobs, id);
    await this.redis.call('LREM', this.keys.history, 1, id);
  }

  private async write(job: JobRecord, writer: string, expected: string): Promise<boolean> {
    const { leases, openJobs, cancels, endedJobs, history } = this.keys;
    const args = [job.id, JSON.stringify(job), isOpen(job) ? 'open' : 'ended', job.lease, writer, expected];
    const keys = [leases, openJobs, cancels, endedJobs, history];
    return (await this.redis.script('projecting/update-job', keys, args)) === 'updated';
  }
}

function parseJobs(texts: (string | null)[]): JobRecord[] {
  return texts.flatMap((json) => (json ? [JSON.parse(json) as JobRecord] : []));
}
