import type { ArchivedStream } from '../../core/archiving/ports.js';
import { configError, hasCode, StreamBusError } from '../../core/errors.js';
import { earlier } from '../../core/log/intervals.js';
import type { LogEntry, PageSize } from '../../core/log/log.js';
import { compareIds, MAX_ID } from '../../core/log/stream-id.js';
import { topicFrom, type TopicRecord } from '../../core/topic.js';
import { plural } from '../../core/reporting/plural.js';
import { readNotes, type StreamNotes } from '../../redis/archiving/notes.js';
import { switchStreamOn } from '../../redis/archiving/switch-on.js';
import type { BusEnv } from '../../redis/bus-env.js';
import type { GroupRecord } from '../../redis/consuming/group-record.js';
import { GroupControl } from '../../redis/control/group-control.js';
import { StreamControl } from '../../redis/control/stream-control.js';
import { Stream } from '../../redis/namespace/keys.js';
import { redisTime } from '../../redis/connection/time.js';
import { SagaAdmin } from '../sagas/saga-admin.js';

/** The options of `BusAdmin.restore`. */
export interface RestoreOptions {
  /** Drops events that Redis has and the archive lacks, in a stream that is behind. Default `false`: the restore is refused. */
  discard?: boolean;
}

/** What a restore has done. */
export interface RestoreResult {
  /** The archived streams. One that Redis had whole is not `restored`, and is left as it was. */
  streams: {
    stream: string;
    restored: boolean;
    events: number;
    lastId: string;
    businessIds: number;
    discarded: number;
  }[];
  /** The groups on restored streams. `again` events are unread or unfinished there, and may have run before. */
  groups: { group: string; stream: string; position: string; again: number; dead: number }[];
  /** What an archive does not hold, in words. Empty if nothing was restored. */
  lost: string[];
}

const PAGE: PageSize = { count: 1_000, bytes: 4 * 1024 * 1024 };

const LOST = [
  'Events that had not been archived yet, and topics without an archive.',
  'Schedules and recurring events, but for the deadlines of archived sagas.',
  'The tokens by which "unique", saga steps, the outbox and imports know a repeat.',
  "Groups' counters, and their ledgers in Redis.",
  'Projections stored in Redis. They fill themselves again.',
];

/** Brings every stream that is behind its archive up to it. It can be run again, and beside running processes. */
export async function restore(env: BusEnv, { discard = false }: RestoreOptions): Promise<RestoreResult> {
  const archived = await env.archive.ask((store) => store.streams());
  if (archived.length === 0) {
    throw new StreamBusError(
      'NOT_FOUND',
      `The archive holds nothing of namespace "${env.namespace}". Check its name and the database.`,
    );
  }
  const restorations: Restoration[] = [];
  for (const stored of archived) {
    const partitions = archived.filter(({ topic }) => topic === stored.topic).length;
    restorations.push(await Restoration.plan(env, stored, partitions));
  }
  const diverged = restorations.find(({ unarchived }) => unarchived.count > 0);
  if (diverged && !discard) {
    const { stream, unarchived } = diverged;
    throw configError(
      'in-use',
      `Redis has ${plural(unarchived.count, 'event')} in "${stream.name}" that the archive lacks, from ${unarchived.first} on, so nothing was restored. Save them with "streambus export ${stream.topic.name} --from ${unarchived.first}", then restore with --discard.`,
    );
  }
  const result: RestoreResult = { streams: [], groups: [], lost: [] };
  for (const restoration of restorations) await restoration.run(result);
  return { ...result, lost: result.streams.some(({ restored }) => restored) ? LOST : [] };
}

class Restoration {
  readonly unarchived: { count: number; first?: string } = { count: 0 };
  private behind = false;

  private constructor(
    private readonly env: BusEnv,
    readonly stream: Stream,
    private readonly stored: ArchivedStream,
    private readonly notes: StreamNotes | undefined,
  ) {}

