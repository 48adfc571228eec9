import { randomBytes } from 'node:crypto';
import { parseScheduleId } from '../../core/scheduling/schedule.js';
import { topicFrom, type TopicRecord } from '../../core/topic.js';
import type { BusEnv } from '../bus-env.js';
import { retryCall } from '../connection/retry-call.js';

const MARK_SLACK_MS = 60_000;

/** Whether this call removed the schedule. The answer stays true across its own resends, which end after `timeoutMs`. */
export async function cancelSchedule(env: BusEnv, scheduleId: string, timeoutMs: number): Promise<boolean> {
  const { topic: name, partition, id } = parseScheduleId(scheduleId);
  const call = randomBytes(12).toString('base64url');

  async function findTopic() {
    const record = await env.registry.read<TopicRecord>('topic', name);
    return record && topicFrom(name, record);
  }

  async function attempt(): Promise<boolean> {
    const topic = env.topics.peek(name) ?? (await findTopic());
    const stream = topic && env.topics.streams(topic)[partition];
    if (!stream) return false;
    const mark = stream.beside('schedule-cancel', call);
    const keys = [
      stream.schedule,
      stream.refusedSchedule,
      stream.scheduledEvents,
      stream.once,
      mark,
      stream.scheduleNames,
    ];
    return (await env.redis.script('scheduling/cancel', keys, [id, timeoutMs + MARK_SLACK_MS])) === 'cancelled';
  }

  const doubt = 'the schedule may or may not be removed. Cancel it again.';
  return retryCall(env.clock, { timeoutMs, what: 'the cancel', doubt }, attempt);
}
