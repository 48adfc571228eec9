// What a step looks for in its instance's history. None reads further back than the time in question.
import { isDeepStrictEqual } from 'node:util';
import { timeOfId } from '../log/stream-id.js';
import { type HistoryEntry, MAX_SKEW_MS, type Received, RECEIVED, STEP, type Step } from './history.js';
import type { Instance } from './instance.js';

const isReceived = (entry: HistoryEntry): entry is HistoryEntry<Received> => entry.type === RECEIVED;

/** Whether an earlier entry is a copy of the same event, as one may be that was made again after the topic's `dedup` window. */
export async function hasHad(instance: Instance, { source, fields }: Received, version: number): Promise<boolean> {
  if (!source) return false;
  for await (const entry of instance.history({ from: version - 1 })) {
    if (timeOfId(entry.id) < timeOfId(source.id) - MAX_SKEW_MS) break;
    if (!isReceived(entry)) continue;
    const { payload } = entry;
    // A copy of format 2 is known by its entry's fields, if those have a version.
    if (
      payload.source
        ? isDeepStrictEqual(payload.source, source)
        : fields[6] === 'version' && isDeepStrictEqual(payload.fields, fields)
    )
      return true;
  }
  return false;
}

/** Whether the next event after a version was stored before a time. They are in order, so no later one can have been. */
export async function hasEarlierEventAfter(instance: Instance, version: number, ms: number): Promise<boolean> {
  for await (const entry of instance.history({ from: version + 1, order: 'oldest-first' }))
    if (isReceived(entry)) return timeOfId(entry.payload.source?.id ?? entry.id) < ms;
  return false;
}

/** The `@On` events before a start that were stored from a time on, oldest first and each once. */
export async function earlyEvents(
  instance: Instance,
  start: number,
  fromMs: number,
): Promise<HistoryEntry<Received>[]> {
  const found = new Map<string, HistoryEntry<Received>>();
  for await (const entry of instance.history({ from: start - 1 })) {
    if (timeOfId(entry.id) < fromMs - MAX_SKEW_MS || (entry.type === STEP && (entry.payload as Step).ended)) break;
    if (!isReceived(entry) || entry.payload.roles.includes('start')) continue;
    const { source } = entry.payload;
    if (timeOfId(source?.id ?? entry.id) >= fromMs)
      found.set(source ? `${source.stream}/${source.id}` : entry.id, entry);
  }
  return [...found.values()].sort((a, b) => a.version - b.version);
}
