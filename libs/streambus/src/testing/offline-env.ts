import type { Logger } from 'pino';
import { z } from 'zod';
import { type ContextOptions, contextSchema } from '../core/context.js';
import { time } from '../core/events/time.js';
import { parseOptions, topicName } from '../core/options.js';
import { PersonalData } from '../core/personal/personal-data.js';
import { silentLogger } from '../core/reporting/silent-logger.js';
import { topicFrom, type TopicOptions, topicOptionsSchema } from '../core/topic.js';
import { MemoryKeys } from './memory-keys.js';
import { TestClock } from './test-clock.js';

/** What the parts of a bus without Redis share. */
export type OfflineEnv = ReturnType<typeof offlineEnv>;

const optionsSchema = z.strictObject({
  namespace: z.string().default('test'),
  logger: z.custom<Logger>().default(() => silentLogger),
  tx: z.unknown().optional(),
  realistic: z.boolean().default(true),
  now: time.optional(),
  context: contextSchema,
  topics: z.record(topicName, topicOptionsSchema).default({}),
});

/** The options of `StreamBusTestingModule`. */
export interface StreamBusTestingOptions {
  /** Goes into `ctx.idempotencyKey`. Default `'test'`. */
  namespace?: string;
  /** The parent of `ctx.logger`. Default: nothing is logged. */
  logger?: Logger;
  /** `ctx.tx` of the groups that have a Postgres ledger, and of the projections that are stored in Postgres. */
  tx?: unknown;
  /**
   * By default, a failed handler is retried as the test's clock advances, and ends in a dead letter that blocks its
   * key, as in production. With `false`, the handler's error makes `TestBus.deliver` reject.
   */
  realistic?: boolean;
  /** The initial time of the test's clock. Default: the present. */
  now?: Date | number | string;
  /** As in `StreamBusModule`. `dedup` works as usual, and `partitions` makes `transact` refuse several keys. */
  topics?: Record<string, TopicOptions>;
  /** As in `StreamBusModule`. */
  context?: ContextOptions;
}

/** Fails with `INVALID_CONFIG`. */
export function offlineEnv(options: StreamBusTestingOptions = {}) {
  const { now, topics, realistic, ...rest } = parseOptions(optionsSchema, options, 'StreamBusTestingModule');
  const clock = new TestClock(now ?? (realistic ? Date.now() : undefined));
  const topicOf = (name: string) => {
    const { dedupMs, partitions } = topics[name]?.stated ?? {};
    return topicFrom(name, { dedupMs, partitions });
  };
  return { ...rest, realistic, clock, topicOf, personal: new PersonalData(new MemoryKeys()) };
}
