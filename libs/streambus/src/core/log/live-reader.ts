import { backoffMs } from '../time/backoff.js';
import { sleep } from '../time/clock.js';
import type { LogEnv } from '../env.js';
import { hasCode, isPassing, StreamBusError } from '../errors.js';
import { type Extent, isTrimmedAfter, oldestPlace, type Place } from './extent.js';
import { placeFrom } from './start.js';
import { compareIds } from './stream-id.js';
import { DEFAULT_TIMING } from '../time/timing.js';
import { FailureLog } from '../background/failure-log.js';
import type { LogEntry, StreamRef } from './log.js';
import { PageSizer } from './page-sizer.js';
import { ShardTails, type Tail } from './tail.js';

export interface FollowOptions {
  /** The page size for a reader that is behind, and so reads on its own. */
  pageBytes?: number;
  /** Fail with `HISTORY_TRIMMED` if Redis has lost entries that were already delivered. */
  failsOnLoss?: boolean;
}

/**
 * Follows streams for any number of readers, without a group. Readers that have caught up share one read of the
 * stream's tail; readers that are behind page on their own.
 */
export class LiveReader {
  private readonly shards = new Map<string, ShardTails>();
  private readonly stopping = new Set<Promise<unknown>>();
  private readonly failureLog: FailureLog;

  constructor(private readonly env: LogEnv) {
    this.failureLog = new FailureLog('Reading for observers', env.logger, env.clock);
  }

  /** A topic's streams. Retries during an outage; rejects once `signal` aborts. */
  streams(topic: string, signal: AbortSignal): Promise<StreamRef[]> {
    return this.retry(() => this.env.log.streams(topic), signal);
  }

  /** The place after the stream's last entry. Retries during an outage; rejects once `signal` aborts. */
  async end(stream: StreamRef, signal: AbortSignal): Promise<Place> {
    return placeFrom('now', await this.retry(() => this.env.log.extent(stream), signal));
  }

  /** Whether the stream has the entry, or it is the last entry that retention removed. Retries as `end` does. */
  async has(stream: StreamRef, id: string, signal: AbortSignal): Promise<boolean> {
    const { log } = this.env;
    return this.retry(
      async () => (await log.entry(stream, id)) !== undefined || (await log.extent(stream)).trimmedThrough === id,
      signal,
    );
  }

  /**
   * Every entry after a place, in order and in pages, until `signal` aborts. The next page is read only when it
   * is asked for. It outlasts an outage, and fails only with what a retry cannot mend, such as `HISTORY_TRIMMED`.
   */
  async *follow(
    stream: StreamRef,
    after: Place,
    signal: AbortSignal,
    options: FollowOptions = {},
  ): AsyncGenerator<readonly LogEntry[]> {
    let leave = () => {};
    try {
      const { position: lastId } = await this.end(stream, signal);
      const shard = await this.retry(() => this.env.log.shardOf(stream), signal);
      signal.throwIfAborted();
      const joined = this.join(shard, stream, lastId);
      // A generator that is suspended at `yield` never reaches `finally`.
      signal.addEventListener('abort', (leave = joined.leave));
      yield* this.pages(joined.tail, after, options, signal);
    } catch (error) {
      if (!signal.aborted) throw error;
    } finally {
      signal.removeEventListener('abort', leave);
      leave();
    }
  }

  /** Retries `work` after transient errors. Rejects once `signal` aborts. */
  async retry<Result>(work: () => Promise<Result>, signal: AbortSignal): Promise<Result> {
    const { clock, timing = DEFAULT_TIMING } = this.env;
    for (let failures = 1; ; failures++) {
      signal.throwIfAborted();
      try {
        const result = await work();
        this.failureLog.succeeded();
        return result;
      } catch (error) {
        const lacksKeyStore = hasCode(error, 'KEYS_UNAVAILABLE') && error.reason === 'unreachable';
        if (!isPassing(error) && !lacksKeyStore) throw error;
        this.failureLog.failed(error);
        await sleep(clock, backoffMs(timing.reconnectBackoff, failures), signal);
      }
    }
  }

  /** Resolves once the reads for readers that have left are over. */
  async idle(): Promise<void> {
    await Promise.all(this.stopping);
  }

  private join(name: string, stream: StreamRef, lastId: string): { tail: Tail; leave: () => void } {
    const shard = this.shards.get(name) ?? new ShardTails(this.env);
    this.shards.set(name, shard);
    const tail = shard.join(stream, lastId);
    let joined = true;
    const leave = () => {
      if (joined && shard.leave(tail)) {
        this.shards.delete(name);
        const stopped: Promise<unknown> = shard.stop().then(() => this.stopping.delete(stopped));
        this.stopping.add(stopped);
      }
      joined = false;
    };
    return { tail, leave };
  }

  private async *pages(
    tail: Tail,
    start: Place,
    { pageBytes, failsOnLoss }: FollowOptions,
    signal: AbortSignal,
  ): AsyncGenerator<readonly LogEntry[]> {
    const sizer = new PageSizer(pageBytes);
    for (let place = start; !signal.aborted;) {
      const [after, to] = [place.position, tail.position];
      const isBehind = compareIds(after, to) < 0;
      const page = isBehind
        ? await this.retry(() => this.env.log.page(tail.stream, { after, to, reaches: to, ...sizer.size }), signal)
        : await tail.next(signal);
      if (!page) return;
      const { extent } = page;
      if (!place.floating && isTrimmedAfter(extent, place)) throw missedError(tail.stream, after, extent);
      const entries = isBehind ? page.entries : page.entries.filter(({ id }) => compareIds(id, after) > 0);
      if (isBehind) sizer.saw(entries);
      const position = entries.at(-1)?.id ?? (isBehind ? to : after);
      // Every removed entry lies before this page, so it counts as passed. At the stream's end the count is exact.
      const passed = Math.max(place.passed, oldestPlace(extent).passed) + entries.length;
      if (failsOnLoss && passed > extent.added) throw lostError(tail.stream, after);
      place = {
        position,
        passed: position === extent.last ? extent.added : passed,
        floating: place.floating && entries.length === 0,
      };
      if (entries.length > 0) yield entries;
    }
  }
}

function missedError({ name }: StreamRef, position: string, extent: Extent): StreamBusError {
  return new StreamBusError(
    'HISTORY_TRIMMED',
    `Events of "${name}" after ${position} were trimmed before they were read. Its history is whole after ${oldestPlace(extent).position}: go on from there, or from 'oldest'.`,
  );
}

function lostError({ name }: StreamRef, position: string): StreamBusError {
  return new StreamBusError(
    'HISTORY_TRIMMED',
    `Redis has lost events of "${name}" up to ${position}, which had been read.`,
  );
}
