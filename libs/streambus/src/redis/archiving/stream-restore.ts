import { hash } from 'node:crypto';
import { digestOf } from '../../core/events/encode.js';
import { dedupField } from '../../core/events/entry.js';
import { readEnvelope } from '../../core/events/envelope.js';
import type { LogEntry } from '../../core/log/log.js';
import { compareIds, timeOfId } from '../../core/log/stream-id.js';
import { redisTime } from '../connection/time.js';
import type { Stream } from '../namespace/keys.js';
import type { ArchiveEnv } from './archive-env.js';
import { archivedPages } from './archived-pages.js';
import type { Comparison } from './comparison.js';
import { Copy } from './into-redis.js';

/**
 * A gap older than this is not just a copy in flight. If it also exceeds MOST_FILLED entries, it is not filled: Redis
 * continues from the archive's end instead.
 */
const RECENT_MS = 10_000;
const MOST_FILLED = 20_000;

/** Copies the entries that Redis lacks from the archive. With `'too-far'`, the gap is too large and is left alone. */
export async function fillStream(
  env: ArchiveEnv,
  stream: Stream,
  { archive, through }: Comparison,
): Promise<'filled' | 'too-far' | 'diverged'> {
  let [after, before] = [through!, await env.archive.ask((store) => store.countThrough(stream, through!))];
  let isFirst = true;
  for await (const entries of archivedPages(env, stream, after, archive.through)) {
    const isOld = isFirst && timeOfId(entries[0]!.id) < (await redisTime(env.redis)) - RECENT_MS;
    if (isOld && archive.events - before > MOST_FILLED) return 'too-far';
    const copy = new Copy(after, before);
    for (const entry of entries) copy.addStored(entry);
    const outcome = await copy.send(env.redis, stream);
    if (outcome !== 'copied') return outcome === 'diverged' ? outcome : 'filled';
    [after, before, isFirst] = [entries.at(-1)!.id, before + entries.length, false];
  }
  return 'filled';
}

/** Whether the newest entry in Redis is one that the archive lacks. */
export async function hasUnarchived(env: ArchiveEnv, stream: Stream, { through, decides, newest }: Comparison) {
  const last = decides ? through : newest;
  if (!through || !newest || !last || (!decides && compareIds(last, through) <= 0)) return false;
  return (await env.archive.ask((store) => store.find(stream, [last], 1))).length === 0;
}

/**
 * Makes a stream continue from its archive's end. Entries are read only to rebuild the dedup records of a stream that
 * Redis decides. Undefined if another process has restored the stream first.
 */
export async function restoreStream(
  env: ArchiveEnv,
  stream: Stream,
  { archive, mark }: Comparison,
  { keepsTail }: { keepsTail: boolean },
): Promise<{ businessIds: number } | undefined> {
  const { redis, registry } = env;
  let businessIds = 0;
  if (archive.copiedAfter !== undefined) {
    const since = Math.max(0, Math.floor(await redisTime(redis)) - stream.topic.dedupMs);
    for await (const entries of archivedPages(env, stream, `${since}-0`)) {
      const records = entries.flatMap(dedupRecordOf);
      if (records.length > 0) await redis.call('HSET', stream.dedup, ...records);
      businessIds += records.length / 2;
    }
  }
  const groups = [...(await registry.list('group')).keys()];
  const request = JSON.stringify({ archive, mark, groups, keepsTail });
  const outcome = await redis.script('archiving/restore', [stream.key, stream.index, stream.meta], [request]);
  return outcome === 'restored' ? { businessIds } : undefined;
}

/** The field and record that an entry's publish wrote, if it has a business ID. */
function dedupRecordOf({ id, fields }: LogEntry): string[] {
  const { type, key, version, meta, data } = readEnvelope(fields, {});
  if (type === undefined || data === undefined || typeof meta.businessId !== 'string' || (key && !version)) return [];
  const mark = key === undefined ? '' : ` #${hash('sha1', key).slice(0, 8)}`;
  const digest = digestOf(data);
  return digest === undefined ? [] : [dedupField(type, meta.businessId), `${id} ${version ?? 0}${mark} ${digest}`];
}
