import {
  type CustomTransportStrategy,
  type MessageHandler,
  type MsPattern,
  Server,
  Transport,
} from '@nestjs/microservices';
import { RequestContextHost } from '@nestjs/microservices/context/request-context-host.js';
import { lastValueFrom } from 'rxjs';
import type { Activity } from '../core/background/activity.js';
import type { Handler, Invoke } from '../core/consuming/group-definition.js';
import { configError, quote } from '../core/errors.js';
import type { Runtime } from '../nest/runtime.js';
import { BusAdmin } from '../ops/bus-admin.js';
import { Group } from '../redis/consuming/group.js';
import { StreamBusContext } from './context.js';
import { failingWithin } from './failures.js';
import { runtimeOf, splitOptions, type StreamBusServerOptions } from './options.js';
import { dataOf, definitionOfPattern, refuseWildcard } from './patterns.js';

const SUBJECT = 'StreamBusServer';

/** The methods that share a pattern. */
interface Route {
  /** As the decorator has it, which may be an object. */
  pattern: MsPattern;
  handlers: MessageHandler[];
}

/**
 * A transport strategy that runs `@EventPattern` handlers as a consumer group. An event is acknowledged once they have
 * succeeded, and is otherwise retried and dead-lettered. It takes the handlers that name no transport, or `Transport.REDIS`.
 */
export class StreamBusServer extends Server implements CustomTransportStrategy {
  /** `Transport.REDIS`. */
  override transportId: Transport | symbol = Transport.REDIS;
  private readonly parts: ReturnType<typeof splitOptions>;
  private readonly runtime: Runtime;
  private readonly routes = new Map<string, Route>();

  /** Fails with `INVALID_CONFIG` for a bad option. */
  constructor(options: StreamBusServerOptions) {
    super();
    this.parts = splitOptions(options, SUBJECT);
    this.runtime = runtimeOf(this.parts.bus, SUBJECT);
  }

  /**
   * Keeps the handlers of a pattern apart. Nest would chain them, and in its older versions the chain ends as soon as one
   * of them fails or gives an empty Observable, while the others still run.
   * @internal
   */
  override addHandler(pattern: MsPattern, handler: MessageHandler, isEventHandler = false, extras = {}): void {
    const name = this.normalizePattern(pattern);
    if (!this.messageHandlers.has(name)) super.addHandler(pattern, handler, isEventHandler, extras);
    const route = this.routes.get(name) ?? { pattern, handlers: [] };
    route.handlers.push(Object.assign(handler, { isEventHandler, extras }));
    this.routes.set(name, route);
  }

  /** Called by Nest. Fails with `INVALID_CONFIG` if there is a `@MessagePattern`. */
  async listen(callback: (error?: unknown) => void): Promise<void> {
    const { supervisor } = this.runtime;
    try {
      for (const activity of [...this.group(), ...this.relays()]) supervisor.add(activity);
      this.runtime.addSharedWork();
      await this.runtime.boot();
    } catch (error) {
      // Nest does not close a server that failed to listen, and an open socket would keep the process alive.
      await this.close();
      return callback(error);
    }
    supervisor.open();
    callback();
  }

  /** Called by Nest. Running handlers finish, and the rest is handed back. */
  close(): Promise<void> {
    return this.runtime.close();
  }

  /** Does nothing: the server emits no events. Use its log and `streambus status` to see its state. */
  on(): void {}

  /** Gives a `BusAdmin` of its namespace. */
  unwrap<Admin = BusAdmin>(): Admin {
    return new BusAdmin(this.runtime.env) as Admin;
  }

  private relays(): Activity[] {
    const { env, settings } = this.runtime;
    return this.runtime.relaysOf(settings.outbox?.open(this.parts.resolve, env.namespace));
  }

  private group(): Activity[] {
    const { group: name, groupOptions: options, bus, resolve } = this.parts;
    const { env } = this.runtime;
    const handlers = new Map<string, Map<string, Handler>>();
    for (const [pattern, route] of this.routes) {
      if (route.handlers.some((handler) => !handler.isEventHandler)) {
        throw configError(
          'bad-wiring',
          `${SUBJECT} stores events and sends no replies, so it cannot serve @MessagePattern(${quote(pattern)}). Use @EventPattern, or name another transport as its second argument, such as Transport.TCP.`,
        );
      }
      refuseWildcard(route.pattern, SUBJECT);
      const definition = definitionOfPattern(pattern, bus);
      const invokes: Invoke[] = [(event, run) => this.run(route, dataOf(event), new StreamBusContext(pattern, run))];
      const ofTopic = handlers.get(definition.topic) ?? new Map<string, Handler>();
      if (ofTopic.has(definition.type)) {
        throw configError(
          'bad-wiring',
          `${SUBJECT}: ${quote(pattern)} and another pattern both stand for the event type ${quote(definition.type)}. Use @EventPattern(${quote(definition.type)}) for both, which also gets the events stored under its former names.`,
        );
      }
      handlers.set(definition.topic, ofTopic.set(definition.type, { definition, businessIdOf: undefined, invokes }));
    }
    if (handlers.size === 0) return [];
    const ledger = options.ledger ? options.ledger.store?.open(resolve, env.namespace) : undefined;
    const definition = {
      name,
      storedAs: options.formerly ?? name,
      options,
      handlers,
      onDeadLetter: [],
      classNames: [SUBJECT],
      saga: false,
    };
    this.runtime.build.groups = [definition];
    const group = new Group(definition, env, ledger);
    return group.lossDetector ? [group, group.lossDetector] : [group];
  }

  private run({ pattern, handlers }: Route, data: unknown, context: StreamBusContext): Promise<void> {
    // Passing this as the first argument, as Nest's own chain does, makes the handlers share one request scope.
    const request = RequestContextHost.create(pattern as string, data, context);
    const call = async (handler: (...args: unknown[]) => Promise<unknown>) =>
      lastValueFrom(this.transformToObservable(handler(request, data, context)), { defaultValue: undefined });
    return failingWithin(
      context,
      handlers.map((handler) => () => call(handler)),
    );
  }
}
