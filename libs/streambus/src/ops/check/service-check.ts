import { holdsBusState } from '../../core/archiving/bus-topics.js';
import { type BuildRecord, type ReaderRecord, typesRead } from '../../core/catalog/build.js';
import { collisionFault, ownerFault } from '../../core/catalog/collisions.js';
import { type Difference, differences } from '../../core/catalog/compare.js';
import { type Contents, describeService, UNNAMED } from '../../core/catalog/contents.js';
import { isSameType, shapeOfType, type TypeShape } from '../../core/catalog/type-shape.js';
import { loadedDefinitions } from '../../core/events/event-type.js';
import type { BusEnv } from '../../redis/bus-env.js';
import { CatalogStore } from '../../redis/catalog/catalog-store.js';
import { readingsOf } from '../catalog/catalog.js';
import type { Mismatch } from './mismatch.js';

/** A publisher or a reader of an event type. */
interface End {
  service: string;
  shape: TypeShape;
  /** Nobody has published the type, and this service reads it. So it is not known to be a publisher. */
  mayOnlyRead?: boolean;
}

type ReadingEnd = End & { reader: ReaderRecord; build: BuildRecord };

/** Compares a build, as publisher and as reader, with the catalog's other services, including those that are down. */
export async function checkServices(env: BusEnv, service: string, build: BuildRecord): Promise<Mismatch[]> {
  const contents = await new CatalogStore(env).read();
  const isOther = (name: string) => name !== service && !contents.retired.has(name);
  // Before it had a name, this service was among the unnamed.
  const isFormerSelf = (name: string, { record, kind, name: reader }: ReaderRecord) =>
    name === UNNAMED &&
    build.readers.some((own) => (record ? own.record === record : own.kind === kind && own.name === reader));
  const others = (await readingsOf(env, contents))
    .filter((one) => isOther(one.build.service) && !isFormerSelf(one.build.service, one.reader))
    .flatMap((one) => endsOf(one.build.service, one.build, one.reader));
  const own = build.readers.flatMap((reader) => endsOf(service, build, reader));
  const loaded = loadedDefinitions()
    .filter(({ topic }) => !holdsBusState(topic))
    .map((definition) => shapeOfType(definition, 'output'));
  const publishing = loaded
    .filter((shape) => mayPublish(service, shape, contents))
    .map((shape): End => {
      const isRead = own.some((end) => isSameType(end.shape, shape));
      return { service, shape, mayOnlyRead: isRead && !contents.published.some((one) => isSameType(one.shape, shape)) };
    });
  const published = contents.published.filter((one) => isOther(one.service));

  const refusal = ownerFault(service, build, contents) ?? collisionFault(service, build, contents);
  const all: Mismatch[] = [
    ...(refusal ? [{ kind: 'refused-boot' as const, breaks: true, message: refusal.message }] : []),
    ...between(publishing, others),
    ...between(published, own),
    ...dropped(service, loaded, contents, others),
    ...unheard(service, own, contents),
  ];
  return [...new Map(all.map((one) => [one.message, one])).values()];
}

function endsOf(service: string, build: BuildRecord, reader: ReaderRecord): ReadingEnd[] {
  return typesRead(build, reader).map((shape) => ({ service, shape, reader, build }));
}

/** Whether the service has published the type, or no service has yet. */
function mayPublish(service: string, shape: TypeShape, { published }: Contents): boolean {
  const publishers = published.filter((one) => isSameType(one.shape, shape));
  return publishers.length === 0 || publishers.some((one) => one.service === service);
}

function between(publishers: readonly End[], readers: readonly ReadingEnd[]): Mismatch[] {
  return publishers.flatMap((publisher) =>
    readers
      .filter(({ shape }) => isSameType(shape, publisher.shape))
      .flatMap((end) =>
        differences(publisher.shape, end.shape, end.build.personal).map((one) =>
          mismatch(
            publisher,
            end,
            publisher.mayOnlyRead
              ? { ...one, breaks: false, cause: `if that service publishes it, ${one.cause}` }
              : one,
          ),
        ),
      ),
  );
}

/** Types that the service has published but no longer has a class for. A new type on their topic means a rename. */
function dropped(
  service: string,
  loaded: readonly TypeShape[],
  contents: Contents,
  readers: readonly ReadingEnd[],
): Mismatch[] {
  const known = [...contents.published.map(({ shape }) => shape), ...contents.builds.flatMap(({ types }) => types)];
  const gone = contents.published.filter(
    (one) => one.service === service && !loaded.some((shape) => isSameType(shape, one.shape)),
  );
  return gone.flatMap((publisher) => {
    const { topic, type } = publisher.shape;
    const added = loaded.find((shape) => shape.topic === topic && !known.some((one) => isSameType(one, shape)));
    const moved = loaded.find((shape) => isSameType({ ...shape, topic }, publisher.shape));
    const difference = moved
      ? {
          breaks: true,
          cause: `this build has it on the topic "${moved.topic}"`,
          remedy: 'Keep its topic, or have the reader handle it on the new one first',
        }
      : {
          breaks: added !== undefined,
          cause: `this build has no class for it${added ? `, and has the new type "${added.type}"` : ''}`,
          remedy: `If it was renamed, list it in "formerly". If it is no longer published, run "streambus service forget ${service || '--unnamed'} --type ${type}"`,
        };
    return readers
      .filter(({ shape }) => isSameType(shape, publisher.shape))
      .map((end) => mismatch(publisher, end, difference));
  });
}

/** Like `dropped`, for a reader that has replaced a published type with one that no service publishes. */
function unheard(service: string, own: readonly ReadingEnd[], { builds, published, retired }: Contents): Mismatch[] {
  const deployed = builds.find((build) => build.service === service);
  const before = deployed?.readers.flatMap((reader) => endsOf(service, deployed, reader)) ?? [];
  const isRead = (ends: readonly ReadingEnd[], { reader, shape }: ReadingEnd) =>
    ends.some((end) => end.reader.name === reader.name && isSameType(end.shape, shape));
  return before
    .filter((old) => !isRead(own, old))
    .flatMap((old) => {
      const isInItsPlace = (end: ReadingEnd) =>
        end.reader.name === old.reader.name && end.shape.topic === old.shape.topic;
      const added = own.find(
        (end) =>
          isInItsPlace(end) && !isRead(before, end) && !published.some(({ shape }) => isSameType(shape, end.shape)),
      );
      const publisher = published.find(
        (one) => one.service !== service && !retired.has(one.service) && isSameType(one.shape, old.shape),
      );
      if (!added || !publisher) return [];
      const cause = `the reader takes "${added.shape.type}" in its place, which no service has published`;
      return mismatch(publisher, added, {
        breaks: true,
        cause,
        remedy: 'If it was renamed, list the old name in "formerly"',
      });
    });
}

function mismatch(
  publisher: End,
  { service, reader }: ReadingEnd,
  { breaks, field, cause, remedy }: Difference,
): Mismatch {
  const { topic, type } = publisher.shape;
  const what = `${field ? `field "${field}" of ` : ''}"${type}" from ${describeService(publisher.service)}`;
  const who = `${reader.kind} "${reader.name}" of ${describeService(service)}`;
  return {
    kind: breaks ? 'incompatible' : 'unknown',
    breaks,
    message: `${breaks ? `The ${who} could not` : `It is not known whether the ${who} can`} read ${what}: ${cause}. ${remedy}.`,
    topic,
    type,
    field,
    publisher: publisher.service || null,
    reader: { service: service || null, kind: reader.kind, name: reader.name },
    remedy: `${remedy}.`,
  };
}
