import { Inject, Injectable, Logger, type OnModuleDestroy, type OnModuleInit, Optional } from '@nestjs/common';
import { DiscoveryService } from '@nestjs/core';
import { CommandBus, EventBus, UnhandledExceptionBus } from '@nestjs/cqrs';
import { merge, Subject } from 'rxjs';
import { groupMark } from '../core/consuming/decorators.js';
import type { GroupPart, Invoke } from '../core/consuming/group-definition.js';
import { Run } from '../core/consuming/run.js';
import { configError } from '../core/errors.js';
import { type EventClass, isEventClass } from '../core/events/declarations.js';
import { type EventDefinition, loadedDefinitions } from '../core/events/event-type.js';
import { describeFailure } from '../core/reporting/failure.js';
import type { Class } from '../core/marks.js';
import { SubjectErased } from '../core/personal/subject-erased.js';
import { isSagaEntry } from '../core/sagas/history.js';
import { StreamBus } from '../core/stream-bus.js';
import { type Discovered, Discovery } from '../nest/discovery/discovery.js';
import { HandlerSupplier } from '../nest/discovery/group-discovery.js';
import { handlerInvoker } from '../nest/invoking/handler-invoker.js';
import { Runtime } from '../nest/runtime.js';
import { durablePublisher } from './durable-publisher.js';
import { namedEvents, storedEventsOf } from './event-handlers.js';
import { UnawaitedWork } from './unawaited-work.js';
import { type CqrsSettings, MODULE_NAME } from './options.js';
import { findSagas, sagaNames, SagaRunner } from './sagas.js';

export const CQRS_SETTINGS = Symbol('streambus cqrs settings');

/** Connects the application's `EventBus` to the bus: its publishing on one side, its handlers and sagas on the other. */
@Injectable()
export class Bridge extends HandlerSupplier implements OnModuleInit, OnModuleDestroy {
  private readonly logger = new Logger(MODULE_NAME);
  readonly unawaited = new UnawaitedWork((cause, error) => this.report(cause, error));
  /** Stored events, for those who subscribe to `EventBus` themselves. */
  private readonly delivered = new Subject<object>();
  private sagas: SagaRunner[] = [];
  private registered: Promise<unknown> | undefined;

  constructor(
    @Inject(CQRS_SETTINGS) private readonly settings: CqrsSettings,
    @Inject(StreamBus) private readonly bus: StreamBus,
    @Inject(Discovery) private readonly discovery: Discovery,
    @Inject(DiscoveryService) private readonly providers: DiscoveryService,
    /** Absent under the testing module. */
    @Optional() @Inject(Runtime) private readonly runtime: Runtime | undefined,
  ) {
    super();
  }

  onModuleInit(): void {
    // With nothing to store, the buses stay as they are.
    if (storedDefinitions().length === 0) return void this.instancesOf(EventBus);
    const [commandBus] = this.instancesOf(CommandBus);
    this.sagas = findSagas(this.discovery).map((saga) => new SagaRunner(saga, commandBus, this.unawaited));
    const connected = this.instancesOf(EventBus).map((eventBus) => this.connect(eventBus));
    this.registered = Promise.all(connected);

    if (this.sagas.length > 0 && this.settings.sagas === 'shared') {
      this.logger.warn(
        "With sagas: 'shared', a command that a saga emits later than its event, as after delay or bufferTime, is lost if the process stops first. Use sagas: 'per-event', or bus.schedule.",
      );
    }
    const inMemory = new Set(
      this.discovery
        .all()
        .flatMap(namedEvents)
        .filter((named): boolean => !isEventClass(named)),
    );
    const names = [...inMemory].map(({ name }) => name).join(', ');
    if (names)
      this.logger.warn(`These events have no @EventType, so they stay in memory and a crash loses them: ${names}`);
  }

  onModuleDestroy(): void {
    for (const saga of this.sagas) saga.stop();
  }

  readonly eventBus = (): EventBus => this.instancesOf(EventBus)[0];

