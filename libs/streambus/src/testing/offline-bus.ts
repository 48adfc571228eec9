import type { OnModuleDestroy, OnModuleInit } from '@nestjs/common';
import type { ListenerDefinition } from '../core/broadcasting/broadcast-listener.js';
import { systemClock } from '../core/time/clock.js';
import { defineGroups, type GroupPart } from '../core/consuming/group-definition.js';
import { inContext } from '../core/context.js';
import { quote, StreamBusError } from '../core/errors.js';
import { EntryDecoder, unreadable } from '../core/events/decode.js';
import type { EncodedEvent } from '../core/events/entry.js';
import type { EventDefinition } from '../core/events/event-type.js';
import { describeFailure } from '../core/reporting/failure.js';
import type { ProjectionDefinition } from '../core/projecting/projection.js';
import { View } from '../core/projecting/views/view.js';
import type { Outbox } from '../core/publishing/ports.js';
import { refuseUniqueInTx } from '../core/publishing/refusal.js';
import type { SagaParts } from '../core/sagas/saga.js';
import { Repeater } from '../core/scheduling/repeater.js';
import { StreamBus } from '../core/stream-bus.js';
import { GroupReader } from './group-reader.js';
import type { OfflineEnv } from './offline-env.js';
import { ProjectionReader } from './projection-reader.js';
import { RecordedSchedules, RecordedSeries } from './recorded-schedules.js';
import { Recording } from './recording.js';

const MAX_CAUSED = 10_000;

/** The groups, projections and broadcast listeners of an application. */
export interface Readers {
  groups: GroupPart[];
  projections: ProjectionDefinition[];
  listeners: ListenerDefinition[];
}

/** Joins the real `StreamBus` to a recording, and the recording to the application's handlers. */
export class OfflineBus implements OnModuleInit, OnModuleDestroy {
  readonly recording: Recording;
  readonly schedules: RecordedSchedules;
  readonly broadcasts: EncodedEvent[] = [];
  readonly bus: StreamBus;
  private readonly series: RecordedSeries;
  private readonly repeater: Repeater;
  private found: ReturnType<OfflineBus['discover']> | undefined;
  private delivered = 0;
  private broadcastsDelivered = 0;
  private turn: Promise<void> = Promise.resolve();

  constructor(
    readonly env: OfflineEnv,
    private readonly findReaders: (parts: SagaParts) => Readers,
  ) {
    const { clock, logger } = env;
    const recording = (this.recording = new Recording(env));
    const schedules = (this.schedules = new RecordedSchedules(clock));
    this.series = new RecordedSeries(clock);
    this.repeater = new Repeater({ store: this.series, uptime: this.series, sink: recording }, { clock, logger });
    const outbox: Pick<Outbox, 'add' | 'schedule'> = {
      async add(events) {
        refuseUniqueInTx(events);
        return (await recording.append(events)).map(({ topic, id }) => ({ topic, outboxId: id }));
      },
      async schedule(event) {
        refuseUniqueInTx([event]);
        return { topic: event.topic, outboxId: (await schedules.add(event)).scheduleId };
      },
    };
    const send = async (event: EncodedEvent) => {
      this.broadcasts.push(event);
      return Math.min(1, this.listenersOf(event).length);
    };
    this.bus = new StreamBus({
      publisher: recording.publisher,
      sink: recording,
      outbox: () => outbox,
      schedules,
      repeats: this.repeater,
      broadcaster: { send },
      observers: recording,
    });
  }

  get groups(): readonly GroupReader[] {
    return this.readers.groups;
  }

  /** Bad wiring fails here, as it fails a real boot. */
  onModuleInit(): void {
    this.found ??= this.discover();
  }

