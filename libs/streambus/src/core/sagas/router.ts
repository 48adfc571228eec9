import { isolated } from '../background/isolation.js';
import { hasCode, PermanentError } from '../errors.js';
import type { Decoded } from '../events/decode.js';
import type { EncodedEvent } from '../events/entry.js';
import { contains, earlier, type Intervals, union } from '../log/intervals.js';
import type { Log, StreamRef } from '../log/log.js';
import { compareIds, firstAfter, MAX_ID, previousId, timeOfId } from '../log/stream-id.js';
import { Feed } from '../projecting/feed.js';
import type { StreamEvent } from '../projecting/stream-event.js';
import type { EventSink } from '../publishing/ports.js';
import type { Copier } from './copier.js';
import { MAX_SKEW_MS } from './history.js';

const PAGES_IN_A_ROUND = 4;
const REMEMBERED_RANGES = 100;
const UNDECODED: Decoded = { kind: 'unknown-type', type: '', schema: 1, key: undefined };

/** One of a saga's input streams at one moment. */
export interface InputState {
  stream: StreamRef;
  /** All entries up to here have been copied, or are left to the group's handler. */
  routed: string;
  last: string;
  /** No entry after `last` will have an earlier time. */
  nowMs: number;
}

/** The input streams of one saga, and how far its processes have copied them. */
export interface SagaInputs {
  look(): Promise<InputState[]>;
  /** This log's pages reach at least as far as the last `look()` reported. */
  readonly log: Pick<Log, 'page'>;
  note(stream: StreamRef, routed: string): Promise<void>;
}

/**
 * Copies a saga's events to its own topic in the order of their IDs, over all its streams. Several processes may do so
 * at once: each appends the same copies in the same order, and the topic drops repeats. The router only provides the
 * order. The group's handler copies every event that this process's router has not, so none can be lost here.
 */
export class Router {
  /** By stream: the IDs whose copies this process has stored. */
  private readonly copied = new Map<string, Intervals>();
  private round: Promise<number> | undefined;

  constructor(
    private readonly inputs: SagaInputs,
    private readonly copier: Copier,
    private readonly sink: EventSink,
  ) {}

  hasCopied(stream: string, id: string): boolean {
    return contains(this.copied.get(stream) ?? [], id);
  }

  /** Runs a round of copying, or joins the current one. Returns a time before which every event has been copied. */
  advance(): Promise<number> {
    return (this.round ??= isolated(() => this.runRound()).finally(() => (this.round = undefined)));
  }

  private async runRound(): Promise<number> {
    const states = await this.inputs.look();
    const slowestMs = Math.min(...states.map(({ nowMs }) => nowMs));
    // A stream can be far ahead after a clock was set back. Waiting for the clock would stall the saga that long.
    const isSkewed = states.some(({ last }) => timeOfId(last) > slowestMs + MAX_SKEW_MS);
    const end = isSkewed ? MAX_ID : previousId(`${slowestMs}-0`);
    const stretches = states
      .map(({ stream: { name, topic, partition }, routed, last }) => ({
        stream: { name, topic, partition, decode: () => UNDECODED },
        place: { position: routed, passed: 0, floating: true as const },
        to: earlier(last, end),
      }))
      .filter(({ place, to }) => compareIds(place.position, to) < 0);
    const feed = new Feed(this.inputs.log, stretches);
    for (let pages = 1, events = await feed.peek(); events.length > 0; pages++, events = await feed.peek()) {
      await this.copy(events);
      feed.consume(events.length);
      if (pages === PAGES_IN_A_ROUND) return timeOfId(events.at(-1)!.id);
    }
    return isSkewed ? Infinity : slowestMs;
  }

  private async copy(events: readonly StreamEvent[]): Promise<void> {
    const opening = events.map(({ stream, fields }) => this.copier.open(stream, fields)?.catch(passOver));
    const opened = opening.some(Boolean) ? await Promise.all(opening.map(async (one) => one)) : [];
    const copies = events.map((event, place) =>
      opening[place] && !opened[place] ? undefined : this.copiesOf(event, opened[place]),
    );
    await this.sink.append(copies.flatMap((some) => some ?? []));
    const spans = new Map<StreamRef, { from: string; to: string }[]>();
    for (const [place, { stream, after, id }] of events.entries()) {
      if (!copies[place]) continue;
      if (!spans.has(stream)) spans.set(stream, []);
      const last = spans.get(stream)!.at(-1);
      if (last?.to === after) last.to = id;
      else spans.get(stream)!.push({ from: firstAfter(after), to: id });
    }
    for (const [{ name }, own] of spans) {
      const known = this.copied.get(name) ?? [];
      const all = own.slice(-REMEMBERED_RANGES).reduce((sum, { from, to }) => union(sum, [from, to]), known);
      this.copied.set(name, all.slice(-REMEMBERED_RANGES));
    }
    const reached = new Map(events.map(({ stream, id }) => [stream, id]));
    await Promise.all(Array.from(reached, ([stream, id]) => this.inputs.note(stream, id)));
  }

  private copiesOf(
    { stream, id, fields }: StreamEvent,
    opened: readonly string[] | undefined,
  ): EncodedEvent[] | undefined {
    try {
      return this.copier.copiesOf(stream, id, fields, opened);
    } catch (error) {
      return passOver(error);
    }
  }
}

/** An entry that belongs to no instance is left to the group, which makes it a dead letter. */
function passOver(error: unknown): undefined {
  if (!(error instanceof PermanentError || hasCode(error, 'INVALID_EVENT'))) throw error;
}
