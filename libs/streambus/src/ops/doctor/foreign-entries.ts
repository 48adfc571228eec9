import { readEnvelope } from '../../core/events/envelope.js';
import { ZERO_ID } from '../../core/log/stream-id.js';
import { plural } from '../../core/reporting/plural.js';
import type { BusEnv } from '../../redis/bus-env.js';
import { readUnindexed } from '../../redis/event-store/unindexed.js';
import type { Finding } from './finding.js';

const NAMED = 5;
/** About a million entries. */
const MAX_STEPS = 1_000;

/** An aggregate's topic should hold only what the bus has published with a key. */
export async function checkForeignEntries({ topics, redis }: BusEnv): Promise<Finding[]> {
  const findings: Finding[] = [];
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
    const ids = found.slice(0, NAMED).map(([id]) => id);
    findings.push({
      check: 'foreign-entries',
      level: keyed ? 'danger' : 'warning',
      message: `"${stream.name}" is event-sourced, but has up to ${plural(page.total, 'event')} that another program wrote or that have no key${ids.length > 0 ? `, first ${ids.join(', ')}` : ''}. An aggregate whose key has one cannot be loaded.`,
      remedy: `Publish such events through the bus with their key, and XDEL these entries.${stream.topic.archive ? ' Also delete their rows from streambus_events.' : ''}`,
    });
  }
  return findings;
}
