import { MAX_ID, timeOfId, ZERO_ID } from '../../core/log/stream-id.js';
import { waitsForArchive } from '../../core/topic.js';
import { describeLoss, remedyOf } from '../../core/log/loss-detector.js';
import { plural } from '../../core/reporting/plural.js';
import type { BusEnv } from '../../redis/bus-env.js';
import type { Stream } from '../../redis/namespace/keys.js';
import { RedisLosses } from '../../redis/log/losses.js';
import { redisTime } from '../../redis/connection/time.js';
import { ARCHIVE_READER, type TopicStatus } from '../topics/topic-status.js';
import type { Finding } from './finding.js';

/** An archiver that works is a second or so behind. */
const LATE_MS = 30_000;

/** Whether Redis is behind what Postgres has seen, and whether the archive keeps up. */
export async function checkArchive(env: BusEnv, topics: readonly TopicStatus[]): Promise<Finding[]> {
  const lost = (await new RedisLosses(env).list()).map((loss) => backwards(describeLoss(loss), remedyOf(loss)));
  const streams = (await env.topics.list())
    .filter(({ archive }) => archive)
    .flatMap((topic) => env.topics.streams(topic));
  const findings = topics.flatMap(({ name, archive, behindArchive, options }): Finding[] => {
    if (behindArchive) return [behind(name)];
    if (!archive?.fault) return [];
    const waits = waitsForArchive(options);
    const message = `${archive.fault} Topic "${name}" ${waits ? 'takes no events' : 'is not copied'} meanwhile.`;
    return [
      { check: 'archive', level: waits ? 'danger' : 'warning', message, remedy: 'Check the database of the archive.' },
    ];
  });
  for (const name of await unrecorded(env, topics)) findings.push(behind(name));
  for (const topic of topics)
    if (topic.archive && !topic.archive.fault) findings.push(await checkLag(env, topic, streams));
  return [...lost, ...findings];
}

/** The archive's topics of which Redis has lost even the record. */
async function unrecorded({ archive }: BusEnv, topics: readonly TopicStatus[]): Promise<Set<string>> {
  if (!archive.given || topics.some((topic) => topic.archive?.fault)) return new Set();
  const stored = await archive.ask(({ streams }) => streams.list());
  return new Set(stored.map(({ topic }) => topic).filter((topic) => !topics.some(({ name }) => name === topic)));
}

function behind(topic: string): Finding {
  return backwards(
    `Redis has gone backwards: it lacks events that the archive has of topic "${topic}".`,
    'A running pod restores it within seconds. Without one, run "streambus restore --archive URL".',
  );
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
