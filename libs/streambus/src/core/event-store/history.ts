import { quote, StreamBusError } from '../errors.js';
import { readEnvelope } from '../events/envelope.js';
import { occurredAtOf } from '../events/time.js';
import type { KeyEntry, KeyPage } from '../log/log.js';
import type { ForeignEntries, KeyReader } from './ports.js';

/** Which of a key's events count: those up to a version, and those that occurred by a time. */
export interface HistoryEnd {
  toVersion?: number;
  asOf?: number;
}

export type WholeEntry = KeyEntry & { fields: string[] };

/**
 * A key's entries in pages, from version `from` up to `first.version`. The caller has already read the page `first`.
 * Fails with `HISTORY_TRIMMED` at the first missing entry.
 */
export async function* unbrokenHistory(
  reader: KeyReader,
  { topic, key, from, toVersion = Infinity, asOf }: HistoryEnd & { topic: string; key: string; from: number },
  first: KeyPage,
): AsyncGenerator<WholeEntry[]> {
  const last = Math.min(first.version, toVersion);
  let next = from;
  for (let page = first; next <= last;) {
    const entries = page.entries.filter(({ version }) => version >= next && version <= last);
    if (page !== first && entries.length === 0) throw missing(topic, key, next);
    for (const { version, fields } of entries) {
      if (version !== next || !fields) throw missing(topic, key, next);
      next++;
    }
    const whole = entries as WholeEntry[];
    yield asOf === undefined ? whole : whole.filter((entry) => occurredMs(entry) <= asOf);
    if (next <= last) page = await reader.keyPage(topic, key, { from: next });
  }
}

function occurredMs({ id, fields }: WholeEntry): number {
  return occurredAtOf(id, readEnvelope(fields, {}).meta).getTime();
}

/** Fails with `INVALID_EVENT` if another program has written an entry of one of these types for the key. */
export async function assertNoForeign(
  foreign: ForeignEntries,
  topic: string,
  key: string,
  types?: Iterable<string>,
): Promise<void> {
  const id = await foreign.find(topic, key, types);
  if (id !== undefined) throw foreignEntry(topic, key, id);
}

export function foreignEntry(topic: string, key: string, id: string): StreamBusError {
  return new StreamBusError(
    'INVALID_EVENT',
    `Another program wrote entry ${id} for key ${quote(key)} of topic "${topic}". It has no version, so the key's state and version would be wrong. Publish such events through the bus, and XDEL this entry and others that "streambus doctor" names. With an archive, also delete their rows from streambus_events.`,
    { reason: 'stored' },
  );
}

function missing(topic: string, key: string, version: number): StreamBusError {
  return new StreamBusError(
    'HISTORY_TRIMMED',
    `Version ${version} of key ${quote(key)} has been removed from topic "${topic}", so its history is incomplete. Restore the stream, or read from a later version.`,
  );
}
