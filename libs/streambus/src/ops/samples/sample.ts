import type { GroupStatus } from '../groups/group-status.js';
import type { TopicStatus } from '../topic-status.js';

/** In the order in which they are stored. The first three after the time are totals, and the others levels. */
export const SAMPLE_FIELDS = ['atMs', 'published', 'succeeded', 'failed', 'lag', 'waiting', 'dead'] as const;

/** One point of the dashboard's charts. */
export type Sample = Record<(typeof SAMPLE_FIELDS)[number], number>;

/** Of one group and its topics, or of the whole namespace. */
export function sampleOf(
  status: { topics: TopicStatus[]; groups: GroupStatus[] },
  atMs: number,
  group?: string,
): Sample {
  const rows = status.groups.filter(({ name }) => name === (group ?? name));
  const topics = status.topics.filter(({ name }) => group === undefined || rows.some(({ topic }) => topic === name));
  const sum = (field: keyof Sample & keyof GroupStatus) => rows.reduce((total, row) => total + row[field], 0);
  return {
    atMs,
    published: topics.reduce((total, { entriesAdded }) => total + entriesAdded, 0),
    succeeded: sum('succeeded'),
    failed: sum('failed'),
    lag: sum('lag'),
    waiting: sum('waiting'),
    dead: sum('dead'),
  };
}
