import { Loop } from '../../core/background/loop.js';
import { aliasesOf } from '../../core/events/type-records.js';
import type { EventSink } from '../../core/publishing/ports.js';
import { scheduleIdOf } from '../../core/scheduling/schedule.js';
import { ArchiveWriter } from '../archiving/archive-writer.js';
import { type ArchiveDemand, type Looked, lookUpCold } from '../archiving/cold-keys.js';
import type { BusEnv } from '../bus-env.js';
import type { Stream } from '../namespace/keys.js';
import { scheduleListOf } from './archived-schedule-list.js';
import { cancelSchedule } from './cancel-schedule.js';
import { fireArchived, type FireReply } from './fire-archived.js';
import { waitsForArchive } from '../../core/topic.js';
import { readRecord } from './schedule-record.js';

const NONE_WAITS: FireReply = [-1, 0, 0, []];

const REFUSALS: Record<string, { code: string; reason: string }> = {
  changed: { code: 'DUPLICATE_CONFLICT', reason: 'its business ID was already published with another payload or key' },
  unreadable: { code: 'INVALID_EVENT', reason: 'its record is missing or damaged' },
};

/** Publishes one stream's due schedules and sleeps until its next. Any number of processes may do so at once. */
export class StreamScheduler {
  readonly loop: Loop;
  private writer: ArchiveWriter | undefined;

  constructor(
    /** Replaced when the topic's options have been read again. */
    public stream: Stream,
    private readonly env: BusEnv,
    private readonly sink: EventSink,
  ) {
    this.loop = new Loop(`Publishing the schedules of "${stream.name}"`, () => this.runOnce(), env);
  }

  async runOnce(): Promise<number> {
    const { stream, env } = this;
    const { topic, partition } = stream;
    const [waitMs, stored, duplicates, refusals] = await this.fire();
    if (stored + duplicates > 0) for (const probe of env.probes) probe.published?.(topic.name, stored, duplicates);
    for (let i = 0; i < refusals.length; i += 2) {
      const { code, reason } = REFUSALS[refusals[i + 1]!]!;
      const scheduleId = scheduleIdOf({ topic: topic.name, partition, id: refusals[i]! });
      if (code === 'DUPLICATE_CONFLICT' && (await this.dropIfRepeat(refusals[i]!, scheduleId).catch(() => false)))
        continue;
      env.logger.error(
        { scheduleId, code },
        `A scheduled event was not published: ${reason}. It stays among the refused schedules until it is cancelled`,
      );
    }
    return waitMs < 0 ? Infinity : waitMs;
  }

  /**
   * Retries a refused schedule as a normal publish, and cancels it if that succeeds. The script compares stored
   * payloads, while a publish also recognizes a duplicate across a change of schema.
   */
  private async dropIfRepeat(id: string, scheduleId: string): Promise<boolean> {
    const { stream, env } = this;
    const event = readRecord((await scheduleListOf(env, stream).recordOf(id)) ?? '')?.event;
    if (!event) return false;
    await this.sink.append(await env.types.withAliases([{ ...event, topic: stream.topic.name }]));
    return cancelSchedule(env, scheduleId, env.timing.silenceMs);
  }

  private async fire(looked?: Looked): Promise<FireReply> {
    const { env } = this;
    const stream = env.topics.current(this.stream);
    if (waitsForArchive(stream.topic)) {
      return env.archive.given ? fireArchived((this.writer ??= new ArchiveWriter(stream, env))) : NONE_WAITS;
    }
    const { key, index, dedup, once, schedule, refusedSchedule, scheduledEvents, meta, topic } = stream;
    const aliases = Object.fromEntries(aliasesOf(await env.types.of(topic.name)));
    const reply = await env.redis.script<FireReply | string>(
      'scheduling/fire',
      [key, index, dedup, once, schedule, refusedSchedule, scheduledEvents, meta, stream.scheduleNames],
      [topic.dedupMs, JSON.stringify({ looked, aliases }), ...env.streamSync.checked(stream, env.redis)],
    );
    if (typeof reply !== 'string') return reply;
    const demand = JSON.parse(reply) as ArchiveDemand;
    if (demand.outcome === 'unverified') return env.streamSync.align(stream).then(() => this.fire());
    if (demand.outcome === 'archive-decides')
      return env.archive.given ? env.topics.learnArchived(topic.name).then(() => this.fire()) : NONE_WAITS;
    // More schedules may be due by the next call, so list every key that was looked up, with 0 for one without events.
    const { through, versions } = await lookUpCold(env.archive, stream, demand.keys, demand.through);
    return this.fire({
      through,
      versions: { ...Object.fromEntries(demand.keys.map((cold) => [cold, 0])), ...versions },
    });
  }
}
