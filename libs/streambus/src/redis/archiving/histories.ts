import { nextPage } from '../../core/archiving/archived-log.js';
import type { KeyReader } from '../../core/event-store/ports.js';
import { KEY_PAGE_ENTRIES, type KeyPage, type KeyPageOptions, type Log } from '../../core/log/log.js';
import { waitsForArchive } from '../../core/topic.js';
import type { ArchiveEnv } from './archive-env.js';
import type { StreamSync } from './stream-sync.js';

/**
 * The histories that commands and sagas decide from. Where the archive decides a stream they come from there alone: nothing
 * in Redis can tell that Redis has not gone back.
 */
export class Histories implements KeyReader {
  constructor(
    private readonly env: ArchiveEnv,
    private readonly log: Log,
    private readonly sync: StreamSync,
  ) {}

  async keyPage(topic: string, key: string, options: KeyPageOptions = {}): Promise<KeyPage> {
    const { env, sync } = this;
    const stream = await env.topics.streamOfKey(topic, key);
    if (!waitsForArchive(stream.topic)) {
      const page = await this.log.keyPage(topic, key, options);
      if (page.archive !== 'decides') return page;
    }
    const { from = 0, order = 'oldest-first', limit = KEY_PAGE_ENTRIES } = options;
    const query = { from, order, limit: Math.min(Math.max(limit, 1), KEY_PAGE_ENTRIES) };
    for (;;) {
      const known = sync.reached(stream);
      const page =
        known === undefined ? undefined : await env.archive.ask((store) => store.keyPage(stream, key, query));
      if (page?.reached !== undefined && page.reached >= known!) {
        const { version, entries, foreign, trimmed, unindexed } = page;
        const next = nextPage(entries, version, order);
        return { partition: stream.partition, version, entries, next, foreign, trimmed, unindexed, removed: 0 };
      }
      await sync.align(stream);
    }
  }
}
