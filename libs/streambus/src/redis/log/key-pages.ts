import DataLoader from 'dataloader';
import type { KeyPage, KeyPagesQuery } from '../../core/log/log.js';
import { commandField } from '../../core/publishing/command.js';
import type { Connection } from '../connection/connection.js';
import type { Stream } from '../namespace/keys.js';

type Reply = [
  pages: [version: number, next: number, entries: [number, string, string[]?][]][],
  trimmed: 0 | 1,
  unindexed: number,
  removed: number,
  archivedThrough: string | null,
  /** 1 if Redis knows it to be archived, and 2 if the archive decides it. */
  archived: 0 | 1 | 2,
  record: string | null,
];

/** What Redis holds of some keys, and the command's record even if that has expired. */
export async function readKeyPages(
  redis: Connection,
  stream: Stream,
  { keys, order, limit, commandId }: KeyPagesQuery,
): Promise<{ pages: KeyPage[]; record: string | undefined; isArchived: boolean }> {
  const field = commandId === undefined ? '' : commandField(commandId);
  const [pages, trimmed, unindexed, removed, archivedThrough, archived, record] = await redis.script<Reply>(
    'log/key-page',
    [stream.key, stream.index, stream.meta, stream.dedup],
    [order === 'newest-first' ? -1 : 1, limit, field, ...keys.flatMap(({ key, from }) => [key, from])],
  );
  return {
    pages: pages.map(([version, next, entries]) => ({
      partition: stream.partition,
      version,
      entries: entries.map((entry) => ({ version: entry[0], id: entry[1], fields: entry[2] })),
      next: next || undefined,
      trimmed: trimmed === 1,
      unindexed,
      removed,
      archivedThrough: archivedThrough ?? undefined,
      archive: archived === 2 ? 'decides' : !archived && stream.topic.archive ? 'lost' : undefined,
    })),
    record: record ?? undefined,
    isArchived: archived > 0,
  };
}

/** Pages of up to this many entries, such as the first read of a saga's step, are batched into one script. */
const SHORT_PAGE = 4;
const SHARING = 64;

/** Reads pages of single keys. Short ones of one stream that are asked for together share a script. */
export class KeyPageReader {
  private readonly sharers = new Map<string, DataLoader<KeyPagesQuery['keys'][number], KeyPage>>();

  constructor(private readonly redis: Connection) {}

  async read(stream: Stream, query: KeyPagesQuery): Promise<KeyPage> {
    const { keys, order, limit } = query;
    if (limit > SHORT_PAGE) return (await readKeyPages(this.redis, stream, query)).pages[0]!;
    const name = `${stream.key} ${order} ${limit}`;
    let sharer = this.sharers.get(name);
    if (!sharer) {
      const readAll = async (all: KeyPagesQuery['keys']) => {
        // Later reads need a new loader, since the topic's options may have changed by then.
        this.sharers.delete(name);
        return (await readKeyPages(this.redis, stream, { keys: all, order, limit })).pages;
      };
      this.sharers.set(name, (sharer = new DataLoader(readAll, { cache: false, maxBatchSize: SHARING })));
    }
    return sharer.load(keys[0]!);
  }
}
