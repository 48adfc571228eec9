import { configError, quote, StreamBusError } from '../../core/errors.js';
import { readEnvelope } from '../../core/events/envelope.js';
import { estimateEntries } from '../../core/log/extent.js';
import type { PageSize } from '../../core/log/log.js';
import { type Bound, isNamed, parseRange } from '../../core/log/range.js';
import { compareIds, previousId, ZERO_ID } from '../../core/log/stream-id.js';
import { assertKnownOptions } from '../../core/options.js';
import type { BusEnv } from '../../redis/bus-env.js';
import type { GroupControl } from '../../redis/control/group-control.js';
import type { RecordedGroup } from './recorded-group.js';

/** Which past events to run through a group. */
export interface BackfillOptions {
  /** An event type that the group handles. */
  type: string;
  /** Where to begin: a stream ID, `-` for the start (the default), a Date or an ISO time with its zone. */
  from?: Bound;
  /** Called after each batch. `total` is an estimate of the entries to read. */
  onProgress?: (progress: BackfillResult & { total: number }) => void;
}

/** How many entries a backfill has read, and how many of them it has given to the group. */
export interface BackfillResult {
  /** The entries read in the range, of any type. */
  read: number;
  /** The entries queued for the group, which handles them afterwards. */
  queued: number;
}

const STEP: PageSize = { count: 200, bytes: 4 * 1024 * 1024 };

/** Queues the events of a type that the group skipped before it handled that type. No event is queued twice. */
export async function backfill(env: BusEnv, group: RecordedGroup, options: BackfillOptions): Promise<BackfillResult> {
  assertKnownOptions(options, ['type', 'from', 'onProgress'], 'backfill');
  const { type, onProgress } = options;
  const { from, stream: only } = parseRange(options.from);
  const targets = (await streamsListing(group, type)).filter(({ stream }) => isNamed(stream, only));
  let total = 0;
  for (const target of targets) {
    total += estimateEntries(await env.log.extent(target.stream), [from, await target.listedSince(type)]);
  }
  const done = { read: 0, queued: 0 };
  for (const target of targets) {
    if (target.stream.topic.decoded && !target.stream.topic.decode) {
      throw configError(
        'not-available',
        `Only its "decode" function can tell the types on topic "${target.stream.topic.name}". Call BusAdmin.backfill in the application.`,
      );
    }
    for (let step; (step = await backfillStep(env, group, target, type, from));) {
      done.read += step.read;
      done.queued += step.queued;
      onProgress?.({ ...done, total });
    }
  }
  return done;
}

/** The group's streams that have the type on their list. Fails with `NOT_FOUND` if none has. */
export async function streamsListing(group: RecordedGroup, type: string): Promise<GroupControl[]> {
  const lists = await Promise.all(group.targets.map((target) => target.types()));
  const listing = group.targets.filter((_, place) => lists[place]!.includes(type));
  if (listing.length > 0) return listing;
  const types = [...new Set(lists.flat())].toSorted().join(', ') || 'none';
  throw new StreamBusError(
    'NOT_FOUND',
    `Group "${group.name}" does not list the type ${quote(String(type))}; a deploy with its handler adds it. Its types: ${types}.`,
  );
}

/** Undefined once nothing is left from `wanted` on. A backfill that was cut short is finished first. */
async function backfillStep(
  env: BusEnv,
  { record }: RecordedGroup,
  target: GroupControl,
  type: string,
  wanted: string,
) {
  const { stream } = target;
  const since = await target.listedSince(type);
  const progress = await target.backfillProgress(type);
  const [from = wanted, doneThrough] = progress === '' ? [] : progress.split(' ');
  if (since === ZERO_ID || compareIds(from, since) > 0) return undefined;

  const { entries, ended } = await env.log.page(stream, { after: doneThrough ?? previousId(from), to: since, ...STEP });
  const found = entries
    .map(({ id, fields }) => ({ id, ...readEnvelope(fields, stream.topic) }))
    .filter((entry) => entry.type === type);
  const queued = await target.backfill({
    type,
    since,
    progress,
    from,
    through: ended ? since : entries.at(-1)!.id,
    ids: found.map(({ id }) => id),
    keys: found.map(({ key = '' }) => (record.order === 'key' ? key : '')),
    ledgered: record.ledger === 'redis',
  });
  return queued === undefined ? { read: 0, queued: 0 } : { read: entries.length, queued };
}
