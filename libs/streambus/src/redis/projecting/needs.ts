import type { StreamRef } from '../../core/log/log.js';
import type { Needs, ProjectionRecord } from '../../core/projecting/ports.js';
import { firstAfter } from '../../core/log/stream-id.js';
import { Stream } from '../namespace/keys.js';
import type { RedisEnv } from '../redis-env.js';

export class RedisNeeds implements Needs {
  private readonly prefix: string;

  /** `topics` stand in while the registry has no record of the projection. */
  constructor(
    private readonly env: RedisEnv,
    private readonly projection: string,
    private readonly topics: readonly string[],
  ) {
    this.prefix = `projection ${projection} `;
  }

  async record(stream: StreamRef, reader: string, position: string): Promise<void> {
    const { redis, namespace } = this.env;
    await redis.script(
      'projecting/record-need',
      [Stream.of(namespace, stream).needs],
      [this.prefix + reader, firstAfter(position)],
    );
  }

  async readers(): Promise<string[]> {
    const fields = await Promise.all((await this.keys()).map((key) => this.env.redis.call<string[]>('HKEYS', key)));
    const own = fields.flat().filter((field) => field.startsWith(this.prefix));
    return [...new Set(own)].map((field) => field.slice(this.prefix.length));
  }

  async release(readers: readonly string[]): Promise<void> {
    if (readers.length === 0) return;
    const fields = readers.map((reader) => this.prefix + reader);
    await Promise.all((await this.keys()).map((key) => this.env.redis.call('HDEL', key, ...fields)));
  }

  private async keys(): Promise<string[]> {
    const { registry, topics } = this.env;
    const record = await registry.read<ProjectionRecord>('projection', this.projection);
    return (await topics.recordedStreams(record?.topics ?? this.topics)).map(({ needs }) => needs);
  }
}
