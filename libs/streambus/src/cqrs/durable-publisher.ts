import type { AsyncContext, IEventPublisher } from '@nestjs/cqrs';
import { isEvent } from '../core/events/event-type.js';
import type { StreamBus } from '../core/stream-bus.js';
import type { UnawaitedWork } from './unawaited-work.js';

/** The publisher that the `EventBus` had, with all its own members, but for what `DurablePublisher` does in its place. */
export function durablePublisher(bus: StreamBus, inMemory: IEventPublisher, unawaited: UnawaitedWork): IEventPublisher {
  const durable = new DurablePublisher(bus, inMemory, unawaited);
  return new Proxy(inMemory, {
    get(target, member) {
      const owner = member === 'publish' || member === 'publishAll' ? durable : target;
      const value: unknown = Reflect.get(owner, member);
      return typeof value === 'function' && member !== 'constructor' ? (value.bind(owner) as unknown) : value;
    },
  });
}

/** Stores `@EventType` events, and leaves the others to the publisher that the `EventBus` had. */
class DurablePublisher implements IEventPublisher {
  constructor(
    private readonly bus: StreamBus,
    private readonly inMemory: IEventPublisher,
    private readonly unawaited: UnawaitedWork,
  ) {}

  publish(event: object, dispatcher?: unknown, asyncContext?: AsyncContext): unknown {
    if (!isEvent(event)) return this.inMemory.publish(event, dispatcher, asyncContext);
    return this.watched(event, this.bus.publish(event, optionsOf(dispatcher)));
  }

  publishAll(events: object[], dispatcher?: unknown, asyncContext?: AsyncContext): unknown {
    // Copies, since an aggregate empties its list as soon as this returns.
    const durable = events.filter(isEvent);
    const others = events.filter((event): boolean => !isEvent(event));
    const stored = durable[0] && this.watched(durable[0], this.bus.publishAll(durable, optionsOf(dispatcher)));
    if (stored && others.length === 0) return stored;
    const sent: unknown = this.inMemory.publishAll
      ? this.inMemory.publishAll(others, dispatcher, asyncContext)
      : others.map((event): unknown => this.inMemory.publish(event, dispatcher, asyncContext));
    return stored ?? sent;
  }

  private watched<Result>(event: object, publishing: Promise<Result>): Promise<Result> {
    this.unawaited.add(event, publishing);
    return publishing;
  }
}

// A plain object holds publish options. An aggregate passes itself in the same place.
function optionsOf(dispatcher: unknown): object {
  if (typeof dispatcher !== 'object' || dispatcher === null) return {};
  const prototype = Reflect.getPrototypeOf(dispatcher);
  const isPlain = !prototype || !Reflect.getPrototypeOf(prototype);
  return isPlain && !('getUncommittedEvents' in dispatcher) ? dispatcher : {};
}
