import { Loop } from '../../core/background/loop.js';
import { scheduleIdOf } from '../../core/scheduling/schedule.js';
import type { ArchiveDemand, Looked } from '../archiving/guard.js';
import type { BusEnv } from '../bus-env.js';
import type { Stream } from '../namespace/keys.js';

type FireReply = [waitMs: number, stored: number, duplicates: number, refusals: string[]];

const REFUSALS: Record<string, { code: string; reason: string }> = {
  changed: { code: 'DUPLICATE_CONFLICT', reason: 'its business ID was already published with another payload or key' },
  unreadable: { code: 'INVALID_EVENT', reason: 'its record in Redis is missing or damaged' },
};

/** Publishes one stream's due schedules and sleeps until its next. Any number of processes may do so at once. */
export class StreamScheduler {
  readonly loop: Loop;

  constructor(
    /** Replaced when the topic's options have been read again. */
    public stream: Stream,
    private readonly env: BusEnv,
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
      env.logger.error(
        { scheduleId: scheduleIdOf({ topic: topic.name, partition, id: refusals[i]! }), code },
        `A scheduled event was not published: ${reason}. It stays among the refused schedules until it is cancelled`,
      );
    }
    return waitMs < 0 ? Infinity : waitMs;
  }

  private async fire(looked?: Looked): Promise<FireReply> {
    const { stream, env } = this;
    const { key, index, dedup, once, schedule, refusedSchedule, scheduledEvents, meta, topic } = stream;
    const reply = await env.redis.script<FireReply | string>(
      'scheduling/fire',
      [key, index, dedup, once, schedule, refusedSchedule, scheduledEvents, meta, stream.scheduleNames],
      [topic.dedupMs, JSON.stringify({ archivedThrough: env.guard.archivedThrough(stream, topic), looked })],
    );
    if (typeof reply !== 'string') return reply;
    const demand = JSON.parse(reply) as ArchiveDemand;
    if (demand.outcome === 'unverified') return env.guard.verify(stream).then(() => this.fire());
    // More may have come due by the next call, so it must know which keys were looked up.
    const { through, versions } = await env.guard.lookUp(stream, demand.keys, demand.through);
    return this.fire({
      through,
      versions: { ...Object.fromEntries(demand.keys.map((cold) => [cold, 0])), ...versions },
    });
  }
}
