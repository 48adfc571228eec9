import { archivedOnlyThrough, endsBefore, type Extent } from '../log/extent.js';
import { earlier } from '../log/intervals.js';
import {
  type KeyEntry,
  type KeyPage,
  type KeyPageOptions,
  type Log,
  type LogQuery,
  type Page,
  queryOfKey,
  type StreamRef,
  type Watch,
} from '../log/log.js';
import { compareIds, previousId, ZERO_ID } from '../log/stream-id.js';
import { waitsForArchive } from '../topic.js';
import type { ArchiveAccess } from './archive-access.js';

/**
 * A topic's whole history: recent entries from Redis, older ones from the archive. Redis is always asked first, so
 * whatever Redis reports as trimmed is already in the archive when the archive is asked.
 */
export class ArchivedLog implements Log {
  constructor(
    private readonly recent: Log,
    private readonly archive: ArchiveAccess,
    /** Restores an archived stream that Redis has lost, so that the stream is never mistaken for empty. */
    private readonly restore: (stream: StreamRef) => Promise<unknown>,
  ) {}

  streams(topic: string): Promise<StreamRef[]> {
    return this.recent.streams(topic);
  }

  async extent(stream: StreamRef): Promise<Extent> {
    const extent = await this.recent.extent(stream);
    return isLost(stream, extent) ? this.restore(stream).then(() => this.extent(stream)) : whole(extent);
  }

  async page(stream: StreamRef, query: LogQuery): Promise<Page> {
    const page = await this.recent.page(stream, query);
    if (isLost(stream, page.extent)) return this.restore(stream).then(() => this.page(stream, query));
    // Only once: with an archive in the background, those entries may be gone for good.
    if (stream.topic.archive && endsBefore(page.extent, query.reaches))
      return this.restore(stream).then(() => this.page(stream, { ...query, reaches: undefined }));
    const boundary = archivedOnlyThrough(page.extent);
    const extent = whole(page.extent);
    if (boundary === undefined || compareIds(query.after, boundary) >= 0) return { ...page, extent };
    const to = earlier(query.to, boundary);
    const { entries, ended } = await this.archive.read(stream, boundary, (store) =>
      store.page(stream, { ...query, to }),
    );
    const goesOn = to !== query.to && compareIds(boundary, extent.last) < 0;
    if (entries.length === 0 && goesOn) return this.page(stream, { ...query, after: boundary });
    return { entries, ended: ended && !goesOn, extent };
  }

  async entry(stream: StreamRef, id: string): Promise<string[] | undefined> {
    const fields = await this.recent.entry(stream, id);
    if (fields) return fields;
    const extent = await this.recent.extent(stream);
    if (isLost(stream, extent)) return this.restore(stream).then(() => this.entry(stream, id));
    const boundary = archivedOnlyThrough(extent);
    const isTrimmed = boundary !== undefined && compareIds(id, boundary) <= 0;
    // The ID may have come from the archive, while Redis has lost its newest entries, as after a failover.
    if (!isTrimmed && !(waitsForArchive(stream.topic) && this.archive.given)) return undefined;
    const query = { after: previousId(id), to: id, count: 1, bytes: 1 };
    return (await this.archive.read(stream, boundary ?? ZERO_ID, (store) => store.page(stream, query))).entries[0]
      ?.fields;
  }

  async keyPage(topic: string, key: string, options: KeyPageOptions = {}): Promise<KeyPage> {
    const recent = await this.recent.keyPage(topic, key, options);
    const { from = 0, order = 'oldest-first' } = options;
    const lost = recent.archive === 'lost';
    if (!lost && (recent.archivedThrough === undefined || isWhole(recent, from, order))) return recent;
    const stream = (await this.streams(topic))[recent.partition]!;
    if (lost) return this.restore(stream).then(() => this.keyPage(topic, key, options));
    // When reading newest first, the archive continues below the oldest version that Redis returned.
    const oldest = order === 'newest-first' ? recent.entries.at(-1) : undefined;
    const query = queryOfKey(key, { ...options, from: oldest ? oldest.version - 1 : from });
    const old = await this.archive.read(
      stream,
      recent.archivedThrough!,
      async (store) => (await store.keyPages(stream, query))[0]!,
    );
    const version = Math.max(recent.version, old.version);
    const entries = (oldest ? [...recent.entries, ...old.entries] : joined(old.entries, recent.entries)).slice(
      0,
      query.limit,
    );
    return { ...recent, version, entries, foreign: old.foreign, next: nextPage(entries, version, order) };
  }

  async align(streams: readonly StreamRef[]): Promise<void> {
    if (this.archive.given) await Promise.all(streams.filter(({ topic }) => topic.archive).map(this.restore));
  }

  shardOf(stream: StreamRef): Promise<string> {
    return this.recent.shardOf(stream);
  }

  watch(): Watch {
    return this.recent.watch();
  }
}

/** The `from` of the page that follows these entries of a key at `version`, if one does. */
export function nextPage(entries: KeyEntry[], version: number, order: KeyPageOptions['order']): number | undefined {
  const following = entries.length === 0 ? 0 : entries.at(-1)!.version + (order === 'oldest-first' ? 1 : -1);
  return following >= 1 && following <= version ? following : undefined;
}

function isLost({ topic }: StreamRef, { archive }: Extent): boolean {
  return Boolean(topic.archive) && !archive;
}

function whole(extent: Extent): Extent {
  if (!extent.archive) return extent;
  const { archive, ...own } = extent;
  const { trimmed, trimmedThrough } = archive;
  const boundary = archivedOnlyThrough(extent);
  const ends = boundary && { first: archive.first, newest: own.newest ?? boundary };
  return { ...own, ...ends, length: own.length + own.trimmed - trimmed, trimmed, trimmedThrough };
}

/** Whether Redis's page is complete, so that the archive need not be asked. */
function isWhole({ version, entries, next }: KeyPage, from: number, order: KeyPageOptions['order']): boolean {
  if (version === 0) return false;
  if (order === 'oldest-first') return from > version || entries[0]?.version === Math.max(from, 1);
  return next !== undefined || entries.at(-1)?.version === 1;
}

/** `older`, followed by the entries of `newer` that continue it. After a gap, only `older`: a later page fills it. */
function joined(older: KeyEntry[], newer: KeyEntry[]): KeyEntry[] {
  if (older.length === 0) return newer;
  const place = newer.findIndex(({ version }) => version === older.at(-1)!.version + 1);
  return place < 0 ? older : [...older, ...newer.slice(place)];
}
