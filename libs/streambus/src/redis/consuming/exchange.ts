import type { Clock } from '../../core/time/clock.js';
import { type Batch, type Delivery, type Settlement, UNKNOWN_FIELD } from '../../core/consuming/delivery.js';
import { type Pace, paceOf } from '../../core/consuming/flow/tenant-limiter.js';
import type { Handler } from '../../core/consuming/group-definition.js';
import type { GroupOptions } from '../../core/consuming/group-options.js';
import type { Demand } from '../../core/consuming/prefetch.js';
import type { GroupStream } from './group-stream.js';
import { type Offer, OfferedEntry } from './offer.js';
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
  /** Dead letters are kept for an `@OnDeadLetter`. */
  announces: boolean;
  /** How many keys leave a tenant's line at a time, and how often. */
  pace?: Pace;
  /** For renamed types: maps the oldest name to the other names. */
  aliases?: Record<string, readonly string[]>;
}

export interface ExchangeRequest extends Demand {
  consumer: string;
  /** From 1, without gaps. A request whose reply was lost is sent again, without its offer. */
  sequence: number;
  /** A save of the group, which Redis must not be behind. */
  revision?: string;
  settlement?: Settlement;
  offer?: Offer;
  /** Two of the entries that the consumer offers or holds have the same ledger field. */
  mayRepeat?: boolean;
  /** The consumer cannot derive the next stray's key, so waiting entries are delivered in spite of the strays. */
  despiteStrays?: boolean;
  /** The newest schema that this process knows of each type. Sent only while entries are stuck. */
  knows?: Record<string, number>;
  /** The consumer may be given one entry that is suspected of killing processes. */
  suspect?: boolean;
}

export interface Exchanged extends Report {
  outcome: 'exchanged';
  /** The last ID that the group has admitted, and the last of its wake-up stream. */
  cursor: string;
  wakeId: string;
  /** How many of the batch's entries, from the first, have been waiting. The rest were offered. */
  waited: number;
  /** How many of the offered entries, from the first, were admitted. Absent if the offer was not next in line. */
  admitted?: number;
  /** The batch is the offer, no more and no less, so the reply leaves it out. */
  wholeOffer?: boolean;
  /** The first entry that has been read and not admitted. */
  unadmitted?: { id: string; reader: string };
  /** There may be more stuck keys whose entries this process can decode. */
  more?: boolean;
  consumers: number;
  /** How many events the group has handled successfully on this stream so far. */
  succeeded: number;
  /** How many offered entries must wait behind the gates of a senior consumer (one whose name sorts first). */
  contended?: number;
  paused?: boolean;
  /** How much longer nothing is delivered, because the group is backing off or its breaker has just opened. */
  heldMs?: number;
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
  /** Another program has written to the archived stream. */
  hasForeign?: boolean;
  /** Strays come before all else, and must be adopted. */
  strays?: boolean;
  /** The next entry, if only a process that knows its type can derive its key. */
  stuckAt?: { id: string; type: string };
}

interface StoredBatch {
  ids: string[];
  gates: string[];
  fields: string[];
  /** How many, from the first, are pending. The rest run at most once, and are acknowledged already. */
  tracked: number;
  notes?: Record<string, { attempts: number; reclaimed?: boolean; failingMs?: number }>;
  /** The indexes of the late entries, from 0. */
  late?: number[];
  /** The ID of the suspect among them. */
  suspect?: string;
}

export interface ExchangeReply {
  status: Exchanged | { outcome: 'repeated' | 'fenced' | 'no-group' };
  /** Only offered entries come with their fields. Those that have waited must be read separately. */
  deliveries: Delivery[];
}

export function policyOf(
  { leaseMs, retry, onDead, order, delivery, ledger, rateLimit }: GroupOptions,
  announces: boolean,
  handlers: ReadonlyMap<string, Handler>,
): Policy {
  const renamed = Array.from(handlers.values(), ({ definition }) => definition.names).filter(
    (names) => names.length > 1,
  );
  return {
    ...(renamed.length > 0 && {
      aliases: Object.fromEntries(renamed.map(([oldest, ...others]) => [oldest!, others])),
    }),
    ...(rateLimit && rateLimit.by !== 'group' && { pace: paceOf(rateLimit) }),
    announces,
    leaseMs,
    attempts: retry.attempts,
    hold: onDead === 'hold',
    ordered: order === 'key',
    noAck: delivery === 'at-most-once',
    ledgerMs: ledger && !ledger.store ? Math.min(ledger.ttlMs, Number.MAX_SAFE_INTEGER) : undefined,
  };
}

export async function exchange(
  target: GroupStream,
  policy: Policy,
  request: ExchangeRequest,
  clock: Clock,
): Promise<ExchangeReply> {
  const { offer, settlement } = request;
  const entries = offer?.entries ?? [];
  const columns = {
    ids: entries.map(({ id }) => id),
    gates: entries.map(({ gate }) => gate),
    fields: entries.map(({ ledgerField }) => ledgerField),
  };
  const types = entries.map(({ type }) => type);
  // Without `types` the script checks each entry separately, as it must if this process cannot decode one.
  const distinctTypes = columns.fields.includes(UNKNOWN_FIELD) ? undefined : [...new Set(types)];
  const [statusJson, batchJson] = await target.script<[string, (string | null)?]>(
    'consuming/exchange',
    {
      ...policy,
      ...request,
      offer: offer && { ...offer, entries: undefined, first: columns.ids[0], types: distinctTypes },
      settlement: settlement && { ...settlement, opened: undefined },
    },
    columns.ids,
    columns.gates,
    columns.fields,
    types,
    settlement?.opened ?? [],
  );
  const status = JSON.parse(statusJson) as ExchangeReply['status'];
  const { waited = Infinity, wholeOffer }: Partial<Exchanged> = status.outcome === 'exchanged' ? status : {};
  const stored = wholeOffer
    ? { ...columns, tracked: policy.noAck ? 0 : entries.length }
    : batchJson && (JSON.parse(batchJson) as StoredBatch);
  if (!stored) return { status, deliveries: [] };
  return {
    status,
    deliveries: toDeliveries(stored, offeredAmong(stored.ids, waited, entries), request.sequence, clock.now()),
  };
}

/** Finds the offered entry for each ID. The first `waited` IDs have none, and the rest are in the offer's order. */
function offeredAmong(
  ids: readonly string[],
  waited: number,
  offered: readonly OfferedEntry[],
): (OfferedEntry | undefined)[] {
  let next = 0;
  return ids.map((id, place) => {
    if (place < waited) return undefined;
    while (offered[next]!.id !== id) next++;
    return offered[next];
  });
}

function toDeliveries(
  { ids, gates, fields: ledgerFields, tracked, notes, suspect, late }: StoredBatch,
  entries: readonly (OfferedEntry | undefined)[],
  sequence: number,
  now: number,
): Delivery[] {
  const latePlaces = late && new Set(late);
  const batch: Batch = { sequence, left: tracked };
  return ids.map((id, place) => {
    const entry = entries[place];
    const note = notes?.[id];

    return {
      id,
      fields: entry?.fields ?? [],
      gate: gates[place]!,
      ledgerField: ledgerFields[place]!,
      size: entry?.size ?? 0,
      batch: place < tracked ? batch : undefined,
      attempt: note ? note.attempts + 1 : 1,
      reclaimed: note?.reclaimed === true,
      suspect: id === suspect,
      waited: entry === undefined,
      ahead: undefined,
      late: latePlaces?.has(place),
      failingSince: note?.failingMs === undefined ? undefined : now - note.failingMs,
      gathering: undefined,
    };
  });
}
