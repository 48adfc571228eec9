import { BUSINESS_ID } from '../../core/archiving/commit-plan.js';
import { dedupField } from '../../core/events/entry.js';
import { commandField } from '../../core/publishing/command.js';
import { mayBeIn, parseEventRef, type Topic, waitsForArchive } from '../../core/topic.js';
import type { BusEnv } from '../../redis/bus-env.js';
import { GroupControl } from '../../redis/control/group-control.js';
import { StreamControl } from '../../redis/control/stream-control.js';
import type { Stream } from '../../redis/namespace/keys.js';
import { RecordedGroup } from '../groups/recorded-group.js';
import { readEntry } from '../topics/entries.js';

/** The entry with an ID, or with `topic[:partition]/id`. */
export async function findId(env: BusEnv, topic: Topic, text: string) {
  const ref = parseEventRef(text);
  if (!ref) return undefined;
  for (const stream of env.topics.streams(topic)) {
    const entry = mayBeIn(ref, stream) && (await readEntry(env, stream, ref.id));
    if (entry) return { stream, id: ref.id, entry };
  }
  return undefined;
}

/** Looks among commands and the topic's known types, inside its dedup window. */
export async function findBusinessId(env: BusEnv, topic: Topic, businessId: string) {
  const [groups, known] = await Promise.all([RecordedGroup.list(env, topic.name), env.types.of(topic.name)]);
  for (const stream of env.topics.streams(topic)) {
    const lists = await Promise.all(groups.map(({ storedAs }) => new GroupControl(env, stream, storedAs).types()));
    const types = new Set([...lists.flat(), ...Object.keys(known)]);
    const fields = [...[...types].toSorted().map((type) => dedupField(type, businessId)), commandField(businessId)];
    for (const id of await firstPublished(env, stream, fields)) {
      const entry = await readEntry(env, stream, id);
      if (entry) return { stream, id, entry };
    }
  }
  return undefined;
}

/** After a loss of Redis only the archive has the records. */
async function firstPublished(env: BusEnv, stream: Stream, fields: string[]): Promise<string[]> {
  const { redis, archive, log, recent } = env;
  const control = new StreamControl(redis, stream);
  const ids = (await Promise.all(fields.map((field) => control.firstPublished(field)))).filter(
    (id) => id !== undefined,
  );
  if (ids.length > 0 || log === recent || !archive.given || !waitsForArchive(stream.topic)) return ids;
  const records = await archive.ask(({ streams }) =>
    Promise.all(fields.map((field) => streams.token(stream, BUSINESS_ID + field))),
  );
  return records.flatMap((record) => record?.split(' ')[0] ?? []);
}