  covers(found: Discovered): boolean {
    return namedEvents(found).length > 0;
  }

  /** Sagas come last in their group, so that a handler's retries do not repeat their commands. */
  parts(): GroupPart[] {
    const { group, events } = this.settings;
    const [eventBus] = this.instancesOf(EventBus);
    const all = this.discovery.all();
    const handlers = all
      .filter((found) => this.covers(found))
      .map((found) => ({
        className: found.target.name,
        ...(groupMark.of(found.target) ?? { name: group.name, options: {} }),
        handlers: this.handlersOf(storedEventsOf(found, eventBus), handlerInvoker(found, 'handle')),
      }));

    const handled = handlers.filter(({ name }) => name === group.name).flatMap((part) => part.handlers);
    const wanted = events ?? (all.some((found) => sagaNames(found).length > 0) ? storedDefinitions() : []);
    const streamed = new Set([...handled, ...wanted].map(({ eventClass }) => eventClass as EventClass));
    const own = this.handlersOf([...streamed], (event) => this.stream(event));
    return [...handlers, { className: MODULE_NAME, ...group, handlers: own }].filter(
      (part) => part.handlers.length > 0,
    );
  }

  private handlersOf(eventClasses: readonly EventClass[], handle: Invoke): GroupPart['handlers'] {
    const invoke: Invoke = async (event, context) => {
      Run.onGiveUp(context as Run, (exception) => this.announce(event, exception));
      await this.registered;
      await this.unawaited.tie(() => handle(event, context));
    };
    return eventClasses.map((eventClass) => ({ method: 'handle', eventClass, options: {}, invoke }));
  }

  private stream(event: object): void {
    this.delivered.next(event);
    for (const saga of this.sagas) {
      if (this.settings.sagas === 'shared') saga.feed(event);
      else this.unawaited.add(event, saga.runAlone(event));
    }
  }

  /** Resolves once `CqrsModule` has registered its command handlers. Groups may begin to read before that. */
  private connect(eventBus: EventBus): Promise<void> {
    eventBus.publisher = durablePublisher(this.bus, eventBus.publisher, this.unawaited);
    // Handlers listen to `subject$` and everyone else to `source`, so no handler gets a stored event twice.
    // oxlint-disable-next-line typescript/no-deprecated
    eventBus.source = merge(eventBus.subject$, this.delivered);
    eventBus.subject$.subscribe((event) => this.sagas.forEach((saga) => saga.feed(event)));
    return new Promise((resolve) => {
      eventBus.registerSagas = () => {
        try {
          for (const saga of this.sagas) saga.start();
        } catch (error) {
          // The bus has connected by now, and Nest calls no shutdown hook after a failed boot.
          void this.runtime?.close();
          throw error;
        }
        resolve();
      };
    });
  }

  private report(cause: object | string, exception: unknown): void {
    const { message, stack } = describeFailure(exception);
    this.logger.error(
      `A publish, saga or command has failed outside the handling of a stored event: ${message}`,
      stack,
    );
    this.announce(cause, exception);
  }

  private announce(cause: object | string, exception: unknown): void {
    for (const bus of this.instancesOf(UnhandledExceptionBus)) bus.publish({ cause, exception });
  }

  // An application that imports both `CqrsModule` and `CqrsModule.forRoot()` has two of each bus.
  private instancesOf<Bus extends object>(type: Class<Bus>): [Bus, ...Bus[]] {
    const instances = this.providers.getProviders().map(({ instance }): unknown => instance);
    const [first, ...rest] = new Set(instances.filter((instance): instance is Bus => instance instanceof type));
    if (first) return [first, ...rest];
    throw configError('bad-wiring', `${MODULE_NAME} found no ${type.name}. Import CqrsModule.forRoot() beside it.`);
  }
}

/** The application's own event types, without the bus's built-in ones. */
function storedDefinitions(): EventDefinition[] {
  return loadedDefinitions().filter(
    ({ eventClass, topic, type }) => eventClass !== SubjectErased && !isSagaEntry({ topic, type }),
  );
}
