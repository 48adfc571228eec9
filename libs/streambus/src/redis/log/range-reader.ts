import type { Redis } from 'ioredis';
import type { StreamEntry } from '../../core/events/entry.js';
import type { LogEntry, LogQuery } from '../../core/log/log.js';
import { primaryOf } from '../connection/clients.js';
import type { Connection } from '../connection/connection.js';
import type { Connections } from '../connection/connections.js';
import { RangeParser } from './range-parser.js';

/**
 * Reads entries by plain XRANGE, which costs Redis a third of what a script does. ioredis would make two objects for each
 * of an entry's eleven texts, which adds half to a pod's time for an event. So this takes such replies off the
 * socket, and ioredis, which still sends, times and redirects the command, sees a number in their place.
 */
export class RangeReader {
  /** It carries no other command. */
  private readonly connection: Connection;
  private readonly tapped = new WeakSet<object>();
  private readonly replies = new Map<number, LogEntry[]>();
  private lastNumber = 0;

  /** Its entries are for use with the replies of `beside`. */
  constructor(
    connections: Connections,
    private readonly beside: Connection,
  ) {
    this.connection = connections.open();
  }

  read(key: string, { after, to, count }: Omit<LogQuery, 'bytes'>): Promise<LogEntry[]> {
    const { beside } = this;
    // An older link may still lead to a primary that the other has left.
    if (beside.connected && this.connection.connectedAt < beside.connectedAt) this.connection.reset();
    return this.connection.use(async (client) => {
      this.tap(primaryOf(client, key));
      const reply = (await client.xrange(key, `(${after}`, to, 'COUNT', count)) as StreamEntry[] | number;
      if (typeof reply !== 'number') return reply.map(([id, fields]) => ({ id, fields }));
      const entries = this.replies.get(reply)!;
      this.replies.delete(reply);
      return entries;
    });
  }

  /** It can begin only between replies, and ends at an error. Until the next chance ioredis reads them itself. */
  private tap({ status, stream: socket, commandQueue }: Redis): void {
    if (status !== 'ready' || commandQueue.length > 0 || this.tapped.has(socket)) return;
    const emit = socket.emit.bind(socket) as (event: string, ...values: unknown[]) => boolean;
    let numbers = '';
    const parser = new RangeParser((entries) => {
      this.replies.set(++this.lastNumber, entries);
      numbers += `:${this.lastNumber}\r\n`;
    });
    this.tapped.add(socket);
    socket.emit = (event: string, ...values: unknown[]) => {
      if (event !== 'data') return emit(event, ...values);
      numbers = '';
      const other = parser.write(values[0] as Buffer);
      if (!other) return emit(event, Buffer.from(numbers));
      Reflect.deleteProperty(socket, 'emit');
      this.tapped.delete(socket);
      return emit(event, Buffer.concat([Buffer.from(numbers), other]));
    };
  }
}
