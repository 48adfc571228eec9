import type { ArchiveAccess } from '../../core/archiving/archive-access.js';
import type { GroupSave } from '../../core/archiving/ports.js';
import type { TopicRecord } from '../../core/topic.js';
import type { Registry } from '../namespace/registry.js';
import { archiveOfFormat2 } from './to-format-3.js';

/** What format 2 kept in the archive beside a stream's entries. */
interface Notes {
  topic?: TopicRecord;
  groups?: { name: string; record: object; place: NotedPlace }[];
}

interface NotedPlace {
  cursor: string;
  unfinished?: [id: string, gate: string, ledgerField: string][];
  dead?: { id: string; holds?: boolean; letter: object }[];
  types?: Record<string, string>;
  paused?: boolean;
}

/**
 * Turns format 2's notes into topic records and saved groups, which are used only if Redis has lost its own. Any number
 * of processes may do so at once.
 */
export async function adoptNotes(archive: ArchiveAccess, registry: Registry): Promise<void> {
  const streams = await archive.ask((store) => store.streams.list());
  for (const { topic, partition, notes: json } of streams) {
    if (json === undefined) continue;
    const notes = JSON.parse(json) as Notes;
    const partitions = streams.filter((stream) => stream.topic === topic).length;
    const noted = { partitions, ...notes.topic };
    const inRedis = await registry.read<TopicRecord>('topic', topic);
    const record = inRedis?.archive ? inRedis : { ...noted, archive: archiveOfFormat2(topic, noted) };
    await archive.ask(async ({ records, groups, streams: stored }) => {
      await records.swap('topic', topic, undefined, { json: JSON.stringify(record) });
      for (const group of notes.groups ?? []) await groups.save({ topic, partition, ...saveOf(group) });
      await stored.clearNotes(topic, partition);
    });
  }
}

function saveOf({ name, record, place }: NonNullable<Notes['groups']>[number]): Omit<GroupSave, 'topic' | 'partition'> {
  const { cursor, paused, types = {}, unfinished: running, dead = [] } = place;
  return {
    name,
    // Revision 0 counts as no save, so a group that exists in Redis is treated as newer.
    revision: '0 notes',
    after: undefined,
    place: JSON.stringify({ state: { cursor, ...(paused && { paused: '1' }) }, types, running }),
    record: JSON.stringify(record),
    whole: true,
    rows: new Map(dead.map(({ id, holds, letter }) => [`d${id}`, JSON.stringify({ letter, holds })])),
  };
}
