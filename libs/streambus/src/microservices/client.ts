import { setImmediate as nextTurn } from 'node:timers/promises';
import { ClientProxy, type ReadPacket, type WritePacket } from '@nestjs/microservices';
import { configError } from '../core/errors.js';
import { encodeAs, type encodeEvent } from '../core/events/encode.js';
import type { EventDefinition } from '../core/events/event-type.js';
import { toKey } from '../core/events/identifier.js';
import type { Payload } from '../core/events/shape.js';
import { encodeStated, readersDerive, statedSchema } from '../core/events/stated-event.js';
import { recordedDefinition } from '../core/events/type-records.js';
import { describeFailure } from '../core/reporting/failure.js';
import { EventPublisher } from '../core/publishing/event-publisher.js';
import type { Receipt } from '../core/publishing/receipt.js';
import type { Runtime } from '../nest/runtime.js';
import { BusAdmin } from '../ops/bus-admin.js';
import { retryCall } from '../redis/connection/retry-call.js';
import { checkClientOptions, runtimeOf, type StreamBusClientOptions } from './options.js';
import { definitionOfPattern, toPayload } from './patterns.js';
import { StreamBusRecord } from './record.js';

/**
 * A `ClientProxy` whose `emit` stores an event and gives its `Receipt`. Create it with `new`, or with `customClass` in
 * `ClientsModule`. `send` is not supported, and fails with `INVALID_CONFIG`.
 */
export class StreamBusClient extends ClientProxy {
  private runtime: Runtime;
  private readonly definitions = new Map<string, EventDefinition>();
  private turn: Promise<unknown> = Promise.resolve();
  private readonly underWay = new Set<Promise<unknown>>();

  /** Fails with `INVALID_CONFIG` for a bad option. */
  constructor(private readonly options: StreamBusClientOptions) {
    super();
    checkClientOptions(options, 'StreamBusClient');
    this.runtime = runtimeOf(options, 'StreamBusClient');
  }

  /** Does nothing: the client connects on first use, and reconnects automatically. */
  async connect(): Promise<void> {}

  /** Waits for the events that are under way. A later `emit` connects again. */
  async close(): Promise<void> {
    // An `emit` called in this turn of the event loop has not reached the bus yet.
    await nextTurn();
    await Promise.allSettled(this.underWay);
    const { runtime } = this;
    this.runtime = runtimeOf(this.options, 'StreamBusClient');
    await runtime.close();
  }

  /** Gives a `BusAdmin` of its namespace. */
  unwrap<Admin = BusAdmin>(): Admin {
    return new BusAdmin(this.runtime.env) as Admin;
  }

  /** Answers `send` with `INVALID_CONFIG`. */
  protected publish(_packet: ReadPacket, callback: (packet: WritePacket) => void): () => void {
    const message =
      'StreamBusClient stores events and gets no replies. Use emit with @EventPattern, or for send another transport, such as Transport.TCP.';
    callback({ err: configError('not-available', message), isDisposed: true });
    return () => {};
  }

  /** Stores what `emit` was given. A failure is logged too, since few callers subscribe. */
  protected async dispatchEvent<Result>({ pattern, data }: ReadPacket): Promise<Result> {
    const name = this.normalizePattern(pattern as string);
    const storing = this.store(name, data instanceof StreamBusRecord ? data : new StreamBusRecord(data));
    this.underWay.add(storing);
    try {
      return (await storing) as Result;
    } catch (error) {
      this.runtime.env.logger.error({ pattern: name, error: describeFailure(error).message }, 'An emit has failed');
      throw error;
    } finally {
      this.underWay.delete(storing);
    }
  }

  private async store(pattern: string, { data, options }: StreamBusRecord): Promise<Receipt> {
    const { env, sink, service } = this.runtime;
    // A client has no boot step, so start its service's loop here.
    service.mainLoop.start();
    if (!this.definitions.has(pattern)) this.definitions.set(pattern, definitionOfPattern(pattern, this.options));
    const definition = this.definitions.get(pattern)!;
    const stated = { ...options, key: options.key === undefined ? undefined : toKey(options.key) };
    // Each call waits for the one before, so that they are stored in their order.
    const [payload, finding] = [toPayload(data), this.encoderOf(definition)];
    const passed = Promise.allSettled([this.turn, finding]).then(async () => ({
      storing: new EventPublisher(env).publish([payload], { ...stated, encode: await finding }, (encoded) =>
        sink.append(encoded),
      ),
    }));
    this.turn = passed.catch(() => {});
    return (await (await passed).storing)[0]!;
  }

  /** For a type without a class, encodes by what the namespace has recorded about the type. */
  private async encoderOf(definition: EventDefinition): Promise<typeof encodeEvent> {
    if (definition.eventClass !== Object) return (payload, how = {}) => encodeAs(definition, payload, how);
    const { env, settings } = this.runtime;
    const { topic, type } = definition;
    const call = { timeoutMs: settings.publishTimeout, what: `the types of "${topic}"`, doubt: 'nothing was stored.' };
    const [types, recorded] = await retryCall(env.clock, call, () =>
      Promise.all([env.types.of(topic), env.topics.resolve(topic)]),
    );
    const known = recordedDefinition(topic, type, types);
    return (data, how) =>
      encodeStated({ topic, type, schema: statedSchema(how?.meta), data: data as Payload }, known, {
        ...how,
        mayLack: readersDerive(recorded),
      });
  }
}
