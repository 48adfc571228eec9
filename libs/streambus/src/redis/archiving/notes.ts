import type { TopicRecord } from '../../core/topic.js';
import type { GroupRecord } from '../consuming/group-record.js';
import { GroupControl } from '../control/group-control.js';
import type { GroupPlace } from '../control/replies.js';
import type { Stream } from '../namespace/keys.js';
import type { RedisEnv } from '../redis-env.js';

/** What the archive keeps of a stream beside its entries. */
export interface StreamNotes {
  topic: TopicRecord;
  groups: { name: string; record: GroupRecord; place: GroupPlace }[];
}

export async function readNotes({ redis, registry }: RedisEnv, stream: Stream): Promise<StreamNotes> {
  const { name: topic, decode: _, ...known } = stream.topic;
  const notes: StreamNotes = { topic: (await registry.read<TopicRecord>('topic', topic)) ?? known, groups: [] };
  for (const [name, record] of await registry.list<GroupRecord>('group')) {
    const place = record.topics.includes(topic) && (await new GroupControl(redis, stream, name).place());
    if (place) notes.groups.push({ name, record, place });
  }
  return notes;
}
