import { waitsForArchive } from '../../core/topic.js';
import { lookAtArchive } from '../archiving/archive-state.js';
import type { BusEnv } from '../bus-env.js';
import type { Stream } from '../namespace/keys.js';
import { announce } from './schedule-destination.js';
import { RedisScheduleList, type ScheduleList } from './schedule-list.js';

/** A stream's schedules: in the archive if that decides it, and otherwise in Redis. */
export function scheduleListOf(env: BusEnv, stream: Stream): ScheduleList {
  if (!waitsForArchive(stream.topic)) return new RedisScheduleList(env.redis, stream);
  return {
    count: async (state) => (await lookAtArchive(env, stream))[state === 'waiting' ? 'scheduled' : 'refused'],
    list: (state, after, limit) => env.archive.ask(({ schedules }) => schedules.list(stream, state, { after, limit })),
    recordOf: (id) => env.archive.ask(({ schedules }) => schedules.recordOf(stream, id)),
    async hurry(dueMs) {
      await env.archive.ask(({ schedules }) => schedules.hurry(stream, dueMs));
      await announce(env.redis, stream);
    },
  };
}
