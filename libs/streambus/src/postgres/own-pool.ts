import { EventEmitter } from 'node:events';
import type { PgClient, PgPool } from './pool-runner.js';

const MAX_CONNECTIONS = 5;
const CONNECT_TIMEOUT_MS = 5_000;

/** What a `pg` pool has beyond `PgPool`. */
interface WholePool extends PgPool, Pick<EventEmitter, 'listeners'> {
  options: { max?: number; password?: unknown; connectionTimeoutMillis?: number };
  end(): Promise<void>;
}

type Client = PgClient & { end(): Promise<void> };

export function isWholePool(pool: PgPool): pool is WholePool {
  return pool instanceof EventEmitter && 'options' in pool && 'end' in pool;
}

/**
 * A few connections with the settings of the application's pool. Handlers and requests hold that pool's connections
 * while they publish, so a store that publishing waits for would starve on it.
 */
export class OwnPool implements PgPool {
  readonly totalCount = 0;
  private pool: WholePool | undefined;
  private readonly clients = new Set<Client>();

  constructor(private readonly template: WholePool) {}

  connect(): Promise<PgClient> {
    return (this.pool ??= this.open()).connect();
  }

  /** Ends every connection, also one that waits for a silent server. The next `connect` begins anew. */
  disconnect(): void {
    this.pool?.end().catch(() => {});
    this.pool = undefined;
    for (const client of this.clients) client.end().catch(() => {});
    this.clients.clear();
  }

  /** Nothing to listen for: a connection's error rejects the statement that it affects. */
  on(): void {}

  listenerCount(): number {
    return 0;
  }

  private open(): WholePool {
    const { template, clients } = this;
    const { options } = template;
    const Pool = template.constructor as new (options: object) => WholePool & EventEmitter;
    const pool = new Pool({
      ...options,
      // `pg` makes the password non-enumerable, so the spread misses it.
      password: options.password,
      min: 0,
      max: Math.min(options.max ?? Infinity, MAX_CONNECTIONS),
      connectionTimeoutMillis: options.connectionTimeoutMillis || CONNECT_TIMEOUT_MS,
      allowExitOnIdle: true,
    });
    pool.on('error', () => {});
    pool.on('remove', (client: Client) => clients.delete(client));
    pool.on('connect', (client: Client) => {
      clients.add(client);
      client.on('error', () => {});
      // The application's 'connect' listeners may set a role or a search path.
      for (const listener of template.listeners('connect')) listener.call(template, client);
    });
    return pool;
  }
}
