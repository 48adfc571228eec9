import { hash } from 'node:crypto';
import { closedError, configError, isPassing, StreamBusError } from '../../core/errors.js';
import { describeFailure } from '../../core/reporting/failure.js';
import { isCluster, type MakeClient, type RedisClient } from './clients.js';
import { luaSources } from '../lua.generated.js';
import { replyCode, toBusError } from './redis-error.js';

/** A script's path below redis/lua, without its extension. */
export type ScriptName = keyof typeof luaSources;
export type Argument = string | number;

const TIMER_SLACK_MS = 100;

/** What the connections of one bus know of the network between them and Redis. */
export interface Network {
  /** How long a link may owe a reply before it counts as silent. */
  readonly silenceMs: number;
  /** When a link last fell silent, by `performance.now()`. */
  silentAt: number;
}

/** Decides whether a process may send commands at all. */
export interface CommandGuard {
  /** Undefined if it may. Otherwise this resolves once it may, or rejects with the reason. */
  check(): Promise<void> | undefined;
}

const digests = new Map<ScriptName, string>();

/**
 * One link to Redis, made on first use and again on the first use after it broke. Every call ends in bounded time, is
 * sent at most once, and fails only with a `StreamBusError`. Callers retry, with their own backoff.
 */
export class Connection {
  /** When the link was made, by `performance.now()`. Infinity without one. */
  connectedAt = Infinity;
  private client: RedisClient | undefined;
  private connecting: Promise<RedisClient> | undefined;
  private abandon: ((reason: StreamBusError) => void) | undefined;

  private closed = false;
  private calls = 0;
  private answeredAt = Infinity;

  constructor(
    private readonly makeClient: MakeClient,
    private readonly blockMs: number,
    private readonly network: Network,
    private readonly onClose: () => void,
    private readonly guard?: CommandGuard,
  ) {}

  get connected(): boolean {
    return this.connectedAt < Infinity;
  }

  /** Runs commands on the connected client. `work` should do nothing else, as its errors are taken for Redis's. */
  use<Result>(work: (client: RedisClient) => Promise<Result>): Promise<Result> {
    const allowed = this.closed ? undefined : this.guard?.check();
    return allowed ? allowed.then(() => this.useUnguarded(work)) : this.useUnguarded(work);
  }

  /** For the guard's own commands. */
  async useUnguarded<Result>(work: (client: RedisClient) => Promise<Result>): Promise<Result> {
    // Another link has gone silent, so this idle one probably has too. Finding out would use up a publish's timeout.
    if (this.connected && this.calls === 0 && this.answeredAt < this.network.silentAt) this.reset();
    const startedAt = performance.now();
    let client: RedisClient | undefined;
    this.calls++;
    try {
      client = this.connected ? this.client! : await this.connect();
      const result = await work(client);
      this.answeredAt = performance.now();
      return result;
    } catch (thrown) {
      if (this.closed) throw closedError();
      const error = toBusError(thrown);
      if (client && isPassing(error)) {
        const reply = replyCode(error);
        if (reply === undefined) this.noteSilence(startedAt);
        this.findPrimary(client, reply);
      }
      throw error;
    } finally {
      this.calls--;
    }
  }

  call<Reply = unknown>(command: string, ...args: Argument[]): Promise<Reply> {
    return this.use((client) => client.call(command.toLowerCase(), args) as Promise<Reply>);
  }

  /** The reply has Buffers in place of texts. */
  callForBytes<Reply>(command: string, ...args: Argument[]): Promise<Reply> {
    return this.use((client) => client.callBuffer(command.toLowerCase(), args) as Promise<Reply>);
  }

  script<Reply = unknown>(name: ScriptName, keys: readonly string[], args: readonly Argument[] = []): Promise<Reply> {
    return this.use((client) => runScript<Reply>(client, name, keys, args));
  }

