import { hasCode } from '../../core/errors.js';
import type { EventSink } from '../../core/publishing/ports.js';
import {
  type Due,
  type DueEvent,
  parseScheduleId,
  scheduleIdOf,
  type ScheduleReceipt,
  type Schedules,
} from '../../core/scheduling/schedule.js';
import type { BusEnv } from '../bus-env.js';
import { namespaceKey } from '../namespace/keys.js';
import { retryCall } from '../connection/retry-call.js';
import { cancelSchedule } from './cancel-schedule.js';
import { waitsForArchive } from '../../core/topic.js';

/** The prefix of an application's schedule names, which keeps them apart from the names of saga deadlines. */
export const GIVEN_NAME = '= ';
/** How long a name outlives its schedule's due time. An overdue schedule keeps waiting while no process runs. */
const NAME_SLACK_MS = 7 * 24 * 3_600_000;

/** Stores schedules through a sink of their own, which gives them a publish's order, batching and safe resends. */
export class RedisSchedules implements Schedules {
  constructor(
    private readonly env: BusEnv,
    private readonly sink: EventSink,
    private readonly timeoutMs: number,
  ) {}

  async add(event: DueEvent): Promise<ScheduleReceipt> {
    const { name, due } = event;
    // After a loss of Redis only the archive knows the schedules that this one replaces.
    const formers = name === undefined ? [] : await this.inArchive(name, event.topic);
    const receipt = (await this.sink.append([{ ...event, name: name && GIVEN_NAME + name } as DueEvent]))[0]!;
    const scheduleId = scheduleIdOf(receipt);
    if (name !== undefined && due) {
      await this.takeName(name, scheduleId, due).catch(async (error: unknown) => {
        // The earlier one is in an archive that this process was not given, so it stays.
        if (hasCode(error, 'INVALID_CONFIG')) await this.cancel(scheduleId);
        throw error;
      });
    }
    for (const former of formers) if (former !== scheduleId) await this.cancel(former);
    return { scheduleId, duplicate: receipt.duplicate };
  }

  addWithinStream(events: readonly DueEvent[]): Promise<unknown> {
    return this.sink.append(events);
  }

  async idOf(name: string): Promise<string | undefined> {
    const [archived] = await this.inArchive(name);
    return archived ?? this.idInRedis(name);
  }

  cancel(scheduleId: string): Promise<boolean> {
    return cancelSchedule(this.env, scheduleId, this.timeoutMs);
  }

  /**
   * Points the name at the new schedule, and cancels its predecessor if that is in another stream. Within one stream,
   * the add has already replaced it atomically.
   */
  private async takeName(name: string, scheduleId: string, due: Due): Promise<void> {
    const keptMs = ('atMs' in due ? Math.max(0, due.atMs - Date.now()) : due.delayMs) + NAME_SLACK_MS;
    const swap = (expected: string) =>
      this.env.redis.script<string>('scheduling/take-name', [this.keyOf(name)], [expected, scheduleId, keptMs]);
    // The former one is cancelled first, so that a crash in between leaves it where the next call finds it.
    for (let former = ''; (former = await this.retryCall(() => swap(former))) !== scheduleId;)
      await this.cancel(former);
  }

  /** The IDs of archived schedules with this name. An outage is ignored if neither `topic` nor the name's is archived. */
  private async inArchive(name: string, topic?: string): Promise<string[]> {
    const { archive, topics } = this.env;
    if (!archive.given) return [];
    const ask = () => archive.ask(({ schedules }) => schedules.named(GIVEN_NAME + name));
    const known = topic === undefined ? undefined : topics.peek(topic);
    if (!known || waitsForArchive(known)) return this.retryCall(ask);
    return ask().catch(async () => {
      const former = await this.idInRedis(name);
      const itsTopic = former && (await this.retryCall(() => topics.lookUp(parseScheduleId(former).topic)));
      return itsTopic && waitsForArchive(itsTopic) ? this.retryCall(ask) : [];
    });
  }

  private async idInRedis(name: string): Promise<string | undefined> {
    return (await this.retryCall(() => this.env.redis.call<string | null>('GET', this.keyOf(name)))) ?? undefined;
  }

  private keyOf(name: string): string {
    return namespaceKey(this.env.namespace, `schedule-name:${name}`);
  }

  private retryCall<Result>(attempt: () => Promise<Result>): Promise<Result> {
    const doubt = 'an earlier schedule of that name may still wait. Call it again.';
    return retryCall(this.env.clock, { timeoutMs: this.timeoutMs, what: "a schedule's name", doubt }, attempt);
  }
}
