import { randomBytes } from 'node:crypto';
import { backoffMs } from '../../core/backoff.js';
import { sleep, within } from '../../core/clock.js';
import { isPassing, StreamBusError } from '../../core/errors.js';
import { parseScheduleId } from '../../core/scheduling/schedule.js';
import { topicFrom, type TopicRecord } from '../../core/topic.js';
import type { BusEnv } from '../bus-env.js';
import { RESEND_BACKOFF } from '../publishing/stream-writer.js';

const MARK_SLACK_MS = 60_000;

/** Whether this call removed the schedule. The answer stays true across its own resends, which end after `timeoutMs`. */
export async function cancelSchedule(env: BusEnv, scheduleId: string, timeoutMs: number): Promise<boolean> {
  const { topic: name, partition, id } = parseScheduleId(scheduleId);
  const call = randomBytes(12).toString('base64url');
  const ended = new AbortController();
  let obstacle: unknown;

  async function findTopic() {
    const record = await env.registry.read<TopicRecord>('topic', name);
    return record && topicFrom(name, record);
  }

  async function attempt(): Promise<boolean> {
    const topic = env.topics.peek(name) ?? (await findTopic());
    const stream = topic && env.topics.streams(topic)[partition];
    if (!stream) return false;
    const mark = stream.beside('schedule-cancel', call);
    const keys = [stream.schedule, stream.refusedSchedule, stream.scheduledEvents, stream.once, mark];
    return (await env.redis.script('scheduling/cancel', keys, [id, timeoutMs + MARK_SLACK_MS])) === 'cancelled';
  }

  async function persist(): Promise<boolean> {
    for (let failures = 1; ; failures++) {
      try {
        return await attempt();
      } catch (error) {
        if (!isPassing(error)) throw error;
        obstacle = error;
        await sleep(env.clock, backoffMs(RESEND_BACKOFF, failures), ended.signal);
        if (ended.signal.aborted) throw error;
      }
    }
  }

  return within(env.clock, timeoutMs, persist(), () => {
    ended.abort();
    return new StreamBusError(
      obstacle ? 'REDIS_UNAVAILABLE' : 'TIMEOUT',
      `Redis did not confirm the cancel within ${timeoutMs} ms, so the schedule may or may not be removed. Cancel it again.`,
      obstacle ? { cause: obstacle, reason: 'unreachable' } : {},
    );
  });
}
