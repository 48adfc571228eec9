import { holdsBusState } from '../archiving/bus-topics.js';
import type { GroupDefinition } from '../consuming/group-definition.js';
import type { AggregateDefinition } from '../event-store/aggregate.js';
import type { EventDefinition } from '../events/event-type.js';
import type { ProjectionDefinition } from '../projecting/projection.js';
import type { PersonalAccess } from './compare.js';
import { shapeOfType, type TypeShape } from './type-shape.js';

/** The readers of a build: everything in it that reads events. */
export interface Build {
  groups: readonly GroupDefinition[];
  projections: readonly ProjectionDefinition[];
  aggregates: readonly AggregateDefinition[];
}

export type ReaderKind = 'group' | 'saga' | 'projection' | 'aggregate';

export interface ReaderRecord {
  kind: ReaderKind;
  name: string;
  /** The reader's kind and name in the registry, such as `group:billing`. An aggregate has none. */
  record?: string;
  /** The build's `consume` option lets it run. */
  runs: boolean;
  classes: readonly string[];
  /** The types that the reader reads, as indexes into `BuildRecord.types`. */
  types: number[];
}

/** What the catalog keeps of a build. */
export interface BuildRecord {
  readers: ReaderRecord[];
  types: TypeShape[];
  personal: PersonalAccess;
}

export function recordOfBuild(
  { groups, projections, aggregates }: Build,
  personal: PersonalAccess,
  runs: (name: string) => boolean,
): BuildRecord {
  const places = new Map<EventDefinition, number>();
  const typesOf = (definitions: Iterable<EventDefinition>) =>
    [...definitions]
      .filter(({ topic }) => !holdsBusState(topic))
      .map((definition) => places.get(definition) ?? places.set(definition, places.size).size - 1);
  const readers: ReaderRecord[] = [
    ...groups.map(({ name, storedAs, saga, classNames = [], handlers }) => ({
      kind: saga ? ('saga' as const) : ('group' as const),
      name,
      record: `group:${storedAs}`,
      runs: runs(name),
      classes: classNames,
      types: typesOf(
        [...handlers.values()].flatMap((ofTopic) => Array.from(ofTopic.values(), ({ definition }) => definition)),
      ),
    })),
    ...projections.map(({ name, className, events }) => ({
      kind: 'projection' as const,
      name,
      record: `projection:${name}`,
      runs: runs(name),
      classes: [className],
      types: typesOf([...events.values()].flatMap((ofTopic) => [...ofTopic.values()])),
    })),
    ...aggregates.map(({ target: { name }, events }) => ({
      kind: 'aggregate' as const,
      name,
      runs: true,
      classes: [name],
      types: typesOf(new Set(events.values())),
    })),
  ];
  return { readers, types: Array.from(places.keys(), (definition) => shapeOfType(definition, 'input')), personal };
}

export function typesRead({ types }: BuildRecord, reader: ReaderRecord): TypeShape[] {
  return reader.types.map((place) => types[place]!);
}

/** The groups, sagas and projections that a build runs. */
export function runBy({ readers }: BuildRecord): (ReaderRecord & { record: string })[] {
  return readers.filter(
    (reader): reader is ReaderRecord & { record: string } => reader.runs && reader.record !== undefined,
  );
}
