import type { ScheduleRow } from '../../core/archiving/ports.js';
import { quote } from '../../core/errors.js';
import { earlier, type Interval } from '../../core/log/intervals.js';
import { nextId, previousId, ZERO_ID } from '../../core/log/stream-id.js';
import { scheduleIdOf } from '../../core/scheduling/schedule.js';
import type { BusEnv } from '../../redis/bus-env.js';
import { scheduleListOf } from '../../redis/scheduling/archived-schedule-list.js';
import type { ScheduleList } from '../../redis/scheduling/schedule-list.js';
import { readRecord } from '../../redis/scheduling/schedule-record.js';
import { seriesStoresOf } from '../../redis/scheduling/series-store.js';
import { Subjects } from './subjects.js';

/** How far a stream has been searched for personal data that no erasure reaches, and between which IDs it has any. */
interface Search {
  through: string;
  found?: Interval;
}

/** Names a schedule or recurring event with the subject's data in plain text, from before it was marked @Personal. */
export async function findWaitingInPlain(env: BusEnv, subject: string): Promise<string | undefined> {
  const series = (await Promise.all(seriesStoresOf(env).map((store) => store.all()))).flat();
  for (const [streams, subjects] of await Subjects.ofTopics(env)) {
    if (!subjects.signature) continue;
    const topic = streams[0]!.topic.name;
    const [name] = series.find(([, { event }]) => event.topic === topic && subjects.showsInPlain(event, subject)) ?? [];
    if (name !== undefined) return `Recurring event ${quote(name)}`;
    for (const stream of streams) {
      for await (const { id, record } of schedulesOf(scheduleListOf(env, stream))) {
        const event = readRecord(record)?.event;
        if (event && subjects.showsInPlain(event, subject))
          return `Schedule ${scheduleIdOf({ topic, partition: stream.partition, id })}`;
      }
    }
  }
  return undefined;
}

async function* schedulesOf(list: ScheduleList): AsyncGenerator<ScheduleRow> {
  for (const state of ['waiting', 'refused'] as const) {
    for (let [after, more] = [{ dueMs: 0, id: ZERO_ID }, (await list.count(state)) > 0]; more;) {
      const page = await list.list(state, after, 1_000);
      yield* page.rows;
      [after, more] = [page.rows.at(-1) ?? after, page.more];
    }
  }
}

/** An event with data of this subject that its key does not encrypt, if any. Reads only new entries and past finds. */
export async function findUnreached(env: BusEnv, subject: string): Promise<string | undefined> {
  for (const [streams, subjects] of await Subjects.ofTopics(env)) {
    const { signature } = subjects;
    for (const stream of signature ? streams : []) {
      const name = `plain ${stream.name} ${signature}`;
      const before = (await env.registry.read<Search>('store', name)) ?? { through: ZERO_ID };
      const { last } = await env.log.extent(stream);
      const search: Search = { through: last };
      const ranges: Interval[] = [
        ...(before.found ? [before.found] : []),
        [nextId(earlier(before.through, last)), last],
      ];
      let own: string | undefined;
      for (const [from, to] of ranges) {
        for await (const entries of subjects.owned(stream, previousId(from), to)) {
          for (const { id, unreached } of entries) {
            if (unreached.length > 0) search.found = [search.found?.[0] ?? id, id];
            if (unreached.includes(subject)) own ??= `${stream.name}/${id}`;
          }
        }
      }
      await env.registry.update<Search>('store', name, () => search);
      if (own) return own;
    }
  }
  return undefined;
}
