import type { Logger } from 'pino';
import { ArchiveAccess, redisBehind } from '../core/archiving/archive-access.js';
import { ArchivedLog } from '../core/archiving/archived-log.js';
import type { Archive } from '../core/archiving/ports.js';
import { PublishedTypes } from '../core/catalog/published-types.js';
import { KeyCache } from '../core/personal/key-cache.js';
import { type Clock, systemClock } from '../core/time/clock.js';
import type { ContextOptions } from '../core/context.js';
import type { Log } from '../core/log/log.js';
import type { PersonalData } from '../core/personal/personal-data.js';
import type { KeyStore } from '../core/personal/ports.js';
import type { Resolve, StoreSource } from '../core/store-source.js';
import type { Actor, Via } from '../core/reporting/audit.js';
import type { Probe } from '../core/reporting/telemetry.js';
import { DEFAULT_TIMING, type Timing } from '../core/time/timing.js';
import type { TopicSettings } from '../core/topic.js';
import type { RedisSource } from './connection/clients.js';
import { Connections } from './connection/connections.js';
import { Doorbells } from './consuming/doorbells.js';
import { EvictionCheck } from './control/eviction.js';
import { RedisLog } from './log/redis-log.js';
import { TypeRecords } from './namespace/types.js';
import { personalDataOf, type PersonalDataOptions } from './personal/personal-data.js';
import type { Durability } from './publishing/durability.js';
import type { RedisEnv } from './redis-env.js';
import { Registry } from './namespace/registry.js';
import { Topics } from './namespace/topics.js';
import type { ArchiveEnv } from './archiving/archive-env.js';
import { GroupSync } from './archiving/group-sync.js';
import { Histories } from './archiving/histories.js';
import { StreamSync } from './archiving/stream-sync.js';
import { TopicRecords } from './archiving/topic-records.js';
import type { MomentReader } from '../core/event-store/ports.js';

/** What every part of one bus shares. */
export interface BusEnv extends ArchiveEnv {
  /** Each topic's whole history. */
  readonly log: Log;
  /** What commands and sagas decide from. */
  readonly histories: MomentReader;
  readonly topicRecords: TopicRecords;
  readonly types: TypeRecords;
  readonly published: PublishedTypes;
  readonly eviction: EvictionCheck;
  readonly streamSync: StreamSync;
  readonly groupSync: GroupSync;
  readonly personal: PersonalData<KeyCache>;
  readonly durability?: Durability;
  /** Operators are shown personal data. */
  readonly reveals?: boolean;
  /** For the audit log. */
  readonly actor?: Actor & { via?: Via };
  readonly doorbells: Doorbells;
  readonly probes: Probe[];
  readonly context?: ContextOptions;
  /** Ends its connections. */
  close(): void;
}

export interface BusEnvOptions {
  redis: RedisSource;
  namespace: string;
  logger: Logger;
  topics?: Record<string, TopicSettings>;
  /** Called on first use. */
  openArchive?: () => Archive;
  openKeys?: 'redis' | 'omit' | (() => KeyStore);
  durability?: Durability;
  context?: ContextOptions;
  /** True for an application. Unlike a tool, it may not use an archived topic without the archive. */
  isApplication?: boolean;
  /** Only inspect the namespace, as before a deploy: an older format is neither migrated nor refused. */
  inspects?: boolean;
  clock?: Clock;
  timing?: Partial<Timing>;
}

/** How to open the stores that options name. */
export function storesOf(
  {
    namespace,
    archive,
    personalData,
  }: { namespace: string; archive?: StoreSource<Archive>; personalData?: PersonalDataOptions | 'omit' },
  resolve: Resolve,
): Pick<BusEnvOptions, 'openArchive' | 'openKeys'> {
  const keys = personalData === 'omit' ? personalData : personalData?.keys;
  return {
    openArchive: archive && (() => archive.open(resolve, namespace)),
    openKeys: typeof keys === 'object' ? () => keys.open(resolve, namespace) : keys,
  };
}

/** Connects nothing until it is used. */
export function createBusEnv(options: BusEnvOptions): BusEnv {
  const { namespace, logger, topics, durability, clock = systemClock } = options;
  const timing = { ...DEFAULT_TIMING, ...options.timing };
  const connections = new Connections(options.redis, timing);
  const redis = connections.open();
  const registry = new Registry(redis, namespace, options.inspects);
  const archive = new ArchiveAccess(options.openArchive, clock, timing.silenceMs, options.inspects);
  const topicRecords = new TopicRecords(archive, registry);
  const keeps = archive.given && !options.inspects;
  const lacks = options.isApplication && !archive.given;
  const agreed = new Topics(registry, namespace, topics, keeps ? topicRecords : lacks ? 'needed' : undefined);
  const redisEnv: RedisEnv = { namespace, redis, connections, registry, topics: agreed, logger, clock, timing };
  const env: ArchiveEnv = { ...redisEnv, archive, recent: new RedisLog(redisEnv) };
  const streamSync = new StreamSync(env);
  const log = new ArchivedLog(env.recent, archive, (stream) =>
    keeps ? streamSync.align(stream) : Promise.reject(redisBehind(stream)),
  );
  const personal = personalDataOf(env, options.openKeys, { usesArchive: keeps, durability });
  return {
    ...env,
    log,
    histories: new Histories(env, log, streamSync),
    topicRecords,
    types: new TypeRecords(env),
    published: new PublishedTypes(),
    eviction: new EvictionCheck(redis),
    streamSync,
    groupSync: new GroupSync(env, streamSync),
    close() {
      connections.close();
      archive.close();
      personal.close();
    },
    personal,
    durability,
    doorbells: new Doorbells(env),
    probes: [],
    context: options.context,
  };
}
