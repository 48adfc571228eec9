import type { IncomingHttpHeaders } from 'node:http';
import type { Duplex } from 'node:stream';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { z } from 'zod';

/** Express's request is Node's own, and Fastify's has that as `raw`. Under HTTP/2 a `stream` stands for the socket. */
interface Request {
  headers: IncomingHttpHeaders;
  socket?: Duplex;
  stream?: Duplex;
  raw?: Request;
}

export const requestSchema = z.custom<Request>(
  (given) => typeof (given as Partial<Request> | null)?.headers === 'object',
  {
    error: "expected the method's @Req() parameter",
  },
);

/** How much may be sent between checks. While data is passing through Nest, the socket shows no backpressure. */
const UNSEEN_CHARACTERS = 16 * 1024;

/** The client of a live feed. An Observable has no backpressure, so the feed asks the socket if it is behind. */
export class Browser {
  readonly lastEventId: string;
  private readonly socket: Duplex | undefined;
  private unseen = 0;

  constructor(given: Request) {
    const { headers, socket, stream } = given.raw ?? given;
    this.lastEventId = String(headers['last-event-id'] ?? '');
    this.socket = stream ?? socket;
  }

  get isBehind(): boolean {
    return this.socket?.writableNeedDrain === true;
  }

  /** Counts a sent message. About every 16 KiB it returns a promise; once that resolves, `isBehind` is up to date. */
  sent(characters: number): Promise<void> | undefined {
    if ((this.unseen += characters) < UNSEEN_CHARACTERS) return undefined;
    return nextTurn().then(() => void (this.unseen = 0));
  }

  /** Calls back once, unless the returned function is called first. */
  on(event: 'drain' | 'close', callback: () => void): () => void {
    if (event === 'close' && this.socket?.destroyed) callback();
    this.socket?.once(event, callback);
    return () => this.socket?.off(event, callback);
  }

  /** Closes the socket after Nest ends the response, or a browser would reuse it and keep a closing server open. */
  hangUp(): void {
    setImmediate(() => this.socket?.destroy());
  }
}