  static async plan(env: BusEnv, stored: ArchivedStream, partitions: number): Promise<Restoration> {
    const notes = stored.notes === undefined ? undefined : (JSON.parse(stored.notes) as StreamNotes);
    const noted: TopicRecord = notes?.topic ?? { partitions };
    const stream = new Stream(env.namespace, topicFrom(stored.topic, noted), stored.partition);
    // The stream first: once the record says that the topic is archived, it may be trimmed.
    await switchStreamOn(env.redis, stream);
    await env.registry.update<TopicRecord>('topic', stored.topic, (record) => {
      if (record && record.partitions !== noted.partitions) {
        throw configError(
          'contradicts-record',
          `Topic "${stored.topic}" has ${record.partitions} partitions in Redis and ${noted.partitions} in the archive. Restore into an empty Redis.`,
        );
      }
      return { ...noted, ...record, archive: true };
    });
    const restoration = new Restoration(env, stream, stored, notes);
    await restoration.compare();
    return restoration;
  }

  async run(result: RestoreResult): Promise<void> {
    const { env, stream, stored } = this;
    const summary = {
      stream: stream.name,
      restored: this.behind,
      events: stored.events,
      lastId: stored.through,
      businessIds: 0,
      discarded: this.unarchived.count,
    };
    result.streams.push(summary);
    // An earlier restore may have been interrupted before this.
    if (!this.behind) return new SagaAdmin(env).reopen(stream);
    const control = new StreamControl(env.redis, stream);
    // Nothing is appended or fetched while the stream is behind, so all else comes before it.
    const groups = await this.groups();
    for (const group of groups) result.groups.push(await this.restoreGroup(group));
    const since = Math.max(0, Math.floor(await redisTime(env.redis)) - stream.topic.dedupMs);
    for await (const entries of this.archivedAfter(`${since}-0`))
      summary.businessIds += await control.recordPublished(entries);
    await control.restore(stored);
    await env.guard.verify(stream);
    await new SagaAdmin(env).reopen(stream);
    for (const { name, place } of groups)
      await new GroupControl(env.redis, stream, name).setPaused(place.paused === true);
  }

  private async compare(): Promise<void> {
    const { env, stream, unarchived } = this;
    this.behind = await env.guard.verify(stream).then(
      () => false,
      (error: unknown) => hasCode(error, 'REDIS_BEHIND') || Promise.reject(error),
    );
    if (!this.behind) return;
    for (let after = (await env.recent.extent(stream)).archive!.through, ended = false; !ended;) {
      const page = await env.recent.page(stream, { after, to: MAX_ID, ...PAGE });
      const last = page.entries.at(-1)?.id ?? after;
      const copied = new Set<string>();
      for await (const entries of this.archivedAfter(after, last)) for (const { id } of entries) copied.add(id);
      const lacking = page.entries.filter(({ id }) => !copied.has(id));
      unarchived.first ??= lacking[0]?.id;
      unarchived.count += lacking.length;
      [after, ended] = [last, page.ended];
    }
  }

  /** As the archive last noted them, or else as Redis has them. */
  private async groups(): Promise<StreamNotes['groups']> {
    const noted = this.notes?.groups ?? [];
    const { groups } = await readNotes(this.env, this.stream);
    return [...noted, ...groups.filter(({ name }) => !noted.some((group) => group.name === name))];
  }

  private async restoreGroup({
    name,
    record,
    place,
  }: StreamNotes['groups'][number]): Promise<RestoreResult['groups'][number]> {
    const { env, stream, stored } = this;
    // The group may have been ahead of the archiver.
    const cursor = earlier(place.cursor, stored.through);
    const unfinished = (place.unfinished ?? []).filter(([id]) => compareIds(id, cursor) <= 0);
    const dead = (place.dead ?? []).filter(({ id }) => compareIds(id, cursor) <= 0);
    const read = await env.archive.ask((store) => store.countThrough(stream, cursor));
    const passed = cursor === stored.through ? undefined : stored.trimmed + read;
    await new GroupControl(env.redis, stream, name).setPlace({ ...place, cursor, unfinished, dead }, { passed });
    await env.registry.update<GroupRecord>('group', name, (current) => ({
      ...(current ?? record),
      topics: [...new Set([...(current?.topics ?? []), stored.topic])].toSorted(),
    }));
    return {
      group: name,
      stream: stream.name,
      position: cursor,
      again: stored.events - read + unfinished.length,
      dead: dead.length,
    };
  }

  private async *archivedAfter(start: string, to = MAX_ID): AsyncGenerator<LogEntry[]> {
    for (let after = start; ;) {
      const { entries, ended } = await this.env.archive.ask((store) => store.page(this.stream, { after, to, ...PAGE }));
      yield entries;
      if (ended) return;
      after = entries.at(-1)!.id;
    }
  }
}
