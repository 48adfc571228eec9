import { destination, type Logger, pino } from 'pino';
import { z } from 'zod';
import { type Archive, archiveSchema } from '../core/archiving/ports.js';
import { type ContextOptions, contextSchema } from '../core/context.js';
import { configError } from '../core/errors.js';
import { type Duration, name, parseOptions, timerDuration, topicName } from '../core/options.js';
import type { Outbox } from '../core/publishing/ports.js';
import { silentLogger } from '../core/reporting/silent-logger.js';
import { isStoreSource, type StoreSource } from '../core/store-source.js';
import { type TopicOptions, topicOptionsSchema } from '../core/topic.js';
import type { BusEnvOptions } from '../redis/bus-env.js';
import { type RedisSource, redisSourceSchema } from '../redis/connection/clients.js';
import { type PersonalDataOptions, personalDataSchema } from '../redis/personal/personal-data.js';
import { type DurabilityOptions, durabilitySchema } from '../redis/publishing/durability.js';

/** The options of `StreamBusModule`. A bad one fails the boot with `INVALID_CONFIG`. */
export interface StreamBusOptions {
  /** A URL, ioredis options (Sentinel too), or a function that gives a `Redis` or `Cluster` whose settings are copied. */
  redis: RedisSource;
  /** The prefix of every Redis key. Use it to keep environments apart. */
  namespace: string;
  /** This application's name within the namespace. Its groups, sagas and projections then belong to this service. */
  service?: string;
  /** Options by topic. A topic needs none: it exists once an event names it. */
  topics?: Record<string, TopicOptions>;
  /** `false` only publishes and queries; a list runs only those groups and projections. Default `true`. */
  consume?: boolean | string[];
  /** `drain` is how long running handlers may go on after a shutdown has begun. Default `'20s'`. */
  shutdown?: { drain?: Duration };
  /** A publish settles within this time. Default `'5s'`. */
  publishTimeout?: Duration;
  /**
   * Makes each publish wait for replicas or the disk. By default a receipt means that the event is in the Redis
   * primary's memory.
   */
  durability?: DurabilityOptions;
  /** Where `publish(event, { tx })` writes, such as `postgresOutbox(pool)`. */
  outbox?: StoreSource<Outbox>;
  /** Where the topics with `archive: true` keep their whole history, such as `postgresArchive(pool)`. */
  archive?: StoreSource<Archive>;
  /**
   * Where the encryption keys of `@Personal` fields are kept. With `'omit'`, a service that has no keys reads events
   * without those fields.
   */
  personalData?: PersonalDataOptions | 'omit';
  /** Carries a tenant or a user from each publisher to the handlers of its events. */
  context?: ContextOptions;
  /** A pino logger, or `false` for silence. By default the bus logs JSON to stdout. */
  logger?: Logger | false;
}

const optionsSchema = z.strictObject(
  {
    redis: redisSourceSchema,
    namespace: name,
    service: name.optional(),
    topics: z.record(topicName, topicOptionsSchema).default({}),
    consume: z.union([z.boolean(), z.array(name)], { error: 'expected true, false or a list of names' }).default(true),
    shutdown: z.strictObject({ drain: timerDuration.prefault('20s') }).prefault({}),
    publishTimeout: timerDuration.refine((ms) => ms > 0, { error: 'expected a duration above zero' }).prefault('5s'),
    durability: durabilitySchema,
    outbox: z.custom<StoreSource<Outbox>>(isStoreSource, { error: 'expected postgresOutbox(...)' }).optional(),
    archive: archiveSchema,
    personalData: z.union([z.literal('omit'), personalDataSchema], { error: "expected { keys } or 'omit'" }).optional(),
    context: contextSchema,
    logger: z
      .custom<Logger | false>(
        (value) => value === false || typeof (value as Partial<Logger> | null)?.child === 'function',
        {
          error: 'expected a pino logger or false',
        },
      )
      .optional()
      .transform(toLogger),
  },
  {
    error: (issue) =>
      issue.code === 'invalid_type' ? 'expected options with at least "redis" and "namespace"' : undefined,
  },
);

/** The parsed options, and what only `SETTINGS_OVERRIDE` can set. */
export type Settings = z.output<typeof optionsSchema> & Pick<BusEnvOptions, 'clock' | 'timing' | 'inspects'>;

/** The token of a `Partial<Settings>` that overrides the options. The CLI and the tests provide it globally. */
export const SETTINGS_OVERRIDE = Symbol('streambus settings override');

export function parseModuleOptions(options: unknown, subject = 'StreamBusModule'): Settings {
  const settings = parseOptions(optionsSchema, options, subject);
  const [archived] = Object.entries(settings.topics).find(([, { stated }]) => stated.archive) ?? [];
  if (archived === undefined || settings.archive) return settings;
  throw configError(
    'bad-option',
    `${subject}: topic "${archived}" has "archive", so the module needs one too, such as postgresArchive(pool).`,
  );
}

function toLogger(logger: Logger | false | undefined): Logger {
  if (logger === false) return silentLogger;
  // Synchronous, or the last lines before an exit are lost.
  return logger ?? pino({ name: 'streambus' }, destination({ sync: true }));
}

/** What a module's `forRootAsync` takes. */
export const ASYNC_OPTIONS = [
  'imports',
  'useFactory',
  'inject',
  'useClass',
  'useExisting',
  'provideInjectionTokensFrom',
] as const;
