import type { Clock } from '../../core/time/clock.js';
import type { Batch, Delivery, Settlement } from '../../core/consuming/delivery.js';
import type { Handler } from '../../core/consuming/group-definition.js';
import type { GroupOptions } from '../../core/consuming/group-options.js';
import type { Demand } from '../../core/consuming/prefetch.js';
import { sizeOfFields } from '../../core/events/entry.js';
import type { Topic } from '../../core/topic.js';
import { type Bodies, fieldsOf } from '../log/bodies.js';
import type { GroupStream } from './group-stream.js';
import { columnsOf, type Offer } from './offer.js';
import type { Report } from './report.js';

/** A group's options, as its scripts take them. */
export interface Policy {
  leaseMs: number;
  attempts: number;
  hold: boolean;
  ordered: boolean;
  noAck: boolean;
  /** How long the Redis ledger remembers; absent if the group does not use it. */
  ledgerMs: number | undefined;
  /** Only the application's code can place its entries. */
  foreign: boolean;
  /** Dead letters are kept for an `@OnDeadLetter`. */
  announces: boolean;
  /** Of renamed types: by each name the oldest, and by the oldest the others. */
  oldestNames?: Record<string, string>;
  aliases?: Record<string, readonly string[]>;
}

export interface ExchangeRequest extends Demand {
  consumer: string;
  /** From 1, without gaps. A request whose reply was lost is sent again, without its offer. */
  sequence: number;
  /** This process's former name, whose entries go back at no cost. */
  replaces?: string;
  settlement?: Settlement;
  /** Hand back whatever is still held, and end this consumer. */
  leave?: boolean;
  /** How many entries to load at first. */
  step?: number;
  offer?: Offer;
  /** The newest schema of each type that this process knows, while entries wait for one. */
  knows?: Record<string, number>;
  /** It may be given one entry that is suspected of killing processes. */
  suspect?: boolean;
  /** It is for a breaker's probe. */
  probe?: boolean;
}

export interface Exchanged extends Report {
  outcome: 'exchanged';
  /** The last ID that the group has read, and the last of its wake-up stream. */
  cursor: string;
  wakeId: string;
  /** The cursor before this exchange, if it has looked for new entries. */
  from?: string;
  /** The places in the batch, from 1, of the first and last entries that were offered. */
  offered?: [number, number];
  /** The batch is the offer, no more and no less, so the reply leaves it out. */
  wholeOffer?: boolean;
  /** Whether another fetch may find more at once. Absent if nothing was fetched. */
  more?: boolean;
  /** What to send as `step` next, if it has loaded any entries. */
  step?: number;
  consumers: number;
  /** The group's total so far. */
  succeeded: number;
  /** Entries of this fetch that wait behind a senior consumer's gates. */
  contended?: number;
  paused?: boolean;
  /** The group is backing off, or its breaker has just opened. */
  heldMs?: number;
  /** It has been given new entries, and more are unread. Absent if it had no room for any. */
  newWaits?: boolean;
  /** Some entries wait, in this group and stream. */
  anyWaiting?: boolean;
  dueInMs?: number;
  suspects?: boolean;
  stuck?: boolean;
  cancelled?: string[];
  /** Where the archive decides the stream: its last committed entry. Any later one is another program's. */
  committedThrough?: string;
  /** The next entries, up to this ID, are in the archive alone. */
  archivedThrough?: string;
  /** The next entry must be offered. */
  wantsOffer?: boolean;
  /** Strays come before all else, and must be offered. */
  strays?: boolean;

  /** The next entry, which only a process that knows its type can place. */
  stuckAt?: { id: string; type: string };
}

interface StoredBatch {
  ids: string[];
  gates: string[];
  fields: string[];
  /** How many, from the first, are pending. The rest were read with NOACK. */
  tracked: number;
  notes?: Record<string, { attempts: number; reclaimed?: boolean; failingMs?: number }>;
  /** The places of those that are late, from 0. */
  late?: number[];
  /** The ID of the suspect among them. */
  suspect?: string;
}

