import type { LogEntry, LogQuery } from '../../core/log/log.js';
import type { Connection } from '../connection/connection.js';
import type { Connections } from '../connection/connections.js';
import { entriesOf, type EntryBytes } from './entries.js';

/** Reads entries by plain XRANGE, which costs Redis a third of what a script does. */
export class RangeReader {
  /** A separate connection, so that a long reply holds up no other command. */
  private readonly connection: Connection;

  /** Callers combine the entries with replies from `beside`, so both connections must reach the same server. */
  constructor(
    connections: Connections,
    private readonly beside: Connection,
  ) {
    this.connection = connections.open();
  }

  async read(key: string, { after, to, count }: Omit<LogQuery, 'bytes'>): Promise<LogEntry[]> {
    const { beside, connection } = this;
    // A connection older than `beside` may still lead to a former primary.
    if (beside.connected && connection.connectedAt < beside.connectedAt) connection.reset();
    return entriesOf(await connection.callForBytes<EntryBytes[]>('XRANGE', key, `(${after}`, to, 'COUNT', count));
  }
}
