import { DEFAULT_TIMING } from '../../core/time/timing.js';
import { clientMaker, type MakeClient, type RedisSource } from './clients.js';
import { Connection, type Network } from './connection.js';

/** Every connection of one bus, so that closing it leaves no socket. */
export class Connections {
  private readonly makeClient: MakeClient;
  private readonly all = new Set<Connection>();
  private readonly network: Network;
  private closed = false;

  constructor(source: RedisSource, { silenceMs, connectTimeoutMs } = DEFAULT_TIMING) {
    this.makeClient = clientMaker(source, connectTimeoutMs);
    this.network = { silenceMs, silentAt: -Infinity };
  }

  /** A connection of the caller's own. `blockMs` is the longest that its commands ask Redis to block. */
  open({ blockMs = 0 }: { blockMs?: number } = {}): Connection {
    const connection: Connection = new Connection(this.makeClient, blockMs, this.network, () =>
      this.all.delete(connection),
    );
    this.all.add(connection);
    if (this.closed) connection.close();
    return connection;
  }

  close(): void {
    this.closed = true;
    for (const connection of this.all) connection.close();
  }
}
