import { z } from 'zod';
import { StreamBusError } from '../../core/errors.js';
import { MAX_ID } from '../../core/log/stream-id.js';
import { parseOptions } from '../../core/options.js';
import { AUDIT_TOPIC } from '../../core/reporting/audit.js';
import { archivedStreams, listGroups } from '../../redis/archiving/archiver.js';
import type { BusEnv } from '../../redis/bus-env.js';
import { CatalogStore } from '../../redis/catalog/catalog-store.js';
import { GroupStream } from '../../redis/consuming/group-stream.js';
import { RedisLosses } from '../../redis/log/losses.js';
import type { Stream } from '../../redis/namespace/keys.js';
import { counting, recorded } from '../audit/recorded.js';

/** The options of `BusAdmin.restore`. */
export interface RestoreOptions {
  /**
   * If Redis and the archive each have events that the other lacks, drops the events that only Redis has. Default
   * `false`: the restore is refused.
   */
  discard?: boolean;
}

/** What a restore has done. */
export interface RestoreResult {
  /** The archived streams. A stream that was already complete in Redis is left alone, and has `restored: false`. */
  streams: {
    stream: string;
    restored: boolean;
    events: number;
    lastId: string;
    /** How many business IDs were read back into Redis. Only topics archived in the background need that. */
    businessIds: number;
    discarded: number;
  }[];
  /** The restored groups. `again` counts a group's unread or unfinished events, which may have run before. */
  groups: { group: string; stream: string; position: string; again: number; dead: number }[];
  /** Sentences that say what the archive does not hold and so could not restore. Empty if nothing was restored. */
  lost: string[];
}

const LOST = [
  'Topics without an archive, and the last events and all schedules of those that are archived in the background.',
  'Projections stored in Redis. They fill themselves again.',
];

/** Restores every stream and group that is behind the archive. Safe to repeat, and to run beside live processes. */
export async function restore(env: BusEnv, options: RestoreOptions): Promise<RestoreResult> {
  const { discard } = parseOptions(z.strictObject({ discard: z.boolean().default(false) }), options, 'restore');
  const streams = await archivedStreams(env);
  if (streams.length === 0) {
    throw new StreamBusError(
      'NOT_FOUND',
      `The archive holds nothing of namespace "${env.namespace}". Check its name and the database.`,
    );
  }
  const change = { action: 'restore', target: 'namespace', details: { discard } };
  const countOf = (result: RestoreResult) => result.streams.filter(({ restored }) => restored).length;
  return recorded(
    env,
    change,
    counting(() => restoreAll(env, streams, discard), countOf),
  );
}

async function restoreAll(env: BusEnv, streams: Stream[], discard: boolean): Promise<RestoreResult> {
  await new CatalogStore(env).align();
  const groupsOf = await listGroups(env);
  const result: RestoreResult = { streams: [], groups: [], lost: [] };
  for (const stream of streams) {
    const unarchived = discard ? await countUnarchived(env, stream) : 0;
    const { archive, restored, businessIds } = await env.streamSync.alignWith(stream, { discard });
    const { events, through: lastId } = archive;
    // Recording this call has restored the audit log already.
    if (stream.topic.name !== AUDIT_TOPIC)
      result.streams.push({
        stream: stream.name,
        restored,
        events,
        lastId,
        businessIds,
        discarded: restored ? unarchived : 0,
      });
    for (const group of groupsOf(stream).keys()) {
      const place = (await env.groupSync.restore(new GroupStream(env.redis, stream, group))).restored;
      if (place) result.groups.push({ group, stream: stream.name, ...place });
    }
  }
  return { ...result, lost: result.streams.some(({ restored }) => restored) ? LOST : [] };
}

/** Returns the names of the readers and archives that continue without the lost events. */
export async function acceptLoss(env: BusEnv): Promise<string[]> {
  const names = (await new RedisLosses(env).accept()).map(({ reader }) => reader);
  for (const stream of env.archive.given ? await archivedStreams(env) : []) {
    const { acceptedLoss } = await env.streamSync.alignWith(stream, { acceptLoss: true });
    if (acceptedLoss) names.push(`the archive of ${stream.name}`);
  }
  return names;
}

async function countUnarchived({ recent, archive }: BusEnv, stream: Stream): Promise<number> {
  let count = 0;
  for (let after = (await recent.extent(stream)).trimmedThrough, ended = false; !ended;) {
    const page = await recent.page(stream, { after, to: MAX_ID, count: 1_000, bytes: 4 * 1024 * 1024 });
    const ids = page.entries.map(({ id }) => id);
    if (ids.length > 0)
      count += ids.length - (await archive.ask((store) => store.find(stream, ids, Number.MAX_SAFE_INTEGER))).length;
    [after, ended] = [ids.at(-1) ?? after, page.ended];
  }
  return count;
}
