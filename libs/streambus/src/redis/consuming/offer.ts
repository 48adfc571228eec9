import { hash } from 'node:crypto';
import { UNKNOWN_FIELD } from '../../core/consuming/delivery.js';
import type { Demand } from '../../core/consuming/prefetch.js';
import type { Runner } from '../../core/consuming/runner.js';
import { sizeOfFields } from '../../core/events/entry.js';
import type { LogEntry } from '../../core/log/log.js';
import { compareIds } from '../../core/log/stream-id.js';

/** An entry, with what a script needs to know of it. Each text is empty if it has none. */
export class OfferedEntry implements LogEntry {
  readonly id: string;
  readonly fields: string[];
  readonly size: number;
  readonly type: string;
  readonly gate: string;
  readonly ledgerField: string;

  constructor({ id, fields }: LogEntry, runner: Runner) {
    const { order, ledger } = runner.parts.options;
    const { type = '', key, field } = runner.identify(fields);
    this.id = id;
    this.fields = fields;
    this.size = sizeOfFields(fields);
    this.type = type;
    this.gate = order === 'key' && key ? gateOf(key) : '';
    this.ledgerField = (ledger && !ledger.store) || field === UNKNOWN_FIELD ? field : '';
  }
}

/** Entries that this process has read by itself. A script admits them without seeing their payloads. */
export interface Offer {
  source: 'stream' | 'archive' | 'strays';
  /** It has every entry after `after`, up to `through`. */
  after: string;
  through: string;
  /** Later ones will be offered too, so the script need not read on. */
  more?: boolean;
  entries: readonly OfferedEntry[];
}

/** Enough to pass quickly over entries that wait, or that the group does not handle. */
export const MIN_OFFER = 100;

/** As many of the first entries as suit the demand. */
export function offerOf({ source, after, through, more, entries }: Offer, { want, bytes }: Demand): Offer {
  const most = Math.min(entries.length, Math.max(want, MIN_OFFER));
  let length = 0;
  for (let left = bytes; length < most && left > 0; length++) left -= entries[length]!.size;
  if (length === entries.length) return { source, after, through, more, entries };
  return { source, after, through: entries[length - 1]!.id, more: true, entries: entries.slice(0, length) };
}

/** As lua/consuming/lib/offers.lua takes it. */
export function columnsOf({ entries, ...range }: Offer): object {
  return {
    ...range,
    ids: entries.map(({ id }) => id),
    types: entries.map(({ type }) => type),
    gates: entries.map(({ gate }) => gate),
    fields: entries.map(({ ledgerField }) => ledgerField),
  };
}

export function entriesAfter(entries: readonly OfferedEntry[], cursor: string): OfferedEntry[] {
  // A cursor is nearly always one of their IDs, and equality is far quicker to test than order.
  const first =
    entries.findIndex(({ id }) => id === cursor) + 1 || entries.findIndex(({ id }) => compareIds(id, cursor) > 0);
  return first < 0 ? [] : entries.slice(first);
}

/** As lua/consuming/lib/gates.lua names it. */
function gateOf(key: string): string {
  return /[^!-~]/.test(key) ? ` #${hash('sha1', key)}` : key;
}
