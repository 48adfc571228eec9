import type { AsyncContext, IEventPublisher } from '@nestjs/cqrs';
import { isEvent } from '../core/events/event-type.js';
import type { StreamBus } from '../core/stream-bus.js';
import type { UnawaitedWork } from './unawaited-work.js';

/** Stores `@EventType` events. Other events, and all other members, are left to the publisher that the `EventBus` had. */
export function durablePublisher(bus: StreamBus, inMemory: IEventPublisher, unawaited: UnawaitedWork): IEventPublisher {
  function publish(event: object, dispatcher?: unknown, asyncContext?: AsyncContext): unknown {
    if (!isEvent(event)) return inMemory.publish(event, dispatcher, asyncContext);
    return watched(event, bus.publish(event, optionsOf(dispatcher)));
  }

  function publishAll(events: object[], dispatcher?: unknown, asyncContext?: AsyncContext): unknown {
    // Copies, since an aggregate empties its list as soon as this returns.
    const durable = events.filter(isEvent);
    const others = events.filter((event): boolean => !isEvent(event));
    const stored = durable[0] && watched(durable[0], bus.publishAll(durable, optionsOf(dispatcher)));
    if (stored && others.length === 0) return stored;
    const sent: unknown = inMemory.publishAll
      ? inMemory.publishAll(others, dispatcher, asyncContext)
      : others.map((event): unknown => inMemory.publish(event, dispatcher, asyncContext));
    return stored ?? sent;
  }

  function watched<Result>(event: object, publishing: Promise<Result>): Promise<Result> {
    unawaited.add(event, publishing);
    return publishing;
  }

  return new Proxy(inMemory, {
    get(target, member) {
      if (member === 'publish') return publish;
      if (member === 'publishAll') return publishAll;
      const value: unknown = Reflect.get(target, member);
      return typeof value === 'function' && member !== 'constructor' ? (value.bind(target) as unknown) : value;
    },
  });
}

// A plain object holds publish options. An aggregate passes itself in the same place.
function optionsOf(dispatcher: unknown): object {
  if (typeof dispatcher !== 'object' || dispatcher === null) return {};
  const prototype = Reflect.getPrototypeOf(dispatcher);
  const isPlain = !prototype || !Reflect.getPrototypeOf(prototype);
  return isPlain && !('getUncommittedEvents' in dispatcher) ? dispatcher : {};
}
