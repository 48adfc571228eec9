import { randomBytes } from 'node:crypto';
import { isSagaTopic } from '../../core/sagas/history.js';
import { parseScheduleId } from '../../core/scheduling/schedule.js';
import { waitsForArchive } from '../../core/topic.js';
import type { BusEnv } from '../bus-env.js';
import { retryCall } from '../connection/retry-call.js';
import type { Stream } from '../namespace/keys.js';
import { loseDeadlines } from '../sagas/operating.js';
import { scheduleListOf } from './archived-schedule-list.js';
import { readRecord } from './schedule-record.js';

const MARK_SLACK_MS = 60_000;

/** Whether this call removed the schedule. The answer stays true across its own resends, which end after `timeoutMs`. */
export async function cancelSchedule(env: BusEnv, scheduleId: string, timeoutMs: number): Promise<boolean> {
  const { topic: name, partition, id } = parseScheduleId(scheduleId);
  const call = randomBytes(12).toString('base64url');
  /** Set for a saga's deadline. Its instance is told first and may remove the schedule, which counts as a cancel. */
  let deadline: string | undefined;

  async function attempt(): Promise<boolean> {
    const topic = env.topics.peek(name) ?? (await env.topics.lookUp(name));
    const stream = topic && env.topics.streams(topic)[partition];
    if (!stream) return false;
    if (isSagaTopic(name)) {
      const record = await scheduleListOf(env, stream).recordOf(id);
      if (record !== undefined) await loseDeadlines(env, name, [readRecord((deadline = record))?.event], 'cancelled');
    }
    if (waitsForArchive(topic)) return inArchive(stream);
    const mark = stream.beside('schedule-cancel', call);
    const keys = [
      stream.schedule,
      stream.refusedSchedule,
      stream.scheduledEvents,
      stream.once,
      mark,
      stream.scheduleNames,
      stream.meta,
    ];
    const outcome = await env.redis.script('scheduling/cancel', keys, [id, timeoutMs + MARK_SLACK_MS]);
    return outcome === 'archive-decides' ? inArchive(stream) : outcome === 'cancelled';
  }

  async function inArchive(stream: Stream): Promise<boolean> {
    // The schedule may still be on its way there from Redis.
    if (env.streamSync.reached(stream) === undefined) await env.streamSync.align(stream);
    return env.archive.ask(({ schedules }) => schedules.cancel(stream, id, call));
  }

  const doubt = 'the schedule may or may not be removed. Cancel it again.';
  return (await retryCall(env.clock, { timeoutMs, what: 'the cancel', doubt }, attempt)) || deadline !== undefined;
}
