import { configError, StreamBusError } from '../../core/errors.js';
import { describeFailure } from '../../core/reporting/failure.js';

export const NEEDED_VERSION = 'Redis 7.0 or later, or Valkey';

const MISCONFIGURED: Record<string, string> = {
  NOAUTH: 'Give the password in the "redis" option.',
  WRONGPASS: 'Check the user and password in the "redis" option.',
  NOPERM: 'Give this ACL user the rights listed in docs/production.md.',
  WRONGTYPE: 'Another program uses a key of this namespace. Remove that key or choose another namespace.',
  MOVED: 'This is a Cluster: give the "redis" option as () => new Cluster(...).',
  CROSSSLOT: "An adopted stream's key must have no braces, or a complete hash tag.",
};

/** Transient error replies: they end after a while, or once the client finds the new primary. */
const PASSING = new Set([
  'READONLY',
  'LOADING',
  'MASTERDOWN',
  'CLUSTERDOWN',
  'TRYAGAIN',
  'BUSY',
  'UNBLOCKED',
  'NOREPLICAS',
]);

/** Turns whatever ioredis rejected with into a `StreamBusError`. */
export function toBusError(error: unknown): StreamBusError {
  if (error instanceof StreamBusError) return error;
  if (error instanceof Error) dropArguments(error);

  const { message } = describeFailure(error);
  const reply = replyCode(error);
  const details = { cause: error };
  if (reply === undefined)
    return new StreamBusError(
      'REDIS_UNAVAILABLE',
      `Redis cannot be reached (${message}). Check that it is running at the address given.`,
      { ...details, reason: 'unreachable' },
    );
  if (/Error compiling script.*near '#'/.test(message))
    return configError('unsupported-server', `This server is too old: the bus needs ${NEEDED_VERSION}.`, details);
  const remedy = MISCONFIGURED[reply];
  if (remedy) return configError('refused-by-redis', `Redis answered "${message}". ${remedy}`, details);
  if (reply === 'OOM') {
    return new StreamBusError(
      'REDIS_UNAVAILABLE',
      'Redis is at its maxmemory. Raise it, or shorten a topic\'s "retention" or "dedup" or a group\'s "ledger.ttl". "streambus doctor" says which holds the most.',
      { ...details, reason: 'out-of-memory' },
    );
  }
  const reason = PASSING.has(reply) ? 'unreachable' : 'command-failed';
  return new StreamBusError('REDIS_UNAVAILABLE', `Redis answered "${message}".`, { ...details, reason });
}

/** The first word of Redis's error reply, such as `NOGROUP` or `OOM`. Undefined if Redis did not answer. */
export function replyCode(error: unknown): string | undefined {
  const source = error instanceof StreamBusError ? error.cause : error;
  // By name: under jest, and with two copies of ioredis, instanceof fails.
  const { name, message } = (source ?? {}) as Partial<Error>;
  return name === 'ReplyError' ? /^\w+/.exec(message ?? '')?.[0] : undefined;
}

/** A command's arguments hold payloads and passwords. ioredis attaches them, and Redis quotes those of an unknown command. */
function dropArguments(error: Error): void {
  for (const name of ['command', 'previousErrors', 'lastNodeError']) Reflect.deleteProperty(error, name);
  const quoted = /, with args beginning with: .*/s.exec(error.message)?.[0];
  if (quoted === undefined) return;
  error.stack = error.stack?.replace(quoted, '');
  error.message = error.message.replace(quoted, '');
}
