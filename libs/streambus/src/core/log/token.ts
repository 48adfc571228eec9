import { StreamBusError } from '../errors.js';
import type { Receipt } from '../publishing/receipt.js';
import { type Topic, waitsForArchive } from '../topic.js';
import { compareIds, parseId, timeOfId } from './stream-id.js';

/** An entry, or the place after it. */
export type EventReceipt = Pick<Receipt, 'id' | 'topic' | 'partition'>;

const MAX_TOKEN = 16_384;
/** `topic.partition.id`, without the topic where that is the same as before. */
const PLACE = /^(?:([\w.-]{1,128})\.)?(\d{1,5})\.(\d+-\d+)$/;
/** More than the clocks of two servers should ever differ. */
const FAR_AHEAD_MS = 3_600_000;

/**
 * Encodes receipts as a short text that is safe in a URL, a header or a cookie. A client sends the text with its next
 * request, and you pass it to a view as `after`. Fails with `INVALID_RANGE` for an outbox receipt.
 */
export function tokenOf(receipts: EventReceipt | readonly EventReceipt[]): string {
  const topics = new Map<string, Map<number, string>>();
  for (const { topic, partition, id } of [receipts].flat()) {
    if (!topic || PLACE.exec(`${topic}.${partition}.${id}`)?.[1] !== topic)
      throw new StreamBusError(
        'INVALID_RANGE',
        'tokenOf takes the receipts of stored events. An outbox receipt has no ID yet.',
      );
    const newest = topics.get(topic) ?? new Map<number, string>();
    if (compareIds(id, newest.get(partition) ?? id) >= 0) topics.set(topic, newest.set(partition, id));
  }
  return Array.from(
    topics,
    ([topic, newest]) => `${topic}.${Array.from(newest, (place) => place.join('.')).join('~')}`,
  ).join('~');
}

/** Fails with `INVALID_RANGE`. */
export function placesOf(token: string): EventReceipt[] {
  if (token.length > MAX_TOKEN) throw badToken(`is over the limit of ${MAX_TOKEN} characters`);
  let topic: string | undefined;
  return (token === '' ? [] : token.split('~')).map((part) => {
    const [, named, partition, id] = PLACE.exec(part) ?? [];
    topic = named ?? topic;
    if (topic === undefined || id === undefined || parseId(id) !== id) throw badToken('cannot be read');
    return { topic, partition: Number(partition), id };
  });
}

/**
 * Whether this ID lies past `last`, the stream's end, and so never existed. Redis can briefly lag a topic that waits
 * for the archive, so there the ID must also be over an hour in the future.
 */
export function isBeyond(topic: Topic, last: string, id: string): boolean {
  return compareIds(id, last) > 0 && (!waitsForArchive(topic) || timeOfId(id) > Date.now() + FAR_AHEAD_MS);
}

export function badToken(fault: string): StreamBusError {
  return new StreamBusError('INVALID_RANGE', `The token ${fault}. Send one as the server gave it, or none.`);
}
