import { hash } from 'node:crypto';
import { digestOf } from '../../core/events/encode.js';
import { dedupField } from '../../core/events/entry.js';
import { readEnvelope } from '../../core/events/envelope.js';
import type { ArchiveExtent } from '../../core/log/extent.js';
import type { LogEntry } from '../../core/log/log.js';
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

  /** The archive's last ID, if the last comparison found that Redis lacks it. */
  async behind(): Promise<string | undefined> {
    return (await this.redis.call<string | null>('HGET', this.stream.meta, 'behind')) ?? undefined;
  }

  /** Records the business IDs of entries as their publishes did, and gives how many there were. */
  async recordPublished(entries: readonly LogEntry[]): Promise<number> {
    const records = entries.flatMap(({ id, fields }) => {
      const { type, key, version, meta, data } = readEnvelope(fields, {});
      if (type === undefined || data === undefined || typeof meta.businessId !== 'string' || (key && !version))
        return [];
      const mark = key === undefined ? '' : ` #${hash('sha1', key).slice(0, 8)}`;
      const digest = digestOf(data);
      return digest === undefined ? [] : [dedupField(type, meta.businessId), `${id} ${version ?? 0}${mark} ${digest}`];
    });
    if (records.length > 0) await this.redis.call('HSET', this.stream.dedup, ...records);
    return records.length / 2;
  }

  /** Drops the stream's entries, and has it go on from the archive's end. */
  async restore(archive: ArchiveExtent): Promise<void> {
    const { key, index, meta } = this.stream;
    await this.redis.script('archiving/restore', [key, index, meta], [JSON.stringify(archive)]);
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
