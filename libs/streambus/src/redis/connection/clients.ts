import { Cluster, type ClusterOptions, Command, Redis, type RedisOptions } from 'ioredis';
import { z } from 'zod';
import { configError } from '../../core/errors.js';

export type RedisClient = Redis | Cluster;

/**
 * How to reach Redis: a `redis://` or `rediss://` URL, ioredis options (including Sentinel), or a function that returns
 * an ioredis `Redis` or `Cluster`. The bus copies that client's settings and opens its own connections.
 */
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
  const currentTemplate = templatesOf(source);
  let failedSentinels = 0;

  return (silenceMs) => {
    const template = currentTemplate();
    if (isCluster(template)) {
      return copyCluster(template, {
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
    const options = {
      ...singleUse(silenceMs),
      enableOfflineQueue: false,
      connectTimeout: Math.min(template.options.connectTimeout || Infinity, connectTimeoutMs),
    };
    const { sentinels, sentinelCommandTimeout = 2_000 } = template.options;
    if (!sentinels) return copy(template, options);
    // A Sentinel that failed goes last, or every new client would wait for it again.
    let first = failedSentinels;
    const rotated = sentinels.map((_, place) => sentinels[(first + place) % sentinels.length]!);
    const sentinelOptions = {
      sentinels: rotated,
      failoverDetector: true,
      sentinelRetryStrategy: () => null,
      sentinelCommandTimeout,
    };
    return copy(template, { ...options, ...sentinelOptions }).on('sentinelError', () => (failedSentinels = ++first));
  };
}

// If the template comes from another installed copy of ioredis, take only its settings: older versions cannot time out
// on a silent server.
function copy(template: Redis, options: Partial<RedisOptions>): Redis {
  const settings = { ...template.options, ...options };
  return template instanceof Redis ? template.duplicate(options) : new Redis(settings);
}

function copyCluster(template: Cluster, options: ClusterOptions): Cluster {
  return template instanceof Cluster
    ? template.duplicate([], options)
    : Cluster.prototype.duplicate.call(template, [], options);
}

// Not by instanceof, since the application may use another installed copy of ioredis.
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

/** A function is asked again for each connection, since the credentials that it gives may last only minutes. */
function templatesOf(source: RedisSource): () => RedisClient {
  if (typeof source !== 'function') {
    const template = checked(
      typeof source === 'string'
        ? new Redis(source, { lazyConnect: true })
        : new Redis({ ...source, lazyConnect: true }),
    );
    return () => template;
  }
  const [first, second] = [source(), source()];
  // A function that returns the same client twice shares it with the application, so that client stays connected. A
  // fresh client is needed only for its settings, and is disconnected.
  const release = (client: RedisClient) => {
    if (first !== second && isClient(client)) client.on('error', () => {}).disconnect();
    return client;
  };
  [first, second].map(release).forEach(checked);
  return () => checked(release(source()));
}

function isClient(value: unknown): boolean {
  return typeof (value as Partial<RedisClient> | undefined)?.duplicate === 'function';
}

function checked(client: RedisClient): RedisClient {
  if (!isClient(client))
    throw configError(
      'bad-option',
      'The "redis" function must return an ioredis Redis or Cluster, not a promise of one.',
    );
  if (client.options.keyPrefix || (isCluster(client) && client.options.redisOptions?.keyPrefix)) {
    throw configError(
      'bad-option',
      'ioredis\'s "keyPrefix" misses some stream commands. Remove it and use "namespace".',
    );
  }
  return client;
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
