import { randomUUID } from 'node:crypto';
import { readCatalog } from '../../core/projecting/catalog.js';
import type { ProjectionRecord, ProjectionRecords } from '../../core/projecting/ports.js';
import type { StoreKind } from '../../core/projecting/store.js';
import type { BusEnv } from '../bus-env.js';
import { RedisJobs } from './jobs.js';
import { type ProjectionKeys, projectionKeys } from './keys.js';
import { RedisLeases } from './leases.js';
import { RedisNeeds } from './needs.js';
import { ArchivedOutlines } from './outlines.js';
import { RedisProjectionStore } from './redis-store.js';

/** All that Redis keeps of one projection. */
export class RedisProjectionRecords implements ProjectionRecords {
  readonly leases: RedisLeases;
  readonly jobs: RedisJobs;
  readonly needs: RedisNeeds;
  readonly outlines: ArchivedOutlines | undefined;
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
    this.outlines = env.archive.given ? new ArchivedOutlines(env, name) : undefined;
    this.store = new RedisProjectionStore(env.redis, this.keys);
  }

  recorded(): Promise<ProjectionRecord | undefined> {
    return this.env.registry.read('projection', this.name);
  }

  async register(record: ProjectionRecord, onlyIfLost = false): Promise<void> {
    await this.env.registry.update<ProjectionRecord>('projection', this.name, (earlier) =>
      earlier && onlyIfLost
        ? earlier
        : {
            ...record,
            starts: earlier?.starts ?? record.starts,
            topics: [...new Set([...(earlier?.topics ?? []), ...record.topics])].toSorted(),
          },
    );
  }

  async removal(): Promise<string | undefined> {
    return (await this.env.redis.call<string | null>('GET', this.keys.removed)) ?? undefined;
  }

  async endRemoval(): Promise<void> {
    await this.env.redis.call('DEL', this.keys.removed);
  }

  /**
   * Removes the projection. A Postgres store cannot be reached from here, so a mark tells a later process to empty it.
   */
  async remove(store: StoreKind): Promise<void> {
    const { env, keys, needs } = this;
    if (store === 'postgres') await env.redis.call('SET', keys.removed, randomUUID());
    const stored = (await readCatalog(this.store)).generations.flatMap(({ number }) => keys.generation(number));
    const { catalog, leases, openJobs, endedJobs, history, cancels } = keys;
    await env.redis.call('UNLINK', catalog, leases, openJobs, endedJobs, history, cancels, ...stored);
    await needs.release(await needs.readers());
    await this.outlines?.remove();
    // Last, so that a removal that was cut short can be run again.
    await env.registry.update<ProjectionRecord, undefined>('projection', this.name, () => undefined);
  }
}
