import { nextPage } from '../../core/archiving/archived-log.js';
import type { Moment, MomentReader } from '../../core/event-store/ports.js';
import { type KeyPage, type KeyPageOptions, type KeyPagesQuery, type Log, queryOfKey } from '../../core/log/log.js';
import { timeOfId } from '../../core/log/stream-id.js';
import { readCommandRecord } from '../../core/publishing/command.js';
import { partitionsError } from '../../core/publishing/refusal.js';
import { waitsForArchive } from '../../core/topic.js';
import { redisTime } from '../connection/time.js';
import { readKeyPages } from '../log/key-pages.js';
import type { Stream } from '../namespace/keys.js';
import type { ArchiveEnv } from './archive-env.js';
import type { StreamSync } from './stream-sync.js';

type Found = { pages: KeyPage[]; record: string | undefined };

/**
 * The histories that commands and sagas decide from. With `archive: true` they are read from the archive alone, since
 * Redis cannot tell whether it has lost recent events.
 */
export class Histories implements MomentReader {
  constructor(
    private readonly env: ArchiveEnv,
    private readonly log: Log,
    private readonly sync: StreamSync,
  ) {}

  async keyPage(topic: string, key: string, options: KeyPageOptions = {}): Promise<KeyPage> {
    const stream = await this.env.topics.streamOfKey(topic, key);
    if (!waitsForArchive(stream.topic)) {
      const page = await this.log.keyPage(topic, key, options);
      if (page.archive !== 'decides') return page;
    }
    return (await this.fromArchive(stream, queryOfKey(key, options))).pages[0]!;
  }

  async moment(topic: string, query: KeyPagesQuery): Promise<Moment> {
    const { topics, redis } = this.env;
    const stream = await topics.streamOfKey(topic, query.keys[0]!.key);
    const refusal = partitionsError(stream.topic, query.keys);
    if (refusal) throw refusal;
    const { pages, record } = (await this.fromRedis(stream, query)) ?? (await this.fromArchive(stream, query));
    const isLive = record !== undefined && timeOfId(record) + stream.topic.dedupMs > (await redisTime(redis));
    return { pages, command: isLive ? readCommandRecord(record) : undefined };
  }

  /**
   * An aggregate's topic is never archived in the background, so one that Redis says is archived is being taken over by
   * the archive, and must be read there.
   */
  private async fromRedis(stream: Stream, query: KeyPagesQuery): Promise<Found | undefined> {
    if (waitsForArchive(stream.topic)) return undefined;
    const found = await readKeyPages(this.env.redis, stream, query);
    return found.isArchived && !stream.topic.archive ? undefined : found;
  }

  private async fromArchive(stream: Stream, query: KeyPagesQuery): Promise<Found> {
    const { env, sync } = this;
    for (;;) {
      const known = sync.reached(stream);
      const found = known === undefined ? [] : await env.archive.ask((store) => store.keyPages(stream, query));
      if (found[0]?.reached !== undefined && found[0].reached >= known!) {
        const pages = found.map(({ version, entries, foreign, trimmed, unindexed }) => {
          const next = nextPage(entries, version, query.order);
          return { partition: stream.partition, version, entries, next, foreign, trimmed, unindexed, removed: 0 };
        });
        return { pages, record: found[0].record };
      }
      await sync.align(stream);
    }
  }
}
