import { hash } from 'node:crypto';
import type { EncodedEvent, StreamEntry } from '../../core/events/entry.js';
import { type ArchiveWriter, ONE_TRY } from './archive-writer.js';
import { commitEvents } from './commit-events.js';

const AT_ONCE = 100;

/** Commits the oldest entries that other programs have written to a stream. Their tokens let several processes try at once. */
export async function takeInbox(writer: ArchiveWriter): Promise<void> {
  const { stream } = writer;
  const { redis } = writer.env;
  const { name: topic, dedupMs: forMs } = stream.topic;
  const entries = await redis.call<StreamEntry[]>('XRANGE', stream.inbox, '-', '+', 'COUNT', AT_ONCE);
  if (entries.length === 0) return;
  const events = entries.map(([id, fields]): EncodedEvent => {
    const token = `inbox ${id} ${hash('sha1', JSON.stringify(fields), 'base64url').slice(0, 8)}`;
    return { topic, type: '', data: '', meta: '', digest: '', fields, once: { token, forMs } };
  });
  await (await commitEvents(writer, [{ events, conditions: {} }], ONE_TRY))!.copied;
  await redis.call('XDEL', stream.inbox, ...entries.map(([id]) => id));
}