  onModuleDestroy(): void {
    this.recording.feeds.stop();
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

  /** Moves the clock on, stopping for each schedule, occurrence and retry. */
  async advance(ms: number): Promise<void> {
    const { clock } = this.env;
    const end = clock.now() + ms;
    await this.deliver();
    for (let inInstant = 0; ; inInstant++) {
      const [schedule] = this.schedules.list();
      const seriesMs = await this.series.firstTurnMs();
      const next = Math.min(schedule?.dueMs ?? Infinity, seriesMs, ...this.groups.map(({ dueMs }) => dueMs));
      if (next > end) return clock.moveTo(end);
      if (next > clock.now()) inInstant = 0;
      if (inInstant === MAX_CAUSED) throw endless();
      clock.moveTo(next);
      if (next === schedule?.dueMs) await this.fire(schedule);
      else if (next === seriesMs) await this.repeater.runOnce().then(() => this.repeater.idle());
      await this.deliver();
    }
  }

  /** Publishes a schedule, unless it has been cancelled. */
  async fire({ scheduleId, encoded }: { scheduleId: string; encoded: EncodedEvent }): Promise<void> {
    if (!this.schedules.take(scheduleId)) return;
    await this.recording.append([{ ...encoded, once: undefined }]).catch((error: unknown) => {
      if (!this.env.realistic) throw error;
      this.env.logger.error(
        { scheduleId, error: describeFailure(error).message },
        'A scheduled event was not published',
      );
    });
  }

  private async deliverAll(): Promise<void> {
    const { projections, groups } = this.readers;
    const { entries } = this.recording;
    const limit = entries.length + this.broadcasts.length + MAX_CAUSED;
    for (const group of groups) await group.runDue();
    while (this.delivered < entries.length || this.broadcastsDelivered < this.broadcasts.length) {
      if (this.delivered + this.broadcastsDelivered >= limit) throw endless();
      if (this.broadcastsDelivered < this.broadcasts.length) {
        await this.callListeners(this.broadcasts[this.broadcastsDelivered++]!);
      } else {
        for (const reader of [...projections.values(), ...groups]) await reader.readThrough(this.delivered + 1);
        this.delivered++;
      }
    }
  }

  /** Every listener runs, whatever another throws. */
  private async callListeners(broadcast: EncodedEvent): Promise<void> {
    const calls = this.listenersOf(broadcast).map(async (listener) => {
      const { event, type, meta } = readAs(listener.event, this.recording.opened(broadcast));
      await inContext(this.env.context, meta, async () => {
        await listener.invoke(event, { type, meta });
      });
    });
    for (const outcome of await Promise.allSettled(calls)) if (outcome.status === 'rejected') throw outcome.reason;
  }

  private listenersOf({ topic, type }: EncodedEvent): ListenerDefinition[] {
    return this.readers.listeners.filter(({ event }) => event.topic === topic && event.names.includes(type));
  }

  // On first use, since `compile()` alone calls no lifecycle hook.
  private get readers() {
    return (this.found ??= this.discover());
  }

  private discover() {
    const { env, recording, schedules } = this;
    const { entries, publisher } = recording;
    const { groups, projections, listeners } = this.findReaders({
      ...env,
      publisher,
      sink: recording,
      reader: recording,
      schedules,
    });
    return {
      groups: defineGroups(groups).map((group) => new GroupReader(group, entries, env)),
      projections: new Map(projections.map((one) => [one.name, new ProjectionReader(one, entries, env)])),
      listeners,
    };
  }
}

function endless(): StreamBusError {
  const message = `Handlers have caused ${MAX_CAUSED} more events in one delivery. Look for one that publishes what it handles.`;
  return new StreamBusError('TIMEOUT', message);
}

/** A fresh copy of the event, as a reader with this class gets it. Fails with `INVALID_EVENT`. */
export function readAs(definition: EventDefinition, fields: readonly string[]) {
  const decoded = new EntryDecoder({}, new Map([[definition.type, definition]])).decode(fields);
  if (decoded.kind === 'event') return decoded;
  throw unreadable(decoded, 'The event');
}
