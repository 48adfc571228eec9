import { z } from 'zod';
import { type ConsumerGroupOptions, isGroupOption, parseGroupOptions } from '../core/consuming/group-options.js';
import { configError } from '../core/errors.js';
import { callback, name, parseOptions, topicName } from '../core/options.js';
import type { Resolve } from '../core/store-source.js';
import { parseModuleOptions, type StreamBusOptions } from '../nest/module-options.js';
import { Runtime } from '../nest/runtime.js';

/** The options of `StreamBusClient`: those of `StreamBusModule` that concern a publisher, and `topic`. */
export interface StreamBusClientOptions extends Omit<StreamBusOptions, 'consume' | 'outbox'> {
  /** Where a pattern's events are stored. Default: the topic of the `@EventType` class of that name, or else `'events'`. */
  topic?: string | ((pattern: string) => string);
}

/** The options of `StreamBusServer`: the client's, those of its consumer group, and an `outbox` to relay. */
export interface StreamBusServerOptions
  extends StreamBusClientOptions, ConsumerGroupOptions, Pick<StreamBusOptions, 'outbox'> {
  /** The consumer group. Give each service its own. */
  group: string;
}

/** The value of such an option is checked by the module's or the group's own schema. */
const passedOn = z.unknown().optional();

const clientSchema = z.strictObject({
  redis: passedOn,
  namespace: passedOn,
  service: passedOn,
  topic: z.union([topicName, callback<(pattern: string) => string>()]).optional(),
  topics: passedOn,
  shutdown: passedOn,
  publishTimeout: passedOn,
  durability: passedOn,
  archive: passedOn,
  personalData: passedOn,
  context: passedOn,
  logger: passedOn,
} satisfies Record<keyof StreamBusClientOptions, z.ZodType>);

const serverSchema = z.strictObject({
  ...clientSchema.shape,
  outbox: passedOn,
  group: name,
  formerly: passedOn,
  concurrency: passedOn,
  order: passedOn,
  from: passedOn,
  retry: passedOn,
  rateLimit: passedOn,
  breaker: passedOn,
  onDead: passedOn,
  lease: passedOn,
  timeout: passedOn,
  delivery: passedOn,
  ledger: passedOn,
  priority: passedOn,
} satisfies Record<keyof StreamBusServerOptions, z.ZodType>);

const noProviders: Resolve = () => {
  throw configError('bad-option', 'A transport has no providers. Give its stores the pool itself.');
};

/** Fails with `INVALID_CONFIG` for an option that a client does not take. */
export function checkClientOptions(options: StreamBusClientOptions, subject: string): void {
  parseOptions(clientSchema, options, subject);
}

/** A bus of the transport's own. It connects nothing until it is used. Fails with `INVALID_CONFIG`. */
export function runtimeOf({ topic, ...options }: StreamBusClientOptions, subject: string): Runtime {
  return new Runtime(parseModuleOptions(options, subject), noProviders);
}

/** Parts a server's options into those of its bus and those of its group. Fails with `INVALID_CONFIG`. */
export function splitOptions(given: StreamBusServerOptions, subject: string) {
  const { group, ...options } = parseOptions(serverSchema, given, subject);
  const part = (ofGroup: boolean) =>
    Object.fromEntries(Object.entries(options).filter(([option]) => isGroupOption(option) === ofGroup));
  const groupOptions = parseGroupOptions(group, [{ className: subject, options: part(true) }]);
  return { group, groupOptions, bus: part(false) as unknown as StreamBusClientOptions, resolve: noProviders };
}
