import { setImmediate as nextTurn } from 'node:timers/promises';
import type { LogEnv } from '../env.js';
import { Loop } from '../background/loop.js';
import { endsBefore } from './extent.js';
import { later } from './intervals.js';
import { MAX_ID } from './stream-id.js';
import type { Log, Page, StreamRef, Watch } from './log.js';
import { PageSizer } from './page-sizer.js';

/** The end of one stream. It keeps no entries: a reader that is not waiting when they come fetches them itself. */
export class Tail {
  readers = 0;
  private readonly sizer = new PageSizer();
  private readonly waiting = new Set<(page: Page) => void>();

  /** `position` is the last ID that has been delivered to readers. */
  constructor(
    readonly stream: StreamRef,
    public position: string,
  ) {}

  /** The entries after the position once there are some, or none if Redis has lost it. Undefined if `signal` aborts first. */
  next(signal: AbortSignal): Promise<Page | undefined> {
    return new Promise((resolve) => {
      const finish = (page?: Page) => {
        this.waiting.delete(finish);
        signal.removeEventListener('abort', abort);
        resolve(page);
      };
      const abort = () => finish();
      this.waiting.add(finish);
      signal.addEventListener('abort', abort);
    });
  }

  async advance(log: Log): Promise<void> {
    const after = this.position;
    const page = await log.page(this.stream, { after, to: MAX_ID, reaches: after, ...this.sizer.size });
    // An empty page can mean that the new entries have been trimmed already.
    const position = page.entries.at(-1)?.id ?? later(after, page.extent.trimmedThrough);
    if (position === after && !endsBefore(page.extent, after)) return;
    this.sizer.saw(page.entries);
    this.position = position;
    for (const finish of this.waiting) finish(page);
  }
}

/** Advances the tails of one shard, with one watch for all its streams and one read for all readers of a stream. */
export class ShardTails {
  private readonly tails = new Map<string, Tail>();
  private readonly watch: Watch;
  private readonly loop: Loop;
  private changed = new AbortController();

  constructor(private readonly env: LogEnv) {
    this.watch = env.log.watch();
    this.loop = new Loop('Observing', (stopping) => this.runOnce(stopping), env);
  }

  /** Adds a reader. `lastId` is the stream's end, where a new tail starts. */
  join(stream: StreamRef, lastId: string): Tail {
    let tail = this.tails.get(stream.name);
    if (!tail) {
      this.tails.set(stream.name, (tail = new Tail(stream, lastId)));
      this.changed.abort();
      this.loop.start();
    }
    tail.readers++;
    return tail;
  }

  /** Returns true if the shard has no readers left. The caller must then call `stop`. */
  leave(tail: Tail): boolean {
    if (--tail.readers === 0) this.tails.delete(tail.stream.name);
    return this.tails.size === 0;
  }

  stop(): Promise<void> {
    const stopped = this.loop.stop();
    this.changed.abort();
    this.watch.close();
    return stopped;
  }

  private async runOnce(stopping: AbortSignal): Promise<number> {
    if (this.changed.signal.aborted) {
      // A topic's partitions join moments apart, and each change to the watched set costs a connection, so batch them.
      await nextTurn();
      if (stopping.aborted) return 0;
      this.changed = new AbortController();
    }
    const grown = await this.watch.wait([...this.tails.values()], this.changed.signal);
    const outcomes = await Promise.allSettled(grown.map((tail) => tail.advance(this.env.log)));
    for (const outcome of outcomes) if (outcome.status === 'rejected') throw outcome.reason;
    return 0;
  }
}
