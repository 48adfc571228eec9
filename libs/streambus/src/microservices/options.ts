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

const topicSchema = z.object({ topic: z.union([topicName, callback<(pattern: string) => string>()]).optional() });

const noProviders: Resolve = () => {
  throw configError('bad-option', 'A transport has no providers. Give its stores the pool itself.');
};

/** A bus of the transport's own. It connects nothing until it is used. Fails with `INVALID_CONFIG`. */
export function runtimeOf({ topic, ...options }: StreamBusClientOptions, subject: string): Runtime {
  parseOptions(topicSchema, { topic }, subject);
  return new Runtime(parseModuleOptions(options, subject), noProviders);
}

/** Parts a server's options into those of its bus and those of its group. */
export function splitOptions({ group: given, ...options }: StreamBusServerOptions, subject: string) {
  const part = (ofGroup: boolean) =>
    Object.fromEntries(Object.entries(options).filter(([option]) => isGroupOption(option) === ofGroup));
  const group = parseOptions(z.object({ group: name }), { group: given }, subject).group;
  const groupOptions = parseGroupOptions(group, [{ className: subject, options: part(true) }]);
  return { group, groupOptions, bus: part(false) as unknown as StreamBusClientOptions, resolve: noProviders };
}
