import type { Output, Status } from './api.js';
import { total } from './format.js';

export type Catalog = Output<'catalog'>;
type ServiceName = Catalog['services'][number]['name'];

/** One reader at the end of an arrow. Its figures are those of the arrow's topics, whoever has published to them. */
export interface ArrowReader {
  kind: string;
  name: string;
  lag: number;
  dead: number;
}

/** The types that go from one service to another. `from` is undefined for those that no service has published. */
export interface Arrow {
  from: ServiceName | undefined;
  to: ServiceName;
  types: string[];
  readers: ArrowReader[];
}

export const FAR_BEHIND = 1_000;

/** Those with dead letters come first, and then those that are far behind. */
export function arrowsOf({ types }: Catalog, status: Status): Arrow[] {
  type Draft = Pick<Arrow, 'from' | 'to'> & { types: Set<string>; topics: Map<string, Set<string>> };
  const drafts = new Map<string, Draft>();
  for (const { topic, type, publishers, readers } of types) {
    for (const from of publishers.length > 0 ? publishers.map(({ service }) => service) : [undefined]) {
      for (const { service: to, kind, name } of readers) {
        const [id, reader] = [JSON.stringify({ from, to }), `${kind} ${name}`];
        const draft = drafts.get(id) ?? { from, to, types: new Set(), topics: new Map() };
        drafts.set(id, draft);
        draft.types.add(type);
        draft.topics.set(reader, (draft.topics.get(reader) ?? new Set()).add(topic));
      }
    }
  }
  const arrows = Array.from(drafts.values(), ({ from, to, types: names, topics }) => ({
    from,
    to,
    types: [...names],
    readers: Array.from(topics, ([reader, read]) => figuresOf(reader, read, status)),
  }));
  return arrows.sort(byTrouble((arrow) => arrow.readers));
}

export function byTrouble<Item>(readersOf: (item: Item) => ArrowReader[]): (a: Item, b: Item) => number {
  // Only by these steps, so that the map holds still while its figures change.
  const rank = (item: Item) =>
    total(readersOf(item), 'dead') > 0 ? 2 : total(readersOf(item), 'lag') >= FAR_BEHIND ? 1 : 0;
  return (a, b) => rank(b) - rank(a);
}

function figuresOf(reader: string, topics: ReadonlySet<string>, { groups, projections }: Status): ArrowReader {
  const [kind, name] = reader.split(' ') as [string, string];
  if (kind === 'projection')
    return { kind, name, lag: projections.find((one) => one.name === name)?.lag ?? 0, dead: 0 };
  const rows = kind === 'aggregate' ? [] : groups.filter((group) => group.name === name && topics.has(group.topic));
  return { kind, name, lag: total(rows, 'lag') + total(rows, 'waiting'), dead: total(rows, 'dead') };
}
