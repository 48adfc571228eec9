import { DEFAULT_TIMING } from '../../core/time/timing.js';
import { clientMaker, type MakeClient, type RedisSource } from './clients.js';
import { type CommandGuard, Connection, type Network } from './connection.js';

/** Every connection of one bus, so that closing it leaves no socket. */
export class Connections {
  /** Asked before every command, once it is set. */
  guard: CommandGuard | undefined;
  private readonly makeClient: MakeClient;
  private readonly all = new Set<Connection>();
  private readonly network: Network;
  private closed = false;

  constructor(source: RedisSource, { silenceMs, connectTimeoutMs } = DEFAULT_TIMING) {
    this.makeClient = clientMaker(source, connectTimeoutMs);
    this.network = { silenceMs, silentAt: -Infinity };
  }

  /** A connection of the caller's own. `blockMs` is the longest that its commands ask Redis to block. */
  open({ blockMs = 0, guarded = true } = {}): Connection {
    const guard = guarded ? { check: () => this.guard?.check() } : undefined;
    const onClose = () => this.all.delete(connection);
    const connection: Connection = new Connection(this.makeClient, blockMs, this.network, onClose, guard);
    this.all.add(connection);
    if (this.closed) connection.close();
    return connection;
  }

  close(): void {
    this.closed = true;
    for (const connection of this.all) connection.close();
  }
}
