import { randomUUID } from 'node:crypto';
import type { ArchiveAccess } from '../../core/archiving/archive-access.js';
import type { Contents, StoredBuild } from '../../core/catalog/contents.js';
import type { TypeShape } from '../../core/catalog/type-shape.js';
import { redisTime } from '../connection/time.js';
import { registryKey } from '../namespace/keys.js';
import type { RedisEnv } from '../redis-env.js';

/** The names of the catalog's fields. Their parts contain no spaces. */
export const field = {
  build: (service: string, digest: string) => `build ${service} ${digest}`,
  published: (service: string, { topic, type }: Pick<TypeShape, 'topic' | 'type'>) =>
    `publishes ${service} ${topic} ${type}`,
  owner: (record: string) => `owner ${record}`,
  retired: (service: string) => `retired ${service}`,
  process: (service: string, digest: string, process: string) => `${service} ${digest} ${process}`,
};

export interface Change {
  /** With '' for a field that must be missing. */
  expected?: Record<string, string>;
  set?: Record<string, string>;
  remove?: string[];
  /** A process's field, and how long it counts as running from now. */
  process?: string;
  leaseMs?: number;
  /** Fields of processes. */
  gone?: string[];
}

export interface ReadContents extends Contents {
  /** A random ID that changes whenever Redis has lost the catalog. */
  epoch: string | undefined;
  /** The fields of the processes that have stopped. */
  stopped: { service: string; field: string }[];
}

/** The catalog of a namespace. Redis has it, and the archive a copy that the pods keep. */
export class CatalogStore {
  private readonly keys: [catalog: string, present: string];

  constructor(private readonly env: RedisEnv & { archive: ArchiveAccess }) {
    const prefix = `${env.namespace}:{${registryKey(env.namespace)}}`;
    this.keys = [`${prefix}:catalog`, `${prefix}:present`];
  }

  async read(): Promise<ReadContents> {
    const { redis } = this.env;
    const [fields, present, now] = await Promise.all([this.hash(0), this.hash(1), redisTime(redis)]);
    const contents: ReadContents = {
      epoch: fields.epoch,
      builds: [],
      published: [],
      owners: new Map(),
      retired: new Set(),
      seenAt: new Map(),
      stopped: [],
    };
    for (const [name, value] of Object.entries(fields)) {
      const [kind, service = '', digest = ''] = name.split(' ');
      if (kind === 'build')
        contents.builds.push({ ...(JSON.parse(value) as StoredBuild), service, digest, processes: [] });
      else if (kind === 'publishes') contents.published.push({ service, shape: JSON.parse(value) as TypeShape });
      else if (kind === 'owner') contents.owners.set(service, value);
      else if (kind === 'retired') contents.retired.add(service);
    }
    contents.builds.sort((a, b) => b.at - a.at);
    for (const [name, endsAt] of Object.entries(present)) {
      const [service = '', digest, process = ''] = name.split(' ');
      contents.seenAt.set(service, Math.max(contents.seenAt.get(service) ?? 0, Math.min(Number(endsAt), now)));
      if (Number(endsAt) <= now) contents.stopped.push({ service, field: name });
      else
        contents.builds.find((build) => build.service === service && build.digest === digest)?.processes.push(process);
    }
    return contents;
  }

  async ownerOf(record: string): Promise<string | undefined> {
    return (await this.env.redis.call<string | null>('HGET', this.keys[0], field.owner(record))) ?? undefined;
  }

  /** Returns `<epoch> <revision>`, which differs after each change or loss. Undefined if `expected` did not match. */
  async change(change: Change & { above?: number }): Promise<string | undefined> {
    const request = JSON.stringify({ ...change, epoch: randomUUID() });
    const reply = await this.env.redis.script<string>('catalog/change', this.keys, [request]);
    return reply === 'changed' ? undefined : reply;
  }

  /** Copies the catalog to the archive. If Redis has lost some of it, first restores it from the archive. */
  async align(): Promise<void> {
    const { archive } = this.env;
    for (;;) {
      const before = await archive.ask(({ records }) => records.get('store', 'catalog'));
      const [saved, fields] = [
        before === undefined ? undefined : (JSON.parse(before) as Record<string, string>),
        await this.hash(0),
      ];
      const lead = Number(fields.revision ?? 0) - Number(saved?.revision ?? 0);
      if (saved && (saved.epoch !== fields.epoch || lead < 0)) {
        const { revision, ...set } = saved;
        await this.change({ expected: { revision: fields.revision ?? '' }, set, above: Number(revision) });
      } else if (lead === 0) return;
      else if (
        await archive.ask(({ records }) => records.swap('store', 'catalog', before, { json: JSON.stringify(fields) }))
      )
        return;
    }
  }

  private hash(place: 0 | 1): Promise<Record<string, string>> {
    return this.env.redis.use((client) => client.hgetall(this.keys[place]));
  }
}
