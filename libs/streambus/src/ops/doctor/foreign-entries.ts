import { readEnvelope } from '../../core/events/envelope.js';
import { ZERO_ID } from '../../core/log/stream-id.js';
import type { BusEnv } from '../../redis/bus-env.js';
import { readUnindexed } from '../../redis/event-store/unindexed.js';
import type { ForeignEntries } from './facts.js';

const NAMED = 5;
/** About a million entries. */
const MAX_STEPS = 1_000;

/** An aggregate's topic should hold only what the bus has published with a key. */
export async function readForeignEntries({ topics, redis }: BusEnv): Promise<ForeignEntries[]> {
  const all: ForeignEntries[] = [];
  const streams = (await topics.list())
    .filter(({ eventSourced }) => eventSourced)
    .flatMap((topic) => topics.streams(topic));
  for (const stream of streams) {
    let page = await readUnindexed(redis, stream, ZERO_ID);
    const found = [...page.entries];
    for (let step = 1; page.more && found.length < Math.min(NAMED, page.total) && step < MAX_STEPS; step++) {
      page = await readUnindexed(redis, stream, page.through);
      found.push(...page.entries);
    }
    if (found.length === 0 && !page.more) continue;
    const keyed = found.some(([, fields]) => readEnvelope(fields, stream.topic).key !== undefined);
    const firstIds = found.slice(0, NAMED).map(([id]) => id);
    const { name: topic, archive } = stream.topic;
    all.push({ topic, stream: stream.name, archived: Boolean(archive), total: page.total, firstIds, keyed });
  }
  return all;
}
