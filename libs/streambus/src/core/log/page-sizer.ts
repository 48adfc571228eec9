import { sizeOfFields } from '../events/entry.js';
import type { LogEntry, PageSize } from './log.js';

const FIRST_COUNT = 8;
const MAX_COUNT = 128;
export const PAGE_BYTES = 1024 * 1024;

/** Sizes the next page. A page can overshoot its byte limit by many entries, so the count adapts to recent sizes. */
export class PageSizer {
  size: PageSize;

  constructor(private readonly bytes = PAGE_BYTES) {
    this.size = { count: FIRST_COUNT, bytes };
  }

  saw(entries: readonly LogEntry[]): void {
    const sizes = entries.map(({ fields }) => sizeOfFields(fields));
    const count = Math.min(MAX_COUNT, this.size.count * 2, Math.ceil(this.bytes / Math.max(1, ...sizes)));
    this.size = { count, bytes: this.bytes };
  }
}
