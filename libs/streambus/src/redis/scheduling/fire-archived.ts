import type { Call } from '../../core/archiving/commit-plan.js';
import { aliasesOf } from '../../core/events/type-records.js';
import { ZERO_ID } from '../../core/log/stream-id.js';
import { type ArchiveWriter, ONE_TRY } from '../archiving/archive-writer.js';
import { commitEvents } from '../archiving/commit-events.js';
import { redisTime } from '../connection/time.js';
import { readRecord } from './schedule-record.js';

const AT_ONCE = 250;

/** As lua/scheduling/fire.lua gives it. */
export type FireReply = [waitMs: number, stored: number, duplicates: number, refusals: string[]];

/**
 * Publishes the archive's next due schedules. One commit stores the event and removes its schedule, so a cancel cannot
 * race with it.
 */
export async function fireArchived(writer: ArchiveWriter): Promise<FireReply> {
  const { stream, env } = writer;
  if (env.streamSync.reached(stream) === undefined) await env.streamSync.align(stream);
  const list = (range: { limit: number; dueBy?: number }) =>
    env.archive.ask(({ schedules }) =>
      schedules.list(stream, 'waiting', { after: { dueMs: -1, id: ZERO_ID }, ...range }),
    );
  const [next] = (await list({ limit: 1 })).rows;
  const now = Math.floor(await redisTime(env.redis));
  if (!next || next.dueMs > now) return [next ? next.dueMs - now : -1, 0, 0, []];

  const { name: topic, dedupMs: forMs } = stream.topic;
  const aliases = aliasesOf(await env.types.of(topic));
  const calls = (await list({ limit: AT_ONCE, dueBy: now })).rows.map(({ id, record }): Call => {
    const event = readRecord(record)?.event;
    // The token prevents a second publish if Postgres is restored to a time when the schedule was still waiting.
    const events = event
      ? [{ ...event, topic, aliases: aliases.get(event.type), once: { token: `fired ${id}`, forMs } }]
      : [];
    return { events, conditions: { schedule: id } };
  });
  const stored = await commitEvents(writer, calls, ONE_TRY);
  if (!stored) return [0, 0, 0, []];
  await stored.copied;
  const placed = stored.outcomes.filter((outcome) => Array.isArray(outcome)).flat();
  const duplicates = placed.filter(({ duplicate }) => duplicate).length;
  const refusals = calls.flatMap(({ events, conditions }, place) => {
    const reason = events.length === 0 ? 'unreadable' : !Array.isArray(stored.outcomes[place]) && 'changed';
    return reason ? [conditions.schedule!, reason] : [];
  });
  return [0, placed.length - duplicates, duplicates, refusals];
}
