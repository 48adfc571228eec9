import { hash } from 'node:crypto';
import { UNKNOWN_FIELD } from '../../core/consuming/delivery.js';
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

/** New entries that a consumer has read. An exchange admits them without seeing their payloads. */
export interface Offer {
  /** Every entry of the stream from the first offered one up to `through`, without gaps. */
  entries: readonly OfferedEntry[];
  through: string;
  /** How many entries the consumer has room for. It may offer more, since some wait or are not handled. */
  room: number;
  /** If they are from the archive: the ID that they follow. */
  after?: string;
  /** Another read was sent after the one for these entries, or the doorbell saw them before they were read. */
  overlapped?: boolean;
}

/** How many leading entries fit in `bytes`, counting the one that crosses the limit. */
export function countWithin(entries: readonly OfferedEntry[], bytes: number): number {
  let count = 0;
  for (let left = bytes; count < entries.length && left > 0; count++) left -= entries[count]!.size;
  return count;
}

export function entriesAfter(entries: readonly OfferedEntry[], cursor: string): OfferedEntry[] {
  // A cursor is nearly always one of their IDs, and equality is far quicker to test than order.
  const first =
    entries.findIndex(({ id }) => id === cursor) + 1 || entries.findIndex(({ id }) => compareIds(id, cursor) > 0);
  return first < 0 ? [] : entries.slice(first);
}

/** Must match `gateOf` in lua/consuming/lib/gates.lua. */
function gateOf(key: string): string {
  return /[^!-~]/.test(key) ? ` #${hash('sha1', key)}` : key;
}
