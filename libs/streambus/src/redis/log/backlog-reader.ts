import { LRUCache } from 'lru-cache';
import { sizeOfFields } from '../../core/events/entry.js';
import type { LogEntry, LogQuery, Page } from '../../core/log/log.js';

import type { RangeReader } from './range-reader.js';
import { earlier } from '../../core/log/intervals.js';

/** An entry's size is known only once it is read, so this bounds what a sudden run of large ones can cost. */
const MAX_STEP = 250;

/** Continues with plain XRANGE after a page that had more to come. XRANGE tells nothing of the stream's extent. */
export class BacklogReader {
  /** By stream key and position: the largest entry of the page that ended there, and the stream's last ID by then. */
  private readonly seen = new LRUCache<string, { largest: number; last: string }>({ max: 1_000 });

  constructor(private readonly ranges: RangeReader) {}

  saw(key: string, { entries, ended, extent }: Page): void {
    if (!ended) this.seen.set(`${key} ${entries.at(-1)!.id}`, { largest: largestOf(entries), last: extent.last });
  }

  /** Returns no entries unless the query continues from a page passed to `saw`. */
  async read(key: string, query: LogQuery): Promise<{ entries: LogEntry[]; bytes: number }> {
    const { after, count, bytes } = query;
    const read = { entries: [] as LogEntry[], bytes: 0 };
    const seen = this.seen.get(`${key} ${after}`);
    // A later entry may be another program's, which the archive has yet to commit under another ID.
    const to = earlier(query.to, seen?.last ?? after);
    let largest = seen?.largest;
    while (largest !== undefined && read.entries.length < count && read.bytes < bytes) {
      const [from, fitting] = [read.entries.at(-1)?.id ?? after, Math.ceil((bytes - read.bytes) / largest)];
      if (from === to) break;
      const asked = Math.min(MAX_STEP, count - read.entries.length, fitting);
      const step = await this.ranges.read(key, { after: from, to, count: asked });
      for (const entry of step) {
        if (read.bytes >= bytes) return read;
        read.entries.push(entry);
        read.bytes += sizeOfFields(entry.fields);
      }
      largest = step.length < asked ? undefined : largestOf(step);
    }
    return read;
  }
}

function largestOf(entries: readonly LogEntry[]): number {
  return entries.reduce((most, { fields }) => Math.max(most, sizeOfFields(fields)), 1);
}
