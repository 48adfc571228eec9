import type { Demand } from '../../core/consuming/prefetch.js';
import type { Runner } from '../../core/consuming/runner.js';
import { sizeOfFields, type StreamEntry } from '../../core/events/entry.js';
import { compareIds } from '../../core/stream-id.js';

/** Entries that this process has read by itself. A script admits them by these columns, and never sees their payloads. */
export interface Offer {
  source: 'stream' | 'archive' | 'strays';
  /** It has every entry after `after`, up to `through`. */
  after: string;
  through: string;
  ids: string[];
  /** Each is empty for an entry that has none. */
  types: string[];
  keys: string[];
  /** Ledger fields. */
  fields: string[];
  /** They stay in the process. */
  entries: readonly StreamEntry[];
}

/** Enough to pass quickly over entries that wait, or that the group does not handle. */
const MIN_OFFER = 100;

/** An offer of the first entries of a page, as many as suit the demand. */
export function offerOf(
  page: Pick<Offer, 'source' | 'after' | 'through' | 'entries'>,
  { want, bytes }: Demand,
  runner: Runner,
): Offer {
  const offer: Offer = { ...page, ids: [], types: [], keys: [], fields: [] };
  let left = bytes;
  for (const [id, fields] of page.entries) {
    if (left <= 0 || offer.ids.length >= Math.max(want, MIN_OFFER)) return { ...offer, through: offer.ids.at(-1)! };
    const { type = '', key = '', field } = runner.identify(fields);
    offer.ids.push(id);
    offer.types.push(type);
    offer.keys.push(key);
    offer.fields.push(field);
    left -= sizeOfFields(fields);
  }
  return offer;
}

export function entriesAfter(entries: readonly StreamEntry[], cursor: string): StreamEntry[] {
  return entries.filter(([id]) => compareIds(id, cursor) > 0);
}
