import { configError, quote } from '../errors.js';
import { type EventClass, isEventClass, loadedEventClasses, noteBoot, unload } from './declarations.js';
import { definitionOf } from './event-type.js';

/** Something that reads events, such as `Group "billing"`, and the classes that it names. */
export type Readers = ReadonlyMap<string, readonly unknown[]>;

/** Runs at boot. Fails with `INVALID_CONFIG` if a loaded event class is faulty or a reader would get wrong events. */
export function checkLoadedEvents(readers: Readers): void {
  noteBoot();
  const errors = loadedEventClasses().flatMap(([eventClass]) => {
    try {
      return definitionOf(eventClass) && [];
    } catch (error) {
      return [error];
    }
  });
  if (errors.length > 0) throw errors[0];
  const read = [...readers.values()].flat().filter(isEventClass);
  refuseTwins([...new Set([...loadedEventClasses().map(([eventClass]) => eventClass), ...read])]);
  for (const [reader, classes] of readers) refuseUnreadSubclasses(reader, classes.filter(isEventClass));
}

/** Refuses two classes with different names but the same type, topic and schema, as after pasting a decorator. */
function refuseTwins(classes: readonly EventClass[]): void {
  const firsts = new Map<string, EventClass>();
  const twins = classes.flatMap((eventClass) => {
    const { topic, type, schema } = definitionOf(eventClass);
    const stored = `${topic} ${type} ${schema}`;
    const first = firsts.get(stored) ?? eventClass;
    firsts.set(stored, first);
    return first.name === eventClass.name ? [] : { first, second: eventClass, type };
  });
  for (const { second } of twins) unload(second);
  if (twins.length === 0) return;
  const { first, second, type } = twins[0]!;
  throw configError(
    'bad-wiring',
    `${first.name} and ${second.name} are both stored as ${quote(type)}, so readers would take each for the other. Give each its own type, or use one class.`,
  );
}

export function refuseUnreadSubclasses(reader: string, read: readonly EventClass[]): void {
  const types = new Set(
    read.map((one) => definitionOf(one)).flatMap(({ topic, names }) => names.map((name) => `${topic} ${name}`)),
  );
  for (const [eventClass, { topic, type }] of loadedEventClasses()) {
    const base = read.find((one) => eventClass.prototype instanceof one);
    if (!base || definitionOf(eventClass).names.some((name) => types.has(`${topic} ${name}`))) continue;
    throw configError(
      'bad-wiring',
      `${reader} reads ${base.name}, and would pass over its subclass ${eventClass.name}, which is stored as ${quote(type)}. Name the subclass too. If it should not be read, move the shared fields to a base class without @EventType.`,
    );
  }
}
