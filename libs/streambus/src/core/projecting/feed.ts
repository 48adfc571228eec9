import { StreamBusError } from '../errors.js';
import { sizeOfFields } from '../events/entry.js';
import { appendOf, wholePage } from '../log/appends.js';
import {
  endsBefore,
  type Extent,
  HistoryTrimmed,
  isDeletedAfter,
  isTrimmedAfter,
  oldestPlace,
  type Place,
} from '../log/extent.js';
import { earlier } from '../log/intervals.js';
import type { Log, Page, PageSize } from '../log/log.js';
import { compareIds, MAX_ID } from '../log/stream-id.js';
import { type ProjectedStream, type StreamEvent, throughAppend } from './stream-event.js';

// The page budget is shared among the streams. About three pages are in memory: one being applied, one waiting and one
// being read. The merge needs at least one entry of each stream, whatever its size.
const PAGE_ENTRIES = 1_000;
const PAGE_BYTES = 2 * 1024 * 1024;
const MIN_PAGE_ENTRIES = 8;

/** A range of one stream. Without `to`, it ends at the entry that is newest when reading begins. */
export interface Stretch {
  stream: ProjectedStream;
  place: Place;
  to?: string;
  /** As in a `LogQuery`, for the first page. */
  reaches?: string;
}

/**
 * Reads stretches of several streams to their ends, a page ahead of its caller, merged in the order of their IDs.
 * The events of an append come together, also where the stretch ends among them.
 */
export class Feed {
  private readonly readers: StretchReader[];
  private merged: StreamEvent[] = [];

  constructor(log: Pick<Log, 'page'>, stretches: readonly Stretch[]) {
    const count = Math.max(MIN_PAGE_ENTRIES, Math.floor(PAGE_ENTRIES / stretches.length));
    const bytes = Math.ceil(PAGE_BYTES / stretches.length);
    this.readers = stretches.map((stretch) => new StretchReader(log, stretch, { count, bytes }));
  }

  /** The next events, which stay until they are consumed. Empty at the end. Fails with `HISTORY_TRIMMED` or `REDIS_BEHIND`. */
  async peek(): Promise<readonly StreamEvent[]> {
    if (this.merged.length > 0) return this.merged;
    await Promise.all(this.readers.map((reader) => reader.fill()));
    // Beyond this ID, a stream may have earlier entries that are not read yet.
    const horizon = this.readers.reduce((id, reader) => earlier(id, reader.horizon), MAX_ID);
    const parts = this.readers.map((reader) => reader.take(horizon));
    return (this.merged = parts.length === 1 ? parts[0]! : merged(parts));
  }

  consume(count: number): void {
    this.merged = this.merged.slice(count);
  }

  /** For each stream in which XDEL has removed an entry of the stretch, the newest such ID. */
  deletions(): { stream: string; id: string }[] {
    return this.readers.flatMap(({ stretch: { stream, place }, extent }) =>
      extent && isDeletedAfter(extent, place.position) ? [{ stream: stream.name, id: extent.deleted }] : [],
    );
  }
}

function merged(parts: StreamEvent[][]): StreamEvent[] {
  let id = '';
  const placed = parts.flat().map((event) => ({ event, id: event.joined ? id : (id = event.id) }));
  return placed.sort((a, b) => compareIds(a.id, b.id)).map(({ event }) => event);
}

class StretchReader {
  extent: Extent | undefined;
  private events: StreamEvent[] = [];
  private ended = false;
  private place: Place;
  private to: string | undefined;
  /** How far the stretch went when reading began. */
  private reaches: string | undefined;
  private ahead: Promise<{ events: StreamEvent[]; ended: boolean }> | undefined;

  constructor(
    private readonly log: Pick<Log, 'page'>,
    readonly stretch: Stretch,
    private readonly size: PageSize,
  ) {
    this.place = stretch.place;
    this.to = stretch.to;
  }

  get horizon(): string {
    return this.ended ? MAX_ID : this.events.at(-1)!.id;
  }

  async fill(): Promise<void> {
    if (this.events.length > 0 || this.ended) return;
    ({ events: this.events, ended: this.ended } = await (this.ahead ?? this.read()));
    const bytes = this.events.reduce((sum, { fields }) => sum + sizeOfFields(fields), 0);
    this.ahead = this.ended || bytes > 2 * this.size.bytes ? undefined : this.read();
    // A failure reaches the next fill, if there is one.
    this.ahead?.catch(() => {});
  }

  take(horizon: string): StreamEvent[] {
    const count = this.events.findLastIndex(({ id }) => compareIds(id, horizon) <= 0) + 1;
    return this.events.splice(0, throughAppend(this.events, count));
  }

  private async read(): Promise<{ events: StreamEvent[]; ended: boolean }> {
    const { stream } = this.stretch;
    const page = await wholePage((query) => this.log.page(stream, query), {
      after: this.place.position,
      to: this.to ?? MAX_ID,
      reaches: this.reaches ?? this.stretch.reaches,
      ...this.size,
    });
    if (endsBefore(page.extent, this.reaches))
      throw new StreamBusError(
        'REDIS_BEHIND',
        `Redis lost events of "${stream.name}" while they were being read. Try again, to read what is left.`,
      );
    this.extent = page.extent;
    this.to ??= page.extent.last;
    this.reaches ??= earlier(this.to, page.extent.last);

    let { position: after, passed } = this.placeBefore(page);
    let endOfAppend: string | undefined;
    const events = page.entries.map((entry): StreamEvent => {
      const { id, fields } = entry;
      const joined = endOfAppend !== undefined && compareIds(id, endOfAppend) <= 0;
      if (!joined) endOfAppend = appendOf(entry)?.[1];
      const event = { stream, id, after, passed: ++passed, fields, decoded: stream.decode(fields), joined };
      after = id;
      return event;
    });
    this.place = { position: after, passed };
    return { events, ended: page.ended };
  }

  private placeBefore({ extent, entries }: Page): Place {
    let { position, passed } = this.place;
    const oldest = oldestPlace(extent);
    if (isTrimmedAfter(extent, this.place) && compareIds(position, this.to!) < 0) {
      if (!this.place.floating) throw new HistoryTrimmed(this.stretch.stream.name, position, extent);
      position = oldest.position;
    }
    // At either end of the stream the count is known for certain.
    if (entries.at(-1)?.id === extent.last) passed = extent.added - entries.length;
    else if (compareIds(position, oldest.position) <= 0) passed = oldest.passed;
    return { position, passed };
  }
}
