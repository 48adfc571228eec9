import { defaultMetadataStorage } from 'class-transformer/cjs/storage.js';
import { type Class, lineage } from '../marks.js';
import { isEventClass, loadedEventClasses } from './event-type.js';

/** Something that is legal, but most likely a mistake. */
export interface LikelyMistake {
  fields: object;
  message: string;
}

/** Classes that declare the same type, topic and schema, as when a decorator was pasted. */
export function* twinClasses(): Generator<LikelyMistake> {
  const namesOf = new Map<string, string[]>();
  for (const [{ name }, { topic, type, schema = 1 }] of loadedEventClasses()) {
    const stored = JSON.stringify({ topic, type, schema });
    namesOf.set(stored, [...(namesOf.get(stored) ?? []), name]);
  }
  for (const [stored, classes] of namesOf) {
    if (classes.length === 1) continue;
    const message = `${classes.join(' and ')} are stored as one type, so readers take each for the other. Give each its own @EventType`;
    yield { fields: { ...(JSON.parse(stored) as object), classes }, message };
  }
}

/** Subclasses with a type of their own, which a reader of their base does not get. */
export function* unreadSubclasses(reader: string, read: readonly unknown[]): Generator<LikelyMistake> {
  const events = loadedEventClasses();
  const types = new Set(
    events.filter(([eventClass]) => read.includes(eventClass)).map(([, { topic, type }]) => `${topic} ${type}`),
  );
  for (const [eventClass, { topic, type }] of events) {
    const base = read.filter(isEventClass).find((one) => eventClass.prototype instanceof one);
    if (!base || types.has(`${topic} ${type}`)) continue;
    const message = `${reader} reads ${base.name}, but not its subclass ${eventClass.name}, which has a type of its own. Name that too`;
    yield { fields: { type }, message };
  }
}

/** Decorators of class-transformer that the bus does not apply. */
export function* ignoredTransforms(): Generator<LikelyMistake> {
  for (const [eventClass] of loadedEventClasses()) {
    const ignored = ignoredDecorators(eventClass);
    if (ignored.length === 0) continue;
    const message = `${eventClass.name} has ${ignored.join(', ')}, but events are stored and read as they are. Convert values before publishing, or in an "upcast"`;
    yield { fields: { class: eventClass.name }, message };
  }
}

function ignoredDecorators(target: Class): string[] {
  const {
    _transformMetadatas: transforms,
    _excludeMetadatas: excludes,
    _exposeMetadatas: exposes,
  } = defaultMetadataStorage;
  return [...lineage(target)].flatMap((owner) => [
    ...Array.from(transforms.get(owner)?.keys() ?? [], (property) => `@Transform on ${property}`),
    ...Array.from(excludes.get(owner)?.keys() ?? [], (property) => `@Exclude on ${property ?? 'the class'}`),
    ...[...(exposes.get(owner) ?? [])].flatMap(([property, { options }]) =>
      options.name ? [`@Expose with a name on ${property}`] : [],
    ),
  ]);
}
