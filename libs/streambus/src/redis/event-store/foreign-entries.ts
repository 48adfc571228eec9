import { hash } from 'node:crypto';
import type { ForeignEntries } from '../../core/event-store/ports.js';
import { EntryDecoder } from '../../core/events/decode.js';
import { dedupField, type StreamEntry } from '../../core/events/entry.js';
import { definitionsOfTopic } from '../../core/events/event-type.js';
import { removedOutside } from '../../core/log/extent.js';
import { later } from '../../core/log/intervals.js';
import { compareIds, ZERO_ID } from '../../core/log/stream-id.js';
import type { BusEnv } from '../bus-env.js';
import type { Stream } from '../namespace/keys.js';
import { readUnindexed } from './unindexed.js';

/**
 * Finds other programs' entries for a key. An entry without a key field must be decoded with its event class, so each
 * part of a stream is searched once, and the results are stored in Redis for all processes.
 */
export class RedisForeignEntries implements ForeignEntries {
  constructor(private readonly env: BusEnv) {}

  async find(topic: string, key: string, types?: Iterable<string>): Promise<string | undefined> {
    const { topics, redis } = this.env;
    const stream = await topics.streamOfKey(topic, key);
    const definitions = definitionsOfTopic(topic);
    // A process that knows other types finds other entries.
    const records = stream.beside('foreign', hash('sha1', [...definitions.keys()].toSorted().join(' ')).slice(0, 8));
    await this.search(stream, records, new EntryDecoder(stream.topic, definitions));
    const fields = Array.from(types ?? definitions.keys(), (type) => `${type} ${key}`);
    return (await redis.call<(string | null)[]>('HMGET', records, ...fields)).find(Boolean) ?? undefined;
  }

  /** The field and ID to record. Empty if no key's history lacks the entry, as for a copy of a published event. */
  private async recordOf({ dedup }: Stream, decoder: EntryDecoder, [id, fields]: StreamEntry): Promise<string[]> {
    const decoded = decoder.decode(fields);
    const { kind, key } = decoded;
    const type = decoder.definitionOf(decoded.type)?.type ?? decoded.type;
    if (kind === 'unknown-type' || type === undefined || key === undefined) return [];
    const businessId = decoded.kind === 'event' ? decoded.businessId : undefined;
    if (businessId !== undefined && (await this.env.redis.call('HEXISTS', dedup, dedupField(type, businessId))))
      return [];
    return [`${type} ${key}`.toWellFormed(), id];
  }

  private async search(stream: Stream, records: string, decoder: EntryDecoder): Promise<void> {
    const { redis, log } = this.env;
    const extent = await log.extent(stream);
    const removed = String(removedOutside(extent));
    for (;;) {
      const place = (await redis.call<string | null>('HGET', records, 'place')) ?? '';
      const [removedThen, position] = place.split(' ');
      // After a deletion, what was found may be gone.
      const resumes = removedThen === removed && compareIds(position!, (await log.extent(stream)).last) <= 0;
      if (resumes && compareIds(position!, extent.last) >= 0) return;
      const { through, more, entries } = await readUnindexed(redis, stream, resumes ? position! : ZERO_ID);
      const found = (await Promise.all(entries.map((entry) => this.recordOf(stream, decoder, entry)))).flat();
      const next = `${removed} ${more ? through : later(through, extent.last)}`;
      const outcome = await redis.script(
        'event-store/note-foreign',
        [records],
        [resumes ? place : '', next, JSON.stringify(found)],
      );
      if (outcome === 'noted' && !more) return;
    }
  }
}
