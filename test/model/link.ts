import { Socket } from 'node:net';
import { AbstractConnector, type RedisOptions } from 'ioredis';

/** One pod's connections to one server. A proxy would do too, at three times the system calls. */
export class Link {
  private readonly sockets = new Set<Socket>();
  private isCut = false;

  /** Closes every connection, and refuses new ones until `restore`. */
  cut(): void {
    this.isCut = true;
    for (const socket of this.sockets) socket.destroy(failure('ECONNRESET'));
  }

  restore(): void {
    this.isCut = false;
  }

  /** For the option `stream` of pg. */
  readonly socket = (): Socket => {
    const socket = new Socket().on('error', () => {}).once('close', () => this.sockets.delete(socket));
    this.sockets.add(socket);
    if (this.isCut) socket.connect = () => (setImmediate(() => socket.destroy(failure('ECONNREFUSED'))), socket);
    return socket;
  };

  redisOptions({ host, port }: { host: string; port: number }): RedisOptions {
    const { socket } = this;
    class Connector extends AbstractConnector {
      constructor() {
        super(0);
      }

      async connect() {
        this.connecting = true;
        return (this.stream = socket().connect(port, host));
      }
    }
    return { host, port, Connector };
  }
}

const failure = (code: string) => Object.assign(new Error(code), { code });
