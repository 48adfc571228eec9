import { earlier, type Interval } from '../../core/log/intervals.js';
import { nextId, previousId, ZERO_ID } from '../../core/log/stream-id.js';
import type { BusEnv } from '../../redis/bus-env.js';
import { Subjects } from './subjects.js';

/** How far a stream has been searched for personal data that no erasure reaches, and between which IDs it has any. */
interface Search {
  through: string;
  found?: Interval;
}

/** An event whose data of this subject is not under its key, if there is one. Only what is new, or was found before, is read. */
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
