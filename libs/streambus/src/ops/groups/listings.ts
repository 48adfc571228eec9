import { parseOptions } from '../../core/options.js';
import type { BusEnv } from '../../redis/bus-env.js';
import { businessIdOf, isoTime, readEntry } from '../entries.js';
import { type PageQuery, pageSchema } from './paging.js';
import { type EventPlace, placeOf, type RecordedGroup } from './recorded-group.js';

/** An entry that a group has fetched and not finished. */
export interface PendingEntry extends EventPlace {
  /** The consumer that holds it; empty once it has been handed back. */
  owner: string;
  /** Since its owner fetched or last renewed it; 0 without an owner. */
  idleMs: number;
  /** Redis's delivery count. */
  deliveries: number;
}

/** An event that a group has finished. */
export interface CompletedEvent extends EventPlace {
  /** Null where the entry does not say, or has been trimmed. */
  type: string | null;
  /** As for `type`. */
  key: string | null;
  /** As for `type`. */
  businessId: string | null;
  /** When it was acknowledged, as an ISO time. */
  at: string;
}

export async function listPending(group: RecordedGroup, query: PageQuery): Promise<PendingEntry[]> {
  const { after, limit } = parseOptions(pageSchema, query, 'Listing pending entries');
  const page: PendingEntry[] = [];
  for (const { target, after: afterId } of group.streamsAfter(after)) {
    if (page.length === limit) break;
    const rows = await target.pending(afterId, limit - page.length);
    page.push(...rows.map((row) => ({ ...placeOf(target, row.id), ...row })));
  }
  return page;
}

export async function listRecent(env: BusEnv, group: RecordedGroup, query: PageQuery): Promise<CompletedEvent[]> {
  const { limit } = parseOptions(pageSchema.omit({ after: true }), query, 'Listing completed events');
  const streams = await Promise.all(
    group.targets.map(async (target) => (await target.recent(limit)).map((entry) => ({ target, ...entry }))),
  );
  const latest = streams.flat().toSorted((a, b) => b.atMs - a.atMs);
  return Promise.all(
    latest.slice(0, limit).map(async ({ target, id, atMs }) => {
      const entry = await readEntry(env, target.stream, id);
      const names = { type: entry?.type ?? null, key: entry?.key ?? null, businessId: businessIdOf(entry) };
      return { ...placeOf(target, id), ...names, at: isoTime(atMs) };
    }),
  );
}
