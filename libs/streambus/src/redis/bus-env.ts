import type { Logger } from 'pino';
import { ArchiveAccess } from '../core/archiving/archive-access.js';
import { ArchivedLog } from '../core/archiving/archived-log.js';
import type { Archive } from '../core/archiving/ports.js';
import { type Clock, systemClock } from '../core/clock.js';
import type { Log } from '../core/log/log.js';
import type { Probe } from '../core/telemetry.js';
import { DEFAULT_TIMING, type Timing } from '../core/timing.js';
import type { TopicSettings } from '../core/topic.js';
import { ArchiveGuard } from './archiving/guard.js';
import { switchArchiveOn } from './archiving/switch-on.js';
import type { RedisSource } from './clients.js';
import { Connections } from './connections.js';
import { Doorbells } from './consuming/doorbells.js';
import { RedisLog } from './log/redis-log.js';
import type { RedisEnv } from './redis-env.js';
import { Registry } from './registry.js';
import { Topics } from './topics.js';

/** What every part of one bus shares. */
export interface BusEnv extends RedisEnv {
  /** Each topic's whole history. */
  readonly log: Log;
  /** The part of it that Redis holds. */
  readonly recent: Log;
  readonly archive: ArchiveAccess;
  readonly guard: ArchiveGuard;
  readonly doorbells: Doorbells;
  readonly probes: Probe[];
}

export interface BusEnvOptions {
  redis: RedisSource;
  namespace: string;
  logger: Logger;
  topics?: Record<string, TopicSettings>;
  /** Called on first use. */
  openArchive?: () => Archive;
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
  const archive = new ArchiveAccess(options.openArchive, clock, timing.silenceMs);
  const agreed = new Topics(registry, namespace, topics, (topic) => switchArchiveOn(env, topic));
  const env: RedisEnv = { namespace, redis, connections, registry, topics: agreed, logger, clock, timing };
  const recent = new RedisLog(env);
  return {
    ...env,
    log: new ArchivedLog(recent, archive),
    recent,
    archive,
    guard: new ArchiveGuard(redis, archive),
    doorbells: new Doorbells(env),
    probes: [],
  };
}
