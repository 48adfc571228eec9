import { randomUUID } from 'node:crypto';
import { readCatalog } from '../../core/projecting/catalog.js';
import type { ProjectionRecord, ProjectionRecords } from '../../core/projecting/ports.js';
import type { StoreKind } from '../../core/projecting/store.js';
import type { BusEnv } from '../bus-env.js';
import { RedisJobs } from './jobs.js';
import { type ProjectionKeys, projectionKeys } from './keys.js';
import { RedisLeases } from './leases.js';
import { RedisNeeds } from './needs.js';
import { RedisProjectionStore } from './redis-store.js';
import type { StreamRef } from '../../core/log/log.js';

/** All that Redis keeps of one projection. */
export class RedisProjectionRecords implements ProjectionRecords {
  readonly leases: RedisLeases;
  readonly jobs: RedisJobs;
  readonly needs: RedisNeeds;
  /** Empty unless the projection is stored in Redis. */
  readonly store: RedisProjectionStore;
  private readonly keys: ProjectionKeys;

  constructor(
    private readonly env: BusEnv,
    private readonly name: string,
    topics: readonly string[] = [],
  ) {
    this.keys = projectionKeys(env.namespace, name);
    this.leases = new RedisLeases(env.redis, this.keys);
    this.jobs = new RedisJobs(env.redis, this.keys, name);
    this.needs = new RedisNeeds(env, name, topics);
    this.store = new RedisProjectionStore(env.redis, this.keys);
  }

  async register(record: ProjectionRecord): Promise<void> {
    await this.env.registry.update<ProjectionRecord>('projection', this.name, (earlier) => ({
      ...record,
      topics: [...new Set([...(earlier?.topics ?? []), ...record.topics])].toSorted(),
    }));
  }

  async removal(): Promise<string | undefined> {
    return (await this.env.redis.call<string | null>('GET', this.keys.removed)) ?? undefined;
  }

  async endRemoval(): Promise<void> {
    await this.env.redis.call('DEL', this.keys.removed);
  }

  async noteSkip(version: number, stream: StreamRef, id: string): Promise<void> {
    if (stream.topic.archive) await this.changeSkips((skips) => [...skips, `${version} ${stream.name}/${id}`]);
  }

  async wasSkipped(version: number, stream: StreamRef, id: string): Promise<boolean> {
    const json = stream.topic.archive && (await this.env.archive.ask(({ records }) => records.get('skips', this.name)));
    return !!json && (JSON.parse(json) as string[]).includes(`${version} ${stream.name}/${id}`);
  }

  /** Removes it all. A store in Postgres is out of reach, so it is marked, for the next process that has it. */
  async remove(store: StoreKind): Promise<void> {
    const { env, keys, needs } = this;
    if (store === 'postgres') await env.redis.call('SET', keys.removed, randomUUID());
    const stored = (await readCatalog(this.store)).generations.flatMap(({ number }) => keys.generation(number));
    const { catalog, leases, openJobs, endedJobs, history, cancels } = keys;
    await env.redis.call('UNLINK', catalog, leases, openJobs, endedJobs, history, cancels, ...stored);
    await needs.release(await needs.readers());
    if (env.archive.given) await this.changeSkips(() => []);
    // Last, so that a removal that was cut short can be run again.
    await env.registry.update<ProjectionRecord, undefined>('projection', this.name, () => undefined);
  }

  private changeSkips(change: (skips: string[]) => string[]): Promise<void> {
    return this.env.archive.ask(async ({ records }) => {
      for (;;) {
        const before = await records.get('skips', this.name);
        const skips = change(JSON.parse(before ?? '[]') as string[]);
        const next = skips.length > 0 ? { json: JSON.stringify(skips) } : undefined;
        if (await records.swap('skips', this.name, before, next)) return;
      }
    });
  }
}
