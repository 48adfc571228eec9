import { fieldsToRecord } from '../../core/events/entry.js';
import type { JobRecord } from '../../core/projecting/jobs/job.js';
import type { LeaseCandidate, Beat, Lease, Leases, LeaseRequest, WriterReport } from '../../core/projecting/ports.js';
import type { Connection } from '../connection/connection.js';
import type { ProjectionKeys } from './keys.js';

type BeatReply =
  ['outside', now: number, report: string | null] | ['taken' | 'kept', now: number, jobs: string[], cancels: string[]];

export class RedisLeases implements Leases {
  constructor(
    private readonly redis: Connection,
    private readonly keys: ProjectionKeys,
  ) {}

  async beat(request: LeaseRequest, candidate: LeaseCandidate, report?: WriterReport): Promise<Beat> {
    const { lease, writer, version, leaseMs } = candidate;
    const reply = await this.redis.script<BeatReply>(
      'projecting/beat',
      [this.keys.leases, this.keys.openJobs, this.keys.cancels],
      [request, lease, writer, version, leaseMs, report ? JSON.stringify(report) : ''],
    );
    if (reply[0] === 'outside')
      return { outcome: reply[0], now: reply[1], stall: (JSON.parse(reply[2] ?? '{}') as WriterReport).stall };
    const [outcome, now, jobs, cancels] = reply;
    return { outcome, now, cancels, jobs: jobs.map((json) => JSON.parse(json) as JobRecord) };
  }

  async read(): Promise<{ now: number; leases: Lease[]; seenAt: Map<number, number> }> {
    const [now, flat] = await this.redis.script<[number, string[]]>('projecting/read-leases', [this.keys.leases]);
    const fields = fieldsToRecord(flat);
    const named = (kind: string) =>
      Object.keys(fields).flatMap((field) => (field.startsWith(kind) ? [field.slice(kind.length)] : []));
    const leases = [...new Set([...named('lease '), ...named('report ')])].toSorted().map((name): Lease => {
      const [writer, expiry] = fields[`lease ${name}`]?.split(' ') ?? [];
      const report = JSON.parse(fields[`report ${name}`] ?? '{}') as WriterReport;
      return { name, version: Number.parseInt(name), writer: Number(expiry) > now ? writer : undefined, report };
    });
    return {
      now,
      leases: leases.toSorted((a, b) => Number(!a.writer) - Number(!b.writer) || b.version - a.version),
      seenAt: new Map(named('seen ').map((version) => [Number(version), Number(fields[`seen ${version}`])])),
    };
  }

  async markSeenIfUnknown(version: number, now: number): Promise<void> {
    await this.redis.call('HSETNX', this.keys.leases, `seen ${version}`, now);
  }

  async forget(lease: string): Promise<void> {
    await this.redis.call('HDEL', this.keys.leases, `lease ${lease}`, `report ${lease}`, `seen ${lease}`);
  }
}
