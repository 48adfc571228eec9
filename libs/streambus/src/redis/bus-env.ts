import type { Logger } from 'pino';
import { type Clock, systemClock } from '../core/clock.js';
import type { Probe } from '../core/telemetry.js';
import { DEFAULT_TIMING, type Timing } from '../core/timing.js';
import type { TopicSettings } from '../core/topic.js';
import type { RedisSource } from './clients.js';
import type { Connection } from './connection.js';
import { Connections } from './connections.js';
import { Registry } from './registry.js';
import { Topics } from './topics.js';

/** What every part of one bus shares. */
export interface BusEnv {
  readonly namespace: string;
  /** For commands that do not block. */
  readonly redis: Connection;
  readonly connections: Connections;
  readonly registry: Registry;
  readonly topics: Topics;
  readonly logger: Logger;
  readonly clock: Clock;
  readonly timing: Timing;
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
  return {
    namespace,
    redis,
    connections,
    registry,
    topics: new Topics(registry, namespace, topics),
    logger,
    clock,
    timing,
    probes: [],
  };
}
