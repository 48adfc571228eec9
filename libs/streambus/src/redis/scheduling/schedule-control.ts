import type { Connection } from '../connection/connection.js';
import type { Stream } from '../namespace/keys.js';
import { scheduleChannel } from './schedule-destination.js';

type State = 'waiting' | 'refused';

/** What operators read and change of one stream's schedules. */
export class ScheduleControl {
  constructor(
    private readonly redis: Connection,
    private readonly stream: Stream,
  ) {}

  count(state: State): Promise<number> {
    return this.redis.call('ZCARD', this.keyOf(state));
  }

  /** Those after a position, in the order in which they fire. An `id` of `0-0` is before all of its time, and `+` after. */
  async list(state: State, after: { dueMs: number; id: string }, limit: number) {
    const [more, rows] = await this.redis.script<[number, [id: string, due: string, record: string][]]>(
      'scheduling/list',
      [this.keyOf(state), this.stream.scheduledEvents],
      [after.dueMs, after.id, limit],
    );
    return { more: more === 1, rows: rows.map(([id, due, record]) => ({ id, dueMs: Number(due), record })) };
  }

  /** Makes the schedules of one due time due now. */
  async hurry(dueMs: number): Promise<void> {
    const { namespace, topic, partition, schedule } = this.stream;
    await this.redis.script(
      'scheduling/hurry',
      [schedule],
      [dueMs, scheduleChannel(namespace), `${topic.name}:${partition}`],
    );
  }

  private keyOf(state: State): string {
    return state === 'waiting' ? this.stream.schedule : this.stream.refusedSchedule;
  }
}
