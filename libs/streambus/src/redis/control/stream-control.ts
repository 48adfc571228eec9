import type { Connection } from '../connection/connection.js';
import type { Stream } from '../namespace/keys.js';

/** What operators read and change of one stream, beside its entries. */
export class StreamControl {
  constructor(
    private readonly redis: Connection,
    private readonly stream: Stream,
  ) {}

  /** The reader whose need kept the last trim from reaching the topic's limits, if there was one. */
  async oldestNeed(): Promise<{ reader: string; id: string } | undefined> {
    const [reader, id] = await this.redis.call<(string | null)[]>('HMGET', this.stream.meta, 'neededBy', 'neededId');
    return reader && id ? { reader, id } : undefined;
  }

  /** The first ID that each projection's generation, job and saga still needs, by its name as a reader. */
  async needs(): Promise<[reader: string, id: string][]> {
    return Object.entries(await this.redis.use((client) => client.hgetall(this.stream.needs)));
  }

  /** The ID of the entry that a dedup record names. */
  async firstPublished(field: string): Promise<string | undefined> {
    return (await this.redis.call<string | null>('HGET', this.stream.dedup, field))?.split(' ')[0];
  }

  /** Turns every publisher away. False, with nothing changed, if the stream has ever had an event or has one scheduled. */
  async close(): Promise<boolean> {
    const { key, meta, schedule } = this.stream;
    return (await this.redis.script('topics/close', [key, meta, schedule])) === 'closed';
  }

  /** Admits the publishers that know the topic's number of partitions. */
  async open(): Promise<void> {
    await this.redis.call('HSET', this.stream.meta, 'partitions', this.stream.topic.partitions);
  }
}
