// Searches in an instance's history. Each stops once it has passed the time in question.
import { isDeepStrictEqual } from 'node:util';
import { timeOfId } from '../log/stream-id.js';
import { type HistoryEntry, MAX_SKEW_MS, type Received, RECEIVED, STEP, type Step } from './history.js';
import type { Instance } from './instance.js';

const isReceived = (entry: HistoryEntry): entry is HistoryEntry<Received> => entry.type === RECEIVED;

/** Whether an earlier entry is a copy of the same event, as when it is copied again after `dedup` has passed. */
export async function hasHad(instance: Instance, { source, fields }: Received, version: number): Promise<boolean> {
  if (!source) return false;
  for await (const entry of instance.history({ from: version - 1 })) {
    if (timeOfId(entry.id) < timeOfId(source.id) - MAX_SKEW_MS) break;
    if (!isReceived(entry)) continue;
    const { payload } = entry;
    // A copy in stored format 2 has no `source`, so compare the entries' fields, if those include a version.
    if (
      payload.source
        ? isDeepStrictEqual(payload.source, source)
        : fields[6] === 'version' && isDeepStrictEqual(payload.fields, fields)
    )
      return true;
  }
  return false;
}

/** Whether the next event after `version` was stored before `ms`. Events are in order, so checking one is enough. */
export async function hasEarlierEventAfter(instance: Instance, version: number, ms: number): Promise<boolean> {
  for await (const entry of instance.history({ from: version + 1, order: 'oldest-first' }))
    if (isReceived(entry)) return timeOfId(entry.payload.source?.id ?? entry.id) < ms;
  return false;
}

/** The `@On` events before version `start` that were stored at `fromMs` or later, oldest first and without repeats. */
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