  /** Drops the link, failing the calls in flight, such as a blocked read. The next call connects again. */
  reset(): void {
    const { client } = this;
    this.abandon?.(
      new StreamBusError('REDIS_UNAVAILABLE', 'The connection to Redis was reset.', { reason: 'unreachable' }),
    );
    this.forget(client);
    client?.disconnect();
  }

  /** Calls in flight, and all later ones, fail with `CLOSED`. */
  close(): void {
    this.closed = true;
    this.reset();
    this.onClose();
  }

  private connect(): Promise<RedisClient> {
    if (this.closed) throw closedError();
    return (this.connecting ??= this.open(this.makeClient(this.network.silenceMs + this.blockMs)));
  }

  private async open(client: RedisClient): Promise<RedisClient> {
    this.client = client;
    // The promise of `connect` says only that the link closed; the cause comes as an event.
    let cause: unknown;
    client.on('error', (error: Error & { lastNodeError?: Error }) => (cause ??= error.lastNodeError ?? error));
    client.once('end', () => this.forget(client));
    let timer: NodeJS.Timeout | undefined;
    try {
      await new Promise((resolve, reject) => {
        this.abandon = reject;
        // A server that is loading its data would hold `connect` for as long as that lasts.
        timer = setTimeout(() => reject(new Error('it did not become ready')), 2 * this.network.silenceMs);
        // A Cluster that is down ends the client and leaves `connect` unsettled.
        client.once('end', () => reject(new Error('it is not ready')));
        client.connect().then(resolve, reject);
      });
      await assertDatabase(client);
      if (this.client !== client) throw new Error('the connection closed');
      this.connectedAt = this.answeredAt = performance.now();
      return client;
    } catch (error) {
      this.forget(client);
      client.disconnect();
      throw error instanceof StreamBusError && !isPassing(error) ? error : (cause ?? error);
    } finally {
      clearTimeout(timer);
    }
  }

  private forget(client: RedisClient | undefined): void {
    if (this.client !== client) return;
    this.client = this.connecting = this.abandon = undefined;
    this.connectedAt = Infinity;
  }

  private noteSilence(startedAt: number): void {
    const silentAt = performance.now() - this.network.silenceMs + TIMER_SLACK_MS;
    if (silentAt >= startedAt + this.blockMs) this.network.silentAt = silentAt;
  }

  private findPrimary(client: RedisClient, reply: string | undefined): void {
    if (this.client !== client) return;
    if (isCluster(client)) {
      // With every known node gone, ioredis would never look the seed nodes up again.
      client.refreshSlotsCache((error) => error && this.client === client && this.reset());
    } else if (reply === 'READONLY' || reply === 'MASTERDOWN' || reply === 'UNBLOCKED') this.reset();
  }
}

/** Runs a script by its digest, and by its text where the server has restarted or flushed its scripts. */
export async function runScript<Reply>(
  client: RedisClient,
  name: ScriptName,
  keys: readonly string[],
  args: readonly Argument[],
): Promise<Reply> {
  if (!digests.has(name)) digests.set(name, hash('sha1', luaSources[name]));
  const head: Argument[] = [digests.get(name)!, keys.length];
  const all = head.concat(keys, args);
  try {
    return (await client.call('evalsha', all)) as Reply;
  } catch (error) {
    if (replyCode(error) !== 'NOSCRIPT') throw error;
    return (await client.call('eval', all.with(0, luaSources[name]))) as Reply;
  }
}

// When the server refuses its SELECT, ioredis carries on in database 0.
async function assertDatabase(client: RedisClient): Promise<void> {
  if (isCluster(client) || !client.options.db) return;
  const { db } = client.options;
  await client.select(db).catch((error: unknown) => {
    if (!['ERR', 'NOPERM'].includes(replyCode(error) ?? '')) throw error;
    throw configError(
      'refused-by-redis',
      `Redis refuses database ${db} ("${describeFailure(error).message}"). Use database 0, and keep applications apart by "namespace".`,
    );
  });
}
