import type { Logger } from 'pino';
import { type Clock, systemClock } from '../core/clock.js';
import type { Log } from '../core/log/log.js';
import type { Probe } from '../core/telemetry.js';
import { DEFAULT_TIMING, type Timing } from '../core/timing.js';
import type { TopicSettings } from '../core/topic.js';
import type { RedisSource } from './clients.js';
import { Connections } from './connections.js';
import { RedisLog } from './log/redis-log.js';
import type { RedisEnv } from './redis-env.js';
import { Registry } from './registry.js';
import { Topics } from './topics.js';

/** What every part of one bus shares. */
export interface BusEnv extends RedisEnv {
  readonly log: Log;
  readonly probes: Probe[];
}

export interface BusEnvOptions {
  redis: RedisSource;
  namespace: string;
  logger: Logger;
  topics?: Record<string, TopicSettings>;
  clock?: Clock;
  timing?: Partial<Timing>;
}

/** Connects nothing until it is used. `connections.close()` ends it. */
export function createBusEnv(options: BusEnvOptions): BusEnv {
  const { namespace, logger, topics, clock = systemClock } = options;
  const timing = { ...DEFAULT_TIMING, ...options.timing };
  const connections = new Connections(options.redis, timing);
  const redis = connections.open();
  const registry = new Registry(redis, namespace);
  const env = {
    namespace,
    redis,
    connections,
    registry,
    topics: new Topics(registry, namespace, topics),
    logger,
    clock,
    timing,
  };
  return { ...env, log: new RedisLog(env), probes: [] };
}
