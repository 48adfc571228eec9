import { unlessAway } from '../archiving/archive-access.js';
import { type Extent, isTrimmedAfter, type Place } from './extent.js';
import type { Log, StreamRef } from './log.js';
import { previousId, ZERO_ID } from './stream-id.js';

export const STREAM_START: Place = { position: ZERO_ID, passed: 0 };

/** Where a reader begins. `from` is `'start'`, `'oldest'`, `'now'` or its first ID. */
export function placeFrom(from: string, extent: Extent): Place {
  if (from === 'start') return STREAM_START;
  if (from === 'oldest') return { ...STREAM_START, floating: true };
  if (from === 'now') return { position: extent.last, passed: extent.added };
  return { position: previousId(from), passed: 0 };
}

/** What `from: 'now'` means at this moment, by stream name. It works while the archive is down. */
export async function placesNow(log: Log, streams: readonly StreamRef[]): Promise<Record<string, Place>> {
  await unlessAway(log.align(streams));
  const places = streams.map(async (stream) => [stream.name, placeFrom('now', await log.extent(stream))] as const);
  return Object.fromEntries(await Promise.all(places));
}

/** Why a new `reader` cannot begin at `from`: events that it needs are trimmed. Undefined if it can. */
export async function startFault(
  log: Log,
  stream: StreamRef,
  from: string,
  reader: string,
): Promise<string | undefined> {
  if (from === 'oldest' || from === 'now') return undefined;
  const extent = await log.extent(stream);
  if (!isTrimmedAfter(extent, placeFrom(from, extent))) return undefined;
  return `${reader} is new to topic "${stream.topic.name}", and events that it would begin with have been trimmed. State from: 'oldest' to take what is left, or from: 'now'.`;
}
