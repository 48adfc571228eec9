import { type Cluster, Command, Redis, type RedisOptions } from 'ioredis';
import { z } from 'zod';
import { StreamBusError } from '../core/errors.js';

export type RedisClient = Redis | Cluster;

/** A URL, ioredis options (Sentinel too), or a function that gives a client whose settings the bus copies. */
export type RedisSource = string | RedisOptions | (() => RedisClient);

/** Makes an unconnected client that gives up on a server silent for `silenceMs`. */
export type MakeClient = (silenceMs: number) => RedisClient;

export const redisSourceSchema = z.custom<RedisSource>(
  (value) => (typeof value === 'string' ? isRedisUrl(value) : typeof value === 'function' || isOptions(value)),
  {
    error:
      'expected a redis:// or rediss:// URL with its password percent-encoded, ioredis options, or a function such as () => new Redis(...)',
  },
);

/**
 * A client never reconnects, queues or resends: `Connection` replaces it instead. So a command is written at most once,
 * and never after its caller was told that it failed.
 */
function singleUse(silenceMs: number) {
  return {
    lazyConnect: true,
    retryStrategy: null,
    reconnectOnError: null,
    autoResendUnfulfilledCommands: false,
    autoResubscribe: false,
    enableAutoPipelining: false,
    commandTimeout: undefined,
    blockingTimeout: undefined,
    socketTimeout: silenceMs,
    disconnectTimeout: 0,
    protocol: 2,
    replyMapping: 'legacy',
    stringNumbers: false,
    maintNotifications: 'disabled',
  } satisfies RedisOptions;
}

export function clientMaker(source: RedisSource, connectTimeoutMs: number): MakeClient {
  const template = templateOf(source);
  if (template.options.keyPrefix || (isCluster(template) && template.options.redisOptions?.keyPrefix)) {
    throw new StreamBusError(
      'INVALID_CONFIG',
      'ioredis\'s "keyPrefix" misses some stream commands. Remove it and use "namespace".',
    );
  }
  if (isCluster(template)) {
    return (silenceMs) =>
      template.duplicate([], {
        lazyConnect: true,
        // Nodes connect on first use, and without this the commands that follow the first would fail meanwhile.
        enableOfflineQueue: true,
        enableAutoPipelining: false,
        clusterRetryStrategy: () => null,
        retryDelayOnFailover: 0,
        retryDelayOnClusterDown: 0,
        scaleReads: 'master',
        redisOptions: { connectTimeout: connectTimeoutMs, ...template.options.redisOptions, ...singleUse(silenceMs) },
      });
  }
  const make = (silenceMs: number, more?: Partial<RedisOptions>) =>
    template.duplicate({
      ...singleUse(silenceMs),
      enableOfflineQueue: false,
      connectTimeout: Math.min(template.options.connectTimeout || Infinity, connectTimeoutMs),
      ...more,
    });
  if (!template.options.sentinels) return make;

  let preferred = template.options.sentinels;
  return (silenceMs) => {
    let sentinels = preferred;
    const client = make(silenceMs, {
      sentinels,
      failoverDetector: true,
      sentinelRetryStrategy: () => null,
      sentinelCommandTimeout: template.options.sentinelCommandTimeout ?? 2_000,
    });
    // A Sentinel that failed goes last, or every new client would wait for it again.
    return client.on('sentinelError', () => (preferred = sentinels = [...sentinels.slice(1), sentinels[0]!]));
  };
}

// By its flag, since the application's ioredis may be another copy than ours.
export function isCluster(client: RedisClient): client is Cluster {
  return client.isCluster;
}

export function primariesOf(client: RedisClient): Redis[] {
  return isCluster(client) ? client.nodes('master') : [client];
}

/** The link to the server that holds a key, as far as the client knows. */
export function primaryOf(client: RedisClient, key: string): Redis {
  if (!isCluster(client)) return client;
  const address = client.slots[new Command('exists', [key]).getSlot()!]?.[0];
  const primary = client.nodes().find(({ options }) => `${options.host}:${options.port}` === address);
  if (!primary) throw new Error(`no connection to the Cluster node of "${key}"`);
  return primary;
}

function templateOf(source: RedisSource): RedisClient {
  if (typeof source === 'string') return new Redis(source, { lazyConnect: true });
  if (typeof source !== 'function') return new Redis({ ...source, lazyConnect: true });

  const [first, second] = [source(), source()];
  if (typeof (first as Partial<RedisClient> | undefined)?.duplicate !== 'function') {
    throw new StreamBusError(
      'INVALID_CONFIG',
      'The "redis" function must return an ioredis Redis or Cluster, not a promise of one.',
    );
  }
  // The same client twice is one that the application uses too. Others were made for us, and only their settings count.
  if (first !== second) for (const client of [first, second]) client.on('error', () => {}).disconnect();
  return first;
}

function isRedisUrl(text: string): boolean {
  try {
    const { protocol, username, password } = new URL(text);
    // ioredis would throw a bare URIError for a stray % in them.
    [username, password].forEach(decodeURIComponent);
    return ['redis:', 'rediss:'].includes(protocol);
  } catch {
    return false;
  }
}

function isOptions(value: unknown): boolean {
  return typeof value === 'object' && value !== null && !Array.isArray(value) && !('duplicate' in value);
}
