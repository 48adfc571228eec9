import { firstValueFrom, fromEvent, merge, type Observable } from 'rxjs';
import { STREAM_START } from '../core/log/start.js';
import { compareIds } from '../core/log/stream-id.js';
import type { FeedParts } from '../core/observing/live-feed.js';
import type { Receipt } from '../core/publishing/receipt.js';
import { topicFrom } from '../core/topic.js';

/** What live feeds read in a test. `added` tells of each new entry. */
export function recordedReader(
  entries: readonly { receipt: Receipt; fields: string[] }[],
  added: Observable<void>,
): FeedParts['reader'] {
  return {
    streams: async (name) => [{ name, topic: topicFrom(name, {}), partition: 0 }],
    async end({ name }) {
      const last = entries.findLast(({ receipt }) => receipt.topic === name);
      return last ? { position: last.receipt.id, passed: 0 } : STREAM_START;
    },
    has: async (_, id) => entries.some(({ receipt }) => receipt.id === id),
    async *follow({ name }, { position }, signal) {
      for (let next = 0; !signal.aborted;) {
        const entry = entries[next];
        if (!entry) {
          await firstValueFrom(merge(added, fromEvent(signal, 'abort')));
          continue;
        }
        next++;
        const { topic, id } = entry.receipt;
        if (topic === name && compareIds(id, position) > 0) yield [{ id, fields: entry.fields }];
      }
    },
  };
}
