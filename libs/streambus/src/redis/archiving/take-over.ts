import { randomUUID } from 'node:crypto';
import { BUSINESS_ID, ONCE } from '../../core/archiving/commit-plan.js';
import type { ArchivedStream, ArchiveStore, ScheduleChange } from '../../core/archiving/ports.js';
import { pairsOf } from '../../core/events/entry.js';
import { payloadOf, readEnvelope } from '../../core/events/envelope.js';
import { ZERO_ID } from '../../core/log/stream-id.js';
import {
  DEADLINE,
  deadlineSchedule,
  isSagaTopic,
  type PassedDeadline,
  sagaTopic,
  STEP,
  type Step,
} from '../../core/sagas/history.js';
import { type Listing, listingOf } from '../../core/sagas/listing.js';
import type { DueEvent } from '../../core/scheduling/schedule.js';
import type { Stream } from '../namespace/keys.js';
import { RedisScheduleList } from '../scheduling/schedule-list.js';
import { readRecord, toChange } from '../scheduling/schedule-record.js';
import { moveSeriesToArchive } from '../scheduling/series-store.js';
import { type ArchiveEnv, BULK_PATIENCE_MS } from './archive-env.js';
import { archivedPages } from './archived-pages.js';

const AT_ONCE = 5_000;
const SCHEDULES_AT_ONCE = 1_000;

/** Closes a stream to direct appends in Redis. Undefined if Redis has lost the stream. */
export async function closeStream({ redis }: ArchiveEnv, { key, index, meta }: Stream) {
  const reply = await redis.script<[string, number] | null>('archiving/close', [key, index, meta]);
  return reply ? { through: reply[0], unversioned: reply[1] } : undefined;
}

/**
 * Hands a closed, fully copied stream to the archive: copies its tokens, schedules, saga instances and recurring
 * events, then lets the archive decide. Each step is safe to repeat, so several processes may do this at once.
 */
export class TakeOver {
  private readonly writer = randomUUID();
  private sequence = 0;

  constructor(
    private readonly env: ArchiveEnv,
    private readonly stream: Stream,
  ) {}

  async run({ through, copiedAfter }: ArchivedStream): Promise<void> {
    const { env, stream } = this;
    await this.copyTokens(stream.dedup, BUSINESS_ID);
    await this.copyTokens(stream.once, ONCE);
    await this.copySchedules();
    if (isSagaTopic(stream.topic.name)) await this.findOpenInstances(copiedAfter!);
    await moveSeriesToArchive(env, stream.topic.name);
    // Check again: if Redis lost its data meanwhile, the scans above ended early.
    const closed = await closeStream(env, stream);
    if (closed?.through === through)
      await this.ask(({ streams }) => streams.decide(stream, through, closed.unversioned));
  }

  private async copyTokens(hash: string, prefix: string): Promise<void> {
    let cursor = '0';
    do {
      const reply = await this.env.redis.call<[string, string[]]>('HSCAN', hash, cursor, 'COUNT', AT_ONCE);
      const tokens = pairsOf(reply[1]).map(([field, record]): [string, string] => [prefix + field, record]);
      if (tokens.length > 0) await this.ask(({ streams }) => streams.takeOver(this.stream, { tokens }));
      cursor = reply[0];
    } while (cursor !== '0');
  }

  private async copySchedules(): Promise<void> {
    const list = new RedisScheduleList(this.env.redis, this.stream);
    for (const state of ['waiting', 'refused'] as const) {
      for (let after = { dueMs: 0, id: ZERO_ID }, more = true; more;) {
        const page = await list.list(state, after, SCHEDULES_AT_ONCE);
        await this.schedule(
          page.rows.map((row) => {
            const { token, name } = readRecord(row.record) ?? {};
            const refused = state === 'refused';
            return { ...row, refused, token: token && ONCE + token, name: refused ? undefined : name };
          }),
        );
        [after, more] = [page.rows.at(-1)!, page.more];
      }
    }
  }

  /**
   * Rebuilds saga instances and their deadlines from the steps after an ID. Each deadline replaces the schedule of the
   * same name, if one was copied from Redis.
   */
  private async findOpenInstances(after: string): Promise<void> {
    const { env, stream } = this;
    const saga = stream.topic.name.slice(sagaTopic('').length);
    const deadlines = new Map<string, DueEvent[]>();
    for await (const entries of archivedPages(env, stream, after)) {
      const instances = new Map<string, Listing>();
      for (const { fields } of entries) {
        const envelope = readEnvelope(fields, {});
        const { type, key: id, meta } = envelope;
        if (type === DEADLINE && deadlines.has(id!)) {
          const { name } = deadlineSchedule(saga, id!, payloadOf(envelope) as PassedDeadline, meta);
          deadlines.set(
            id!,
            deadlines.get(id!)!.filter((deadline) => deadline.name !== name),
          );
        } else if (type === STEP) {
          const step = payloadOf(envelope) as Step;
          instances.set(id!, listingOf(step));
          if (step.deadlines.length === 0) deadlines.delete(id!);
          else
            deadlines.set(
              id!,
              step.deadlines.filter(({ lost }) => !lost).map((deadline) => deadlineSchedule(saga, id!, deadline, meta)),
            );
        }
      }
      if (instances.size > 0) await this.ask(({ streams }) => streams.takeOver(stream, { instances }));
    }
    const changes = [...deadlines.values()].flat().map((deadline) => toChange(deadline, 0));
    while (changes.length > 0) await this.schedule(changes.splice(0, SCHEDULES_AT_ONCE));
  }

  private async schedule(changes: ScheduleChange[]): Promise<void> {
    if (changes.length === 0) return;
    const batch = {
      writer: this.writer,
      sequence: ++this.sequence,
      now: Date.now(),
      changes,
      takingOver: true as const,
    };
    await this.ask(({ schedules }) => schedules.change(this.stream, () => batch));
  }

  private ask<Result>(work: (store: ArchiveStore) => Promise<Result>): Promise<Result> {
    return this.env.archive.ask(work, BULK_PATIENCE_MS);
  }
}
