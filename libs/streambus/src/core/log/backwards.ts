import type { Log, LogEntry, StreamRef } from './log.js';
import { compareIds, previousId, timeOfId, ZERO_ID } from './stream-id.js';

const SIZE = { count: 1_000, bytes: 4 * 1024 * 1024 };

/**
 * A stream's entries before an ID, newest first, in non-empty pages. A log reads only forwards, so this steps back
 * through time windows, widening them when they hold few entries and narrowing them when they exceed a page.
 */
export async function* pagesBackwards(log: Log, stream: StreamRef, before?: string): AsyncGenerator<LogEntry[]> {
  const { first, last } = await log.extent(stream);
  if (first === undefined) return;
  let to = before === undefined ? last : previousId(before);
  for (let spanMs = 1_000; compareIds(first, to) <= 0;) {
    const fromMs = timeOfId(to) - Math.floor(spanMs) + 1;
    const after = fromMs > 0 ? previousId(`${fromMs}-0`) : ZERO_ID;
    let page = await log.page(stream, { after, to, ...SIZE });
    if (!page.ended && spanMs >= 2) {
      spanMs = Math.max(1, spanMs / 4);
      continue;
    }
    const entries = [...page.entries];
    while (!page.ended) {
      page = await log.page(stream, { after: entries.at(-1)?.id ?? after, to, ...SIZE });
      entries.push(...page.entries);
    }
    if (entries.length > 0) yield entries.reverse();
    if (entries.length < SIZE.count / 3) spanMs *= entries.length === 0 ? 4 : 2;
    if (after === ZERO_ID) return;
    to = after;
  }
}
