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

/** How much may be on its way through Nest, where nothing shows that the browser does not read. */
const UNSEEN_CHARACTERS = 16 * 1024;

/** The other end of a live feed. An Observable cannot slow its source, so a feed asks the socket how far behind that is. */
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

  /** Notes a message. Now and then it gives a promise, after which `isBehind` covers all that was sent. */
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

  /** After Nest has ended the response. A browser would else reconnect over this socket, and so keep a closing server open. */
  hangUp(): void {
    setImmediate(() => this.socket?.destroy());
  }
}
