/** A class whose instances are events. The library never calls its constructor. */
export type EventClass<Event extends object = object> = abstract new (...args: never[]) => Event;

/** What `@EventType` was given, unchecked. */
export interface Declared {
  type: string;
  formerly?: readonly string[];
  topic?: string;
  schema?: number;
}

const declarations = new WeakMap<EventClass, Declared>();
/** The current event classes, each with the number of boots that happened before it was loaded. */
const loaded = new Map<EventClass, number>();
let boots = 0;

/** A class that is loaded again, as by a hot reload, replaces its old version, whose name or schema may differ. */
export function declareEvent(eventClass: EventClass, declared: Declared): void {
  for (const [other, bootsBefore] of loaded) {
    const { topic, type, schema = 1 } = declarations.get(other)!;
    if (topic !== declared.topic || type !== declared.type) continue;
    const [sameName, sameSchema] = [other.name === eventClass.name, schema === (declared.schema ?? 1)];
    if (bootsBefore < boots ? sameName || sameSchema : sameName && sameSchema) loaded.delete(other);
  }
  declarations.set(eventClass, declared);
  loaded.set(eventClass, boots);
}

export function noteBoot(): void {
  boots++;
}

/** Forgets a faulty class. Using the class still fails, but it cannot fail later boots once it has been fixed. */
export function unload(eventClass: EventClass): void {
  loaded.delete(eventClass);
}

export function declarationOf(eventClass: unknown): Declared | undefined {
  return declarations.get(eventClass as EventClass);
}

export function isEventClass(value: unknown): value is EventClass {
  return declarations.has(value as EventClass);
}

/** Every event class that this process has loaded, with what it declares. */
export function loadedEventClasses(): [EventClass, Declared][] {
  return Array.from(loaded.keys(), (eventClass) => [eventClass, declarations.get(eventClass)!]);
}
