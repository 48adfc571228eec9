import { open } from 'node:fs/promises';
import { pipeline, type Readable } from 'node:stream';
import { DecodeStream } from 'encoding-sniffer';
import { StreamBusError } from '../core/errors.js';
import { MAX_LINE_LENGTH } from '../ops/lines/line.js';

/** The lines of a file, or of stdin for `-`, in UTF-8 or whatever its byte order mark says. */
export class LineFile {
  bytesRead = 0;

  private constructor(
    private readonly source: Readable,
    /** 0 for a pipe. */
    readonly size: number,
  ) {}

  /** Fails with `NOT_FOUND`. */
  static async open(path: string): Promise<LineFile> {
    if (path === '-') return new LineFile(process.stdin, 0);
    try {
      const handle = await open(path);
      const stats = await handle.stat();
      if (stats.isDirectory()) throw new Error('it is a folder');
      return new LineFile(handle.createReadStream(), stats.size);
    } catch (cause) {
      const message = `${path} cannot be read (${(cause as Error).message}). Give a JSON Lines file, or - for stdin.`;
      throw new StreamBusError('NOT_FOUND', message, { cause });
    }
  }

  /** Unlike readline, this stops buffering a line once it is over the length limit. */
  async *lines(signal: AbortSignal): AsyncGenerator<string> {
    const decoder = new DecodeStream({ transportLayerEncodingLabel: 'utf-8' });
    // A failure destroys the decoder, and so is thrown by the loop.
    pipeline(this.source, decoder, () => {});
    this.source.on('data', (chunk: Buffer) => (this.bytesRead += chunk.length));
    signal.addEventListener('abort', () => decoder.destroy());
    let [rest, afterReturn] = ['', false];
    try {
      for await (const chunk of decoder.setEncoding('utf8') as AsyncIterable<string>) {
        const [first, ...others] = chunk.slice(afterReturn && chunk.startsWith('\n') ? 1 : 0).split(/\r\n?|\n/);
        afterReturn = chunk.endsWith('\r');
        if (rest.length <= MAX_LINE_LENGTH) rest += first;
        for (const next of others) {
          yield rest;
          rest = next;
        }
      }
      yield rest;
    } catch (error) {
      if (!signal.aborted) throw error;
    }
  }
}
