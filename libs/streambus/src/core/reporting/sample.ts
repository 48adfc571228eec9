/** In stored order. `published`, `succeeded` and `failed` are running totals; the last three are current levels. */
export const SAMPLE_FIELDS = ['atMs', 'published', 'succeeded', 'failed', 'lag', 'waiting', 'dead'] as const;

/** One point of the dashboard's charts. */
export type Sample = Record<(typeof SAMPLE_FIELDS)[number], number>;

type GroupFigure = Exclude<keyof Sample, 'atMs' | 'published'>;

/** What is sampled of a status. */
interface Figures {
  topics: { name: string; entriesAdded: number }[];
  groups: ({ name: string; topic: string } & Record<GroupFigure, number>)[];
}

/** A sample of one group and its topics, or of the whole namespace. */
export function sampleOf(status: Figures, atMs: number, group?: string): Sample {
  const rows = status.groups.filter(({ name }) => name === (group ?? name));
  const topics = status.topics.filter(({ name }) => group === undefined || rows.some(({ topic }) => topic === name));
  const sum = (field: GroupFigure) => rows.reduce((total, row) => total + row[field], 0);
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
