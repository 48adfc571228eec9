import { setMaxListeners } from 'node:events';
import { Observable, type Subscriber } from 'rxjs';
import { isolated, overdueTurn } from '../background/isolation.js';
import type { ReaderEnv } from '../env.js';
import { hasCode } from '../errors.js';
import { EntryDecoder } from '../events/decode.js';
import { failureWithoutPersonalData } from '../events/hiding.js';
import { isSealed } from '../events/personal-fields.js';
import type { Place } from '../log/extent.js';
import type { LiveReader } from '../log/live-reader.js';
import type { LogEntry, StreamRef } from '../log/log.js';
import { ZERO_ID } from '../log/stream-id.js';
import { badToken, isBeyond, tokenOf } from '../log/token.js';
import { describeFailure } from '../reporting/failure.js';
import type { SparseLog } from '../reporting/sparse-log.js';
import { partitionOf, waitsForArchive } from '../topic.js';
import type { LiveMessage, LiveRequest } from './live-options.js';
import { observedOf } from './observe.js';

/** A heartbeat keeps proxies from closing a quiet feed, and moves the browser's position past filtered-out events. */
const HEARTBEAT_MS = 15_000;
/** The page budget of a feed that is behind, shared among its streams. */
const PAGE_BYTES = 64 * 1024;
const TURN_MS = 10;

export interface FeedParts extends Pick<ReaderEnv, 'clock' | 'personal'> {
  reader: Pick<LiveReader, 'streams' | 'end' | 'has' | 'follow'>;
  faults: SparseLog;
}

/** How far a feed is in one stream. */
interface Cursor {
  stream: StreamRef;
  place: Place;
}

/**
 * Sends one browser the events after its position. Once started, the feed never fails, since Nest would send the
 * error's text to the browser. It ends instead, and the browser reconnects.
 */
export class LiveFeed {
  private readonly ended = new AbortController();
  private cursors: Cursor[] = [];
  private opening: LiveMessage['type'];
  private subscriber: Subscriber<LiveMessage> | undefined;
  private draining: Promise<void> | undefined;

  constructor(
    private readonly request: LiveRequest,
    private readonly parts: FeedParts,
  ) {
    setMaxListeners(0, this.signal);
  }

  /** Aborts when the browser has gone, or the feed has ended. */
  get signal(): AbortSignal {
    return this.ended.signal;
  }

  /** Resolves once the start position is known, so that it goes out with the response headers. Waits out an outage. */
  async open(): Promise<Observable<LiveMessage>> {
    this.untilEnded(this.request.browser.on('close', () => this.ended.abort()));
    try {
      await this.findPlaces();
    } catch (error) {
      if (!this.signal.aborted && !hasCode(error, 'CLOSED')) {
        this.ended.abort();
        throw error;
      }
      this.ended.abort();
    }
    return new Observable((subscriber) => this.start(subscriber));
  }

  end(): void {
    if (this.signal.aborted) return;
    this.ended.abort();
    this.subscriber?.complete();
    if (this.subscriber) this.request.browser.hangUp();
  }

  private async findPlaces(): Promise<void> {
    const { topic, key, places } = this.request;
    const { reader } = this.parts;
    const all = await reader.streams(topic, this.signal);
    const streams = key === undefined ? all : [all[partitionOf(key, all.length)]!];
    const isOwn =
      places.length === streams.length && streams.every(({ partition }, n) => places[n]!.partition === partition);
    if (places.length > 0 && !isOwn) throw badToken('in Last-Event-ID is that of another feed');
    const ends = await Promise.all(streams.map((stream) => reader.end(stream, this.signal)));
    const losses = await Promise.all(places.map(({ id }, n) => this.isLost(streams[n]!, id, ends[n]!)));
    if (this.request.isPlaceless || losses.includes(true)) this.opening = 'trimmed';
    else if (places.length === 0) this.opening = 'start';
    this.cursors = streams.map((stream, n) => ({
      stream,
      place: this.opening || places[n]!.id === ends[n]!.position ? ends[n]! : { position: places[n]!.id, passed: 0 },
    }));
  }

  /**
   * Whether Redis has lost the last entry that the browser saw. On a topic that waits for the archive, Redis may only
   * be lagging.
   */
  private async isLost(stream: StreamRef, id: string, end: Place): Promise<boolean> {
    if (waitsForArchive(stream.topic) || id === end.position || id === ZERO_ID)
      return isBeyond(stream.topic, end.position, id);
    return !(await this.parts.reader.has(stream, id, this.signal));
  }

