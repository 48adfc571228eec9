import { type ReaderKind, type ReaderRecord, runBy, typesRead } from '../../core/catalog/build.js';
import { type Contents, type StoredBuild, UNNAMED } from '../../core/catalog/contents.js';
import { isSameType, type TypeShape } from '../../core/catalog/type-shape.js';
import type { BusEnv } from '../../redis/bus-env.js';
import { CatalogStore } from '../../redis/catalog/catalog-store.js';

/** The services of a namespace, and the event types that go between them. */
export interface Catalog {
  /** In alphabetical order. */
  services: CatalogService[];
  /** By topic and name. */
  types: CatalogType[];
}

/**
 * One service. The entry with the name null stands for all applications that set no `service`.
 *
 * @inline
 */
export interface CatalogService {
  name: string | null;
  /** `'down'`: no process runs, but the service is expected back. `'retired'`: an operator has marked it as gone. */
  state: 'up' | 'down' | 'retired';
  processes: number;
  /** When the service last had a process, as an ISO time. Absent if Redis has lost that record. */
  lastSeen?: string;
  /** Its groups, sagas, projections and aggregates. */
  readers: { kind: ReaderKind; name: string }[];
}

/** An event type, and who uses it. @inline */
export interface CatalogType {
  topic: string;
  /** The type's current name. */
  type: string;
  /** The type's former names. */
  formerly: string[];
  /** The highest schema version that any service knows. */
  schema: number;
  /** The paths of the fields that a publisher encrypts. */
  personal: string[];
  /** The services that have published it. */
  publishers: { service: string | null; schema: number }[];
  /** The type's readers, each with the highest schema version that all its builds know. */
  readers: { service: string | null; kind: ReaderKind; name: string; schema: number }[];
}

/** A reader as one build has it. */
export interface Reading {
  build: StoredBuild;
  reader: ReaderRecord;
}

export async function readCatalog(env: BusEnv): Promise<Catalog> {
  const contents = await new CatalogStore(env).read();
  const readings = await readingsOf(env, contents);
  const names = new Set([...contents.builds.map(({ service }) => service), ...contents.owners.values()]);
  return {
    services: [...names].toSorted().map((name) => serviceOf(name, contents, readings)),
    types: typesOf(contents, readings),
  };
}

/** Each existing reader, as its service's live builds define it, or else as the newest build that had it did. */
export async function readingsOf({ registry }: BusEnv, { builds, owners }: Contents): Promise<Reading[]> {
  const lists = (['group', 'projection'] as const).map(async (kind) =>
    Array.from((await registry.list(kind)).keys(), (name) => `${kind}:${name}`),
  );
  const exists = new Set((await Promise.all(lists)).flat());
  const [readings, listed] = [[] as Reading[], new Set<string>()];
  for (const build of builds.toSorted((a, b) => Math.sign(b.processes.length) - Math.sign(a.processes.length))) {
    const isLive = build.processes.length > 0;
    for (const reader of build.readers.filter(({ runs }) => runs)) {
      const { record, name } = reader;
      const owner = record === undefined ? undefined : owners.get(record);
      // After a hand-over, use the old owner's definition until the new owner has booted with the reader.
      const isInTransit =
        !isLive &&
        owner !== undefined &&
        !builds.some((other) => other.service === owner && runBy(other).some((one) => one.record === record));
      const service = isInTransit ? owner : build.service;
      const id = `${service} ${record ?? name}`;
      // After a loss of Redis, the owner record is the only sign that a stopped service's reader exists.
      const remains = record === undefined || (owner === undefined ? exists.has(record) : owner === service);
      if (isLive || (remains && !listed.has(id))) readings.push({ build: { ...build, service }, reader });
      listed.add(id);
    }
  }
  return readings;
}

const shown = (service: string) => (service === UNNAMED ? null : service);

function serviceOf(name: string, { builds, retired, seenAt }: Contents, readings: readonly Reading[]): CatalogService {
  const processes = builds.reduce((sum, build) => sum + (build.service === name ? build.processes.length : 0), 0);
  const own = readings.filter(({ build }) => build.service === name).map(({ reader }) => reader);
  const readers = new Map(own.map(({ kind, name: reader }) => [`${kind} ${reader}`, { kind, name: reader }]));
  return {
    name: shown(name),
    state: processes > 0 ? 'up' : retired.has(name) ? 'retired' : 'down',
    processes,
    ...(seenAt.has(name) && { lastSeen: new Date(seenAt.get(name)!).toISOString() }),
    readers: [...readers.keys()].toSorted().map((id) => readers.get(id)!),
  };
}

function typesOf({ published }: Contents, readings: readonly Reading[]): CatalogType[] {
  const read = readings.flatMap(({ build, reader }) =>
    typesRead(build, reader).map((shape) => ({ service: build.service, reader, shape })),
  );
  const types: { shape: TypeShape; entry: CatalogType }[] = [];
  const entryOf = (shape: TypeShape) => types.find((type) => isSameType(type.shape, shape))?.entry;
  // The shape with the most names has the type's current name.
  for (const { shape } of [...published, ...read].toSorted((a, b) => b.shape.names.length - a.shape.names.length)) {
    const { topic, type, names, schema } = shape;
    const formerly = names.filter((name) => name !== type);
    const entry = entryOf(shape);
    if (entry) entry.schema = Math.max(entry.schema, schema);
    else types.push({ shape, entry: { topic, type, formerly, schema, personal: [], publishers: [], readers: [] } });
  }
  for (const { service, shape } of published.toSorted((a, b) => a.service.localeCompare(b.service))) {
    const entry = entryOf(shape)!;
    entry.publishers.push({ service: shown(service), schema: shape.schema });
    entry.personal = [...new Set([...entry.personal, ...(shape.personal ?? [])])];
  }
  const order = ({ service, reader, shape }: (typeof read)[number]) =>
    `${service} ${reader.name} ${shape.schema.toString().padStart(6)}`;
  for (const { service, reader, shape } of read.toSorted((a, b) => (order(a) < order(b) ? -1 : 1))) {
    const [{ readers }, { kind, name }] = [entryOf(shape)!, reader];
    if (!readers.some((one) => one.service === shown(service) && one.kind === kind && one.name === name))
      readers.push({ service: shown(service), kind, name, schema: shape.schema });
  }
  return types.map(({ entry }) => entry).sort((a, b) => a.topic.localeCompare(b.topic) || a.type.localeCompare(b.type));
}
