import { hasCode } from '../../core/errors.js';
import { readEnvelope } from '../../core/events/envelope.js';
import { pagesBackwards } from '../../core/log/backwards.js';
import { timeOfId } from '../../core/log/stream-id.js';
import { parseEventRef, type Topic } from '../../core/topic.js';
import type { BusEnv } from '../../redis/bus-env.js';
import { DeadLetters } from '../groups/dead-letters.js';
import { Tracer } from '../trace/trace.js';
import { placeOf, RecordedGroup } from '../groups/recorded-group.js';
import { businessIdOf } from '../topics/entries.js';
import { findBusinessId, findId } from '../trace/find-event.js';

/** So that one call never reads a million events. */
const MOST_READ = 10_000;

/** What a search text matches in one topic. */
export interface Found {
  /** The keys, and the business IDs or events, to trace. */
  traces: string[];
  /** If older events are still unsearched: where to continue in each partition, and the time reached so far. */
  older?: { before: (string | null)[]; reachedMs: number };
  /** What could not be searched, and why. */
  unsearched?: string;
}

/**
 * Looks `text` up as a key and an event ID, then as a business ID in the dedup records, the dead letters and the events
 * themselves, newest first. With `before`, it only continues the search of the events.
 */
export async function searchTopic(env: BusEnv, name: string, text: string, before?: (string | null)[]): Promise<Found> {
  const topic = await env.topics.find(name);
  try {
    return await search(env, topic, text, before);
  } catch (error) {
    if (!hasCode(error, 'ARCHIVE_UNAVAILABLE', 'INVALID_CONFIG', 'REDIS_BEHIND')) throw error;
    return { ...(await search({ ...env, log: env.recent }, topic, text, before)), unsearched: error.message };
  }
}

async function search(given: BusEnv, topic: Topic, text: string, before?: (string | null)[]): Promise<Found> {
  const [env, id] = [{ ...given, reveals: false }, text.trim()];
  if (before) return readBack(env, topic, id, before);
  const traces: string[] = [];
  // A key may end in a space.
  for (const key of new Set([text, id].filter(Boolean)))
    if (await new Tracer(env).knowsKey(topic, key)) traces.push(key);
  const found = (await findBusinessId(env, topic, id)) ?? (await findId(env, topic, id));
  // Avoid a second trace of the same events: a business ID, such as an order's, is often the key too.
  if (found && traces.includes(found.entry.key!)) return { traces };
  if (found) return { traces: [...traces, traces.length > 0 ? placeOf(found, found.id).ref : id] };
  if (parseEventRef(id) && traces.length === 0) return { traces };

  for (const group of await RecordedGroup.list(env, topic.name)) {
    const refs = await new DeadLetters(env, group).withBusinessId(id);
    const ref = refs.find((each) => parseEventRef(each)?.topic === topic.name);
    if (ref) return { traces: [...traces, ref] };
  }
  const older = await readBack(env, topic, id, [], traces);
  return { ...older, traces: [...traces, ...older.traces] };
}

/** A partition's `before` is null once it has been read through. */
async function readBack(
  env: BusEnv,
  topic: Topic,
  businessId: string,
  from: (string | null)[],
  keys: string[] = [],
): Promise<Found> {
  const [before, traces] = [[] as (string | null)[], [] as string[]];
  let reachedMs = 0;
  for (const stream of env.topics.streams(topic)) {
    let [read, next]: [number, string | null] = [0, null];
    const start = from[stream.partition];
    for await (const entries of start === null ? [] : pagesBackwards(env.log, stream, start)) {
      for (const { id, fields } of entries) {
        const entry = readEnvelope(fields, topic);
        if (businessIdOf(entry) === businessId && !keys.includes(entry.key!)) traces.push(placeOf({ stream }, id).ref);
      }
      read += entries.length;
      if (read < MOST_READ / topic.partitions) continue;
      next = entries.at(-1)!.id;
      reachedMs = Math.max(reachedMs, timeOfId(next));
      break;
    }
    before.push(next);
  }
  return { traces: traces.slice(0, 10), ...(reachedMs > 0 && { older: { before, reachedMs } }) };
}
