import type { OnModuleDestroy, OnModuleInit } from '@nestjs/common';
import type { ListenerDefinition } from '../core/broadcasting/broadcast-listener.js';
import { systemClock } from '../core/clock.js';
import { defineGroups } from '../core/consuming/group-definition.js';
import { quote, StreamBusError } from '../core/errors.js';
import { EntryDecoder } from '../core/events/decode.js';
import type { EncodedEvent } from '../core/events/entry.js';
import type { EventDefinition } from '../core/events/event-type.js';
import { View } from '../core/projecting/view.js';
import { EventPublisher } from '../core/publishing/event-publisher.js';
import type { Outbox } from '../core/publishing/ports.js';
import { StreamBus } from '../core/stream-bus.js';
import { findBroadcastListeners } from '../nest/broadcast-listeners.js';
import type { Discovery } from '../nest/discovery.js';
import { discoverGroupParts } from '../nest/group-discovery.js';
import { discoverProjections } from '../nest/projecting/projectors.js';
import { GroupReader, ProjectionReader, type ReaderEnv } from './readers.js';
import { RecordedObservers } from './recorded-observers.js';
import { RecordedSchedules } from './recorded-schedules.js';
import { toFields, Recording } from './recording.js';

const MAX_CAUSED = 10_000;

/** Joins the real `StreamBus` to a recording, and the recording to the application's handlers. */
export class OfflineBus implements OnModuleInit, OnModuleDestroy {
  readonly recording = new Recording();
  readonly schedules = new RecordedSchedules();
  readonly broadcasts: EncodedEvent[] = [];
  readonly bus: StreamBus;
  private found: ReturnType<OfflineBus['discover']> | undefined;
  private delivered = 0;
  private heard = 0;
  private turn: Promise<void> = Promise.resolve();

  constructor(
    private readonly discovery: Discovery,
    readonly env: ReaderEnv,
  ) {
    const { recording, schedules } = this;
    const outbox: Pick<Outbox, 'add'> = {
      add: async (events) => (await recording.append(events)).map(({ topic, id }) => ({ topic, outboxId: id })),
    };
    const send = async (event: EncodedEvent) => {
      this.broadcasts.push(event);
      return Math.min(1, this.listenersOf(event).length);
    };
    this.bus = new StreamBus({
      publisher: new EventPublisher([]),
      sink: recording,
      outbox: () => outbox,
      schedules,
      broadcaster: { send },
      observers: new RecordedObservers(recording),
      logger: env.logger,
    });
  }

  /** Bad wiring fails here, as it fails a real boot. */
  onModuleInit(): void {
    this.found ??= this.discover();
  }

  onModuleDestroy(): void {
    this.recording.added.complete();
  }

  view(name: string): View {
    const target = async () => {
      const projection = this.readers.projections.get(name);
      if (projection) return projection.target;
      throw new StreamBusError('NOT_FOUND', `The testing module has no projection ${quote(name)}. Provide its class.`);
    };
    return new View(name, target, systemClock);
  }

  deliver(): Promise<void> {
    const deliver = () => this.deliverAll();
    return (this.turn = this.turn.then(deliver, deliver));
  }

  private async deliverAll(): Promise<void> {
    const { projections, groups } = this.readers;
    const { entries } = this.recording;
    const limit = entries.length + this.broadcasts.length + MAX_CAUSED;
    while (this.delivered < entries.length || this.heard < this.broadcasts.length) {
      if (this.delivered + this.heard >= limit) {
        const message = `Handlers have caused ${MAX_CAUSED} more events in one delivery. Look for one that publishes what it handles.`;
        throw new StreamBusError('TIMEOUT', message);
      }
      if (this.heard < this.broadcasts.length) {
        await this.hear(this.broadcasts[this.heard++]!);
      } else {
        for (const reader of [...projections.values(), ...groups]) await reader.readThrough(this.delivered + 1);
        this.delivered++;
      }
    }
  }

  /** Every listener runs, whatever another throws. */
  private async hear(broadcast: EncodedEvent): Promise<void> {
    const calls = this.listenersOf(broadcast).map(async (listener) => {
      const { event, type, meta } = readAs(listener.event, broadcast);
      await listener.invoke(event, { type, meta });
    });
    for (const outcome of await Promise.allSettled(calls)) if (outcome.status === 'rejected') throw outcome.reason;
  }

  private listenersOf({ topic, type }: EncodedEvent): ListenerDefinition[] {
    return this.readers.listeners.filter(({ event }) => event.topic === topic && event.type === type);
  }

  // On first use, since `compile()` alone calls no lifecycle hook.
  private get readers() {
    return (this.found ??= this.discover());
  }

  private discover() {
    const { discovery, env } = this;
    const { entries } = this.recording;
    return {
      groups: defineGroups(discoverGroupParts(discovery)).map((group) => new GroupReader(group, entries, env)),
      projections: new Map(
        discoverProjections(discovery).map((one) => [one.name, new ProjectionReader(one, entries, env.logger)]),
      ),
      listeners: findBroadcastListeners(discovery),
    };
  }
}

/** A fresh copy of the event, as a reader with this class gets it. Fails with `INVALID_EVENT`. */
export function readAs(definition: EventDefinition, encoded: EncodedEvent) {
  const decoded = new EntryDecoder({}, new Map([[definition.type, definition]])).decode(toFields(encoded));
  if (decoded.kind === 'event') return decoded;
  if (decoded.kind === 'invalid') throw decoded.error;
  const message = `${definition.eventClass.name} has an older schema than this ${encoded.type} event. Use the newer class.`;
  throw new StreamBusError('INVALID_EVENT', message);
}