export interface ExchangeReply {
  status: Exchanged | { outcome: 'repeated' | 'fenced' | 'no-group' };
  /** One that only the archive has has no fields, nor has any after `'repeated'`. */
  deliveries: Delivery[];
}

export function policyOf(
  { leaseMs, retry, onDead, order, delivery, ledger }: GroupOptions,
  topic: Topic,
  announces: boolean,
  handlers: ReadonlyMap<string, Handler>,
): Policy {
  const renamed = Array.from(handlers.values(), ({ definition }) => definition.names).filter(
    (names) => names.length > 1,
  );
  return {
    ...(renamed.length > 0 && {
      oldestNames: Object.fromEntries(renamed.flatMap((names) => names.map((name) => [name, names[0]!]))),
      aliases: Object.fromEntries(renamed.map(([oldest, ...others]) => [oldest!, others])),
    }),
    announces,
    leaseMs,
    attempts: retry.attempts,
    hold: onDead === 'hold',
    ordered: order === 'key',
    noAck: delivery === 'at-most-once',
    ledgerMs: ledger && !ledger.store ? Math.min(ledger.ttlMs, Number.MAX_SAFE_INTEGER) : undefined,
    foreign: topic.decoded === true || topic.keyField !== undefined,
  };
}

export async function exchange(
  target: GroupStream,
  policy: Policy,
  request: ExchangeRequest,
  clock: Clock,
): Promise<ExchangeReply> {
  const { offer } = request;
  const [statusJson, batchJson, bodies = []] = await target.script<[string, (string | null)?, Bodies?]>(
    'consuming/exchange',
    { ...policy, ...request, offer: offer && columnsOf(offer) },
  );
  const status = JSON.parse(statusJson) as ExchangeReply['status'];
  const { offered, wholeOffer }: Partial<Exchanged> = status.outcome === 'exchanged' ? status : {};
  const stored = wholeOffer ? batchOf(offer!, policy) : batchJson && (JSON.parse(batchJson) as StoredBatch);
  if (!stored) return { status, deliveries: [] };
  const entries = fieldsOf(bodies);
  if (offered) entries.splice(offered[0] - 1, 0, ...bodiesOf(stored.ids.slice(offered[0] - 1, offered[1]), offer!));
  return { status, deliveries: toDeliveries(stored, entries, request.sequence, clock.now()) };
}

function batchOf({ entries }: Offer, { noAck, ledgerMs }: Policy): StoredBatch {
  return {
    ids: entries.map(({ id }) => id),
    gates: entries.map(({ gate }) => gate),
    fields: entries.map(({ ledgerField }) => (ledgerMs === undefined ? '' : ledgerField)),
    tracked: noAck ? 0 : entries.length,
  };
}

/** The IDs are in the offer's order. */
function bodiesOf(ids: readonly string[], { entries }: Offer): string[][] {
  let place = 0;
  return ids.map((id) => {
    while (entries[place]!.id !== id) place++;
    return entries[place]!.fields;
  });
}

function toDeliveries(
  { ids, gates, fields: ledgerFields, tracked, notes, suspect, late }: StoredBatch,
  entries: string[][],
  sequence: number,
  now: number,
): Delivery[] {
  const latePlaces = late && new Set(late);
  const batch: Batch = { sequence, left: tracked };
  return ids.map((id, place) => {
    const fields = entries[place] ?? [];
    const note = notes?.[id];

    return {
      id,
      fields,
      gate: gates[place]!,
      ledgerField: ledgerFields[place]!,
      size: sizeOfFields(fields),
      batch: place < tracked ? batch : undefined,
      attempt: note ? note.attempts + 1 : 1,
      reclaimed: note?.reclaimed === true,
      suspect: id === suspect,
      late: latePlaces?.has(place),
      failingSince: note?.failingMs === undefined ? undefined : now - note.failingMs,
      gathering: undefined,
    };
  });
}
