import type { Connection } from '../connection/connection.js';
import type { ScheduleRow, ScheduleState } from '../../core/archiving/ports.js';
import { scheduleChannel, type Stream } from '../namespace/keys.js';

/** What operators read and change of one stream's schedules. */
export interface ScheduleList {
  count(state: ScheduleState): Promise<number>;
  /** Those after a position, in the order in which they fire. An `id` of `0-0` is before all of its time, and `+` after. */
  list(
    state: ScheduleState,
    after: { dueMs: number; id: string },
    limit: number,
  ): Promise<{ more: boolean; rows: ScheduleRow[] }>;
  recordOf(id: string): Promise<string | undefined>;
  /** Makes the schedules of one due time due now. */
  hurry(dueMs: number): Promise<void>;
}

export class RedisScheduleList implements ScheduleList {
  constructor(
    private readonly redis: Connection,
    private readonly stream: Stream,
  ) {}

  count(state: ScheduleState): Promise<number> {
    return this.redis.call('ZCARD', this.keyOf(state));
  }

  async list(state: ScheduleState, after: { dueMs: number; id: string }, limit: number) {
    const [more, rows] = await this.redis.script<[number, [id: string, due: string, record: string][]]>(
      'scheduling/list',
      [this.keyOf(state), this.stream.scheduledEvents],
      [after.dueMs, after.id, limit],
    );
    return { more: more === 1, rows: rows.map(([id, due, record]) => ({ id, dueMs: Number(due), record })) };
  }

  async recordOf(id: string): Promise<string | undefined> {
    return (
      (await this.redis.script<string | null>('scheduling/record', [this.stream.scheduledEvents], [id])) ?? undefined
    );
  }

  async hurry(dueMs: number): Promise<void> {
    const { namespace, topic, partition, schedule } = this.stream;
    await this.redis.script(
      'scheduling/hurry',
      [schedule],
      [dueMs, scheduleChannel(namespace), `${topic.name}:${partition}`],
    );
  }

  private keyOf(state: ScheduleState): string {
    return state === 'waiting' ? this.stream.schedule : this.stream.refusedSchedule;
  }
}
