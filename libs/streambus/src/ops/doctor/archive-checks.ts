import { hasCode } from '../../core/errors.js';
import { archivedOnlyThrough, wasRemoved } from '../../core/log/extent.js';
import { MAX_ID, previousId, timeOfId, ZERO_ID } from '../../core/log/stream-id.js';
import { topicFrom } from '../../core/topic.js';
import { describeLoss, LOSS_REMEDY } from '../../core/log/loss-detector.js';
import { plural } from '../../core/reporting/plural.js';
import type { BusEnv } from '../../redis/bus-env.js';
import { StreamControl } from '../../redis/control/stream-control.js';
import { Stream } from '../../redis/namespace/keys.js';
import { RedisLosses } from '../../redis/log/losses.js';
import { redisTime } from '../../redis/connection/time.js';
import { ARCHIVE_READER, type TopicStatus } from '../topics/topic-status.js';
import type { Finding } from './finding.js';

/** An archiver that works is a second or so behind. */
const LATE_MS = 30_000;

/** Whether Redis is behind what Postgres has seen, and whether the archive keeps up. */
export async function checkArchive(env: BusEnv, topics: readonly TopicStatus[]): Promise<Finding[]> {
  const lost = (await new RedisLosses(env).list()).map((loss) => backwards(describeLoss(loss), LOSS_REMEDY));
  const streams = (await env.topics.list())
    .filter(({ archive }) => archive)
    .flatMap((topic) => env.topics.streams(topic));
  const flagged = await Promise.all(
    streams.map(async (stream) => [stream.name, await new StreamControl(env.redis, stream).behind()] as const),
  );
  const behind = new Map(flagged.filter(([, id]) => id !== undefined));
  const findings = env.archive.given ? await compare(env, behind) : [];
  for (const [stream, id] of behind)
    findings.push(
      backwards(
        `Redis has gone backwards: the archive has "${stream}" up to ${id}, which Redis lacks.`,
        'streambus restore --archive URL',
      ),
    );
  for (const topic of topics) if (topic.archive) findings.push(await checkLag(env, topic, streams));
  return [...lost, ...findings];
}

/** Asks the archive itself, and so needs no running process. It adds to `behind`. */
async function compare(env: BusEnv, behind: Map<string, string | undefined>): Promise<Finding[]> {
  const findings: Finding[] = [];
  try {
    const archived = await env.archive.ask((store) => store.streams());
    for (const { topic, partition, through } of archived) {
      const partitions = archived.filter((other) => other.topic === topic).length;
      const stream = new Stream(env.namespace, topicFrom(topic, { partitions }), partition);
      const { entries, extent } = await env.recent.page(stream, {
        after: previousId(through),
        to: through,
        count: 1,
        bytes: 1,
      });
      if (entries.length === 0 && !wasRemoved(extent, through)) behind.set(stream.name, through);
      // Entries that have been archived since the list was read may be trimmed by now, so it is asked again.
      const trimmed = archivedOnlyThrough(extent);
      if (trimmed) await env.archive.read(stream, trimmed, (store) => store.versions(stream, []));
    }
  } catch (error) {
    if (!hasCode(error, 'ARCHIVE_UNAVAILABLE', 'HISTORY_TRIMMED')) throw error;
    const level = error.code === 'HISTORY_TRIMMED' ? 'danger' : 'warning';
    findings.push({ check: 'archive', level, message: error.message, remedy: 'Check the database at --archive.' });
  }
  return findings;
}

async function checkLag(
  env: BusEnv,
  { name, archive, retentionHeldBy: hold }: TopicStatus,
  streams: Stream[],
): Promise<Finding> {
  let oldestMs = await redisTime(env.redis);
  const lateBeforeMs = oldestMs - LATE_MS;
  for (const stream of streams.filter(({ topic }) => topic.name === name)) {
    const after = (await env.recent.extent(stream)).archive?.through ?? ZERO_ID;
    const [next] = (await env.recent.page(stream, { after, to: MAX_ID, count: 1, bytes: 1 })).entries;
    if (next) oldestMs = Math.min(oldestMs, timeOfId(next.id));
  }
  const message = `The archive has ${plural(archive!.events, 'event')} of topic "${name}", and lacks ${archive!.lag.toLocaleString('en')}.`;
  const holds = hold?.reader === ARCHIVE_READER;
  if (oldestMs > lateBeforeMs && !holds) return { check: 'archive', level: 'ok', message };
  return {
    check: 'archive',
    level: 'warning',
    message: holds ? `${message} That holds retention back.` : message,
    remedy: 'Check that Postgres is up, and that a process with the "archive" option runs. Its log has the cause.',
  };
}

function backwards(message: string, remedy: string): Finding {
  return { check: 'backwards', level: 'danger', message, remedy };
}