  private start(subscriber: Subscriber<LiveMessage>): () => void {
    if (this.signal.aborted || this.subscriber) {
      subscriber.complete();
      if (!this.subscriber) this.request.browser.hangUp();
      return () => {};
    }
    this.subscriber = subscriber;
    this.announce(this.opening);
    this.beat();
    for (const cursor of this.cursors) {
      isolated(() => this.follow(cursor)).catch((error: unknown) => {
        if (this.signal.aborted) return;
        const failure = {
          stream: cursor.stream.name,
          after: cursor.place.position,
          error: describeFailure(error).message,
        };
        this.parts.faults.error(failure, 'A live feed has ended; its browser will try again from there');
        this.end();
      });
    }
    return () => this.ended.abort();
  }

  private async follow(cursor: Cursor): Promise<void> {
    while (!this.signal.aborted) {
      try {
        await this.sendUntilBehind(cursor);
      } catch (error) {
        if (!hasCode(error, 'HISTORY_TRIMMED')) throw error;
        cursor.place = await this.parts.reader.end(cursor.stream, this.signal);
        this.announce('trimmed');
      }
      while (this.request.browser.isBehind && !this.signal.aborted) await (this.draining ??= this.drain());
    }
  }

  /** Returns once the browser is behind, dropping the page, so a stuck browser costs only its socket's buffer. */
  private async sendUntilBehind(cursor: Cursor): Promise<void> {
    const { browser, definitions } = this.request;
    const { stream } = cursor;
    const decoder = EntryDecoder.for(stream.topic, definitions);
    const options = {
      pageBytes: Math.ceil(PAGE_BYTES / this.cursors.length),
      failsOnLoss: !waitsForArchive(stream.topic),
    };
    for await (const entries of this.parts.reader.follow(stream, cursor.place, this.signal, options)) {
      for (const entry of entries) {
        if (browser.isBehind || this.signal.aborted) return;
        const data = this.mayBeOwn(entry, decoder) ? await this.dataOf(stream, entry, decoder) : undefined;
        cursor.place = { position: entry.id, passed: cursor.place.passed + 1 };
        const pause = (data === undefined ? undefined : this.emit({ data })) ?? overdueTurn(TURN_MS);
        if (pause) await pause;
      }
    }
  }

  /** Whether the entry may have the feed's key. Reads only the envelope, which is far cheaper than decoding. */
  private mayBeOwn({ fields }: LogEntry, decoder: EntryDecoder): boolean {
    const { key } = this.request;
    return key === undefined || (decoder.envelope(fields).key ?? key) === key;
  }

  private async dataOf(
    stream: StreamRef,
    { id, fields: stored }: LogEntry,
    decoder: EntryDecoder,
  ): Promise<string | undefined> {
    const { key, send } = this.request;
    const fields = isSealed(stored) ? await this.parts.personal.openOne(stored, decoder) : stored;
    const decoded = decoder.decode(fields);
    if (key !== undefined && decoded.key !== key && decoded.kind !== 'newer-schema' && decoded.kind !== 'sealed')
      return undefined;
    const place = { stream: stream.name, partition: stream.partition, id };
    const observed = observedOf(decoded, place, { onInvalid: 'skip' }, this.parts.faults);
    try {
      return observed && JSON.stringify(await send(observed.event, observed));
    } catch (error) {
      throw new Error(`"send" has failed on ${id}: ${failureWithoutPersonalData(error, [fields]).message}`);
    }
  }

  private announce(type: LiveMessage['type']): void {
    void this.emit(type ? { type, data: '{}' } : {});
  }

  private emit(message: Omit<LiveMessage, 'id'>): Promise<void> | undefined {
    const { topic, browser } = this.request;
    const id = tokenOf(
      this.cursors.map(({ stream: { partition }, place }) => ({ topic, partition, id: place.position })),
    );
    this.subscriber!.next({ id, ...message });
    return browser.sent(id.length + (message.data?.length ?? 0));
  }

  private beat(): void {
    const cancel = this.untilEnded(
      this.parts.clock.after(HEARTBEAT_MS, () => {
        cancel();
        if (!this.request.browser.isBehind) this.announce(undefined);
        this.beat();
      }),
    );
  }

  private drain(): Promise<void> {
    return new Promise((resolve) => {
      const stopWaiting = this.request.browser.on('drain', () => finish());
      const finish = this.untilEnded(() => {
        stopWaiting();
        this.draining = undefined;
        resolve();
      });
    });
  }

  /** Runs `cleanUp` when the feed ends, or earlier if the returned function is called. */
  private untilEnded(cleanUp: () => void): () => void {
    const finish = () => {
      this.signal.removeEventListener('abort', finish);
      cleanUp();
    };
    if (this.signal.aborted) cleanUp();
    else this.signal.addEventListener('abort', finish);
    return finish;
  }
}
