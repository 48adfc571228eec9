import type { DeadLetter } from '../core/consuming/dead-letter.js';
import { quote, StreamBusError } from '../core/errors.js';
import type { EventClass } from '../core/events/declarations.js';
import type { EncodedEvent, EventMeta } from '../core/events/entry.js';
import { byEveryName, definitionOf, definitionsOfTopic } from '../core/events/event-type.js';
import { toKey } from '../core/events/identifier.js';
import { type Duration, duration, parseOptions } from '../core/options.js';
import { SubjectErased } from '../core/personal/subject-erased.js';
import { isSagaEntry } from '../core/sagas/history.js';
import type { GroupReader } from './group-reader.js';
import { type OfflineBus, readAs } from './offline-bus.js';

/**
 * What a test gets from `StreamBusTestingModule`: it lists what was sent, and delivers events on request. The lists
 * hold copies, as a handler would get them. Pass an event class to list only its events.
 */
export class TestBus {
  /** @internal */
  constructor(private readonly offline: OfflineBus) {}

  /** The current time on the test's clock. */
  get now(): Date {
    return new Date(this.offline.env.clock.now());
  }

  /** The stored events, oldest first. A duplicate is not stored. */
  published<Event extends object = object>(eventClass?: EventClass<Event>): Event[] {
    return choose(this.offline, this.own(this.offline.recording.entries), eventClass).map(({ event }) => event);
  }

  /** The schedules that wait, earliest first. */
  scheduled<Event extends object = object>(
    eventClass?: EventClass<Event>,
  ): { scheduleId: string; event: Event; meta: EventMeta; dueAt: Date }[] {
    return choose(this.offline, this.own(this.offline.schedules.list()), eventClass).map(
      ({ scheduleId, event, meta, dueMs }) => {
        return { scheduleId, event, meta, dueAt: new Date(dueMs) };
      },
    );
  }

  /** The broadcasts, oldest first. */
  broadcasts<Event extends object = object>(eventClass?: EventClass<Event>): Event[] {
    const sent = this.offline.broadcasts.map((encoded) => ({ encoded }));
    return choose(this.offline, sent, eventClass).map(({ event }) => event);
  }

  /**
   * Publishes `events`, then delivers every undelivered event to projections, groups and listeners, one at a time,
   * including the events that those publish. With `realistic: false` it rejects with the first failure; if the group
   * would retry the event, the next call is that retry.
   */
  async deliver(...events: object[]): Promise<void> {
    await this.offline.bus.publishAll(events);
    await this.offline.deliver();
  }

  /**
   * Calls `deliver`, then publishes and delivers each waiting schedule in due order, unless a handler has cancelled it
   * by then. Schedules created meanwhile wait for the next call. Fails as `deliver` does.
   */
  async deliverScheduled(): Promise<void> {
    await this.offline.deliver();
    for (const schedule of this.offline.schedules.list()) {
      await this.offline.fire(schedule);
      await this.offline.deliver();
    }
  }

  /**
   * Moves the clock on, and delivers in order all that comes due: schedules, deadlines, recurring events and retries.
   * Fails as `deliver` does.
   */
  async advance(by: Duration): Promise<void> {
    await this.offline.advance(parseOptions(duration, by, 'TestBus.advance'));
  }

  /** Makes the subject's `@Personal` fields null, in events, schedules and sagas, and delivers `SubjectErased`. */
  async erase(subject: string | number): Promise<void> {
    const name = toKey(subject);
    await this.offline.env.personal.keys.destroy(name);
    await this.deliver(new SubjectErased(name));
  }

  /** The dead letters of one group or saga, or by default of all, oldest first. */
  deadLetters(group?: string): DeadLetter[] {
    return this.groups(group).flatMap((reader) => reader.deadLetters());
  }

  /** Runs the dead letters of one group (by default, of all) again with fresh attempts. Returns how many there were. */
  redrive(group?: string): Promise<number> {
    return this.release(group, 'redrive');
  }

  /**
   * Discards the dead letters of one group (by default, of all), and delivers the events that waited behind them.
   * Returns how many were discarded.
   */
  skip(group?: string): Promise<number> {
    return this.release(group, 'skip');
  }

  private async release(group: string | undefined, action: 'redrive' | 'skip'): Promise<number> {
    const count = this.groups(group).reduce((sum, reader) => sum + reader.release(action), 0);
    await this.offline.deliver();
    return count;
  }

  private groups(name: string | undefined): readonly GroupReader[] {
    const found = this.offline.groups.filter(({ definition }) => name === undefined || definition.name === name);
    if (name === undefined || found.length > 0) return found;
    throw new StreamBusError('NOT_FOUND', `The testing module has no group or saga ${quote(name)}. Provide its class.`);
  }

  /** Leaves out the entries of sagas' histories. */
  private own<Item extends { encoded: EncodedEvent }>(items: readonly Item[]): Item[] {
    return items.filter(({ encoded }) => !isSagaEntry(encoded));
  }
}

function choose<Item extends { encoded: EncodedEvent }, Event extends object>(
  { recording }: OfflineBus,
  items: readonly Item[],
  eventClass: EventClass<Event> | undefined,
) {
  const wanted = eventClass && definitionOf(eventClass, 'TestBus');
  return items
    .filter(({ encoded }) => !wanted || (encoded.topic === wanted.topic && wanted.names.includes(encoded.type)))
    .map((item) => {
      const { topic, type } = item.encoded;
      const { event, meta } = readAs(
        wanted ?? byEveryName(definitionsOfTopic(topic).values()).get(type)!,
        recording.opened(item.encoded),
      );
      return { ...item, event: event as Event, meta };
    });
}
