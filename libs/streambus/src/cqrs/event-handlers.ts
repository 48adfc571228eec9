import type { EventBus } from '@nestjs/cqrs';
import { type EventClass, isEventClass } from '../core/events/declarations.js';
import { definitionOf, loadedDefinitions } from '../core/events/event-type.js';
import type { Discovered } from '../nest/discovery/discovery.js';

// @nestjs/cqrs does not export its metadata keys.
const EVENTS_HANDLER_METADATA = '__eventsHandler__';

/** The classes that a provider's `@EventsHandler` names. */
export function namedEvents({ target }: Discovered): EventClass[] {
  return (Reflect.getMetadata(EVENTS_HANDLER_METADATA, target) ?? []) as EventClass[];
}

/** The `@EventType` classes that `eventBus` would pass to the provider: those it names, and subclasses that share their ID. */
export function storedEventsOf(found: Discovered, eventBus: EventBus): EventClass[] {
  const named = namedEvents(found);
  if (named.length === 0) return [];
  const idOf = (eventClass: EventClass) => eventBus['eventIdProvider'].getEventId(eventClass as never);
  const ids = new Set(named.map(idOf));
  const own = named.filter(isEventClass).map((eventClass) => definitionOf(eventClass));
  const inherited = loadedDefinitions().filter(
    ({ eventClass, topic, type }) =>
      ids.has(idOf(eventClass)) && !own.some((other) => other.topic === topic && other.type === type),
  );
  return [...new Set([...own, ...inherited])].map(({ eventClass }) => eventClass);
}
