import { reworded, StreamBusError, type StreamBusErrorCode } from '../../core/errors.js';
import { metaJson } from '../../core/events/encode.js';
import { type EncodedEvent, entryFields, type EventMeta } from '../../core/events/entry.js';
import { isSealed, revealedIn, SEALED } from '../../core/events/personal-fields.js';
import type { Payload } from '../../core/events/shape.js';
import { PersonalData } from '../../core/personal/personal-data.js';
import type { EventSink } from '../../core/publishing/ports.js';
import type { BusEnv } from '../../redis/bus-env.js';
import { RedisSink } from '../../redis/publishing/redis-sink.js';
import { type LineAppend, lineAppends, type Lines } from './line-appends.js';
import { badLine, type Line, type LineFormat } from './line.js';

/** A line that was not published. */
export interface RejectedLine {
  /** From 1, blank lines included. */
  line: number;
  /** `INVALID_EVENT`, `EVENT_TOO_LARGE`, `DUPLICATE_CONFLICT`, or in an import `VERSION_CONFLICT`. */
  code: StreamBusErrorCode;
  /** The cause and the remedy, without the payload. */
  message: string;
}

export type LineCounts = Record<'stored' | 'duplicates' | 'rejected', number>;

export interface LineStoring {
  /** Such as `Publishing`. */
  activity: string;
  format: LineFormat;
  /** Takes one line, or those of one append. Its calls must reach the sink in their order. */
  store(append: Line[], sink: EventSink): Promise<'stored' | 'duplicates'>;
  /** Called with lines that could not be parsed, before any later line is stored. */
  refused?(lines: readonly Payload[]): void;
  /** Called after each batch, which the next waits for. */
  afterBatch?(): Promise<void>;
  signal?: AbortSignal;
  onRejected?: (rejected: RejectedLine) => void;
  onProgress?: (counts: LineCounts) => void;
}

type Outcome = { numbers: number[] } & ({ counted: 'stored' | 'duplicates' } | { error: unknown });

const BATCH_LINES = 1_000;
const BATCH_LENGTH = 8 * 1024 * 1024;
const TIMEOUT_MS = 15_000;

/** One call for each line or append, so that a conflict refuses that alone. Calls share round trips and keep their order. */
export async function storeLines(env: BusEnv, lines: Lines, storing: LineStoring): Promise<LineCounts> {
  const { activity, format, signal, onRejected, onProgress } = storing;
  const redisSink = new RedisSink(env, { timeoutMs: TIMEOUT_MS });
  const sink: EventSink = {
    append: (events, conditions) =>
      env.personal.sealing(reopened(env.personal, events), (sealed) => redisSink.append(sealed, conditions)),
  };
  const counts = { stored: 0, duplicates: 0, rejected: 0 };
  const batch: Promise<Outcome>[] = [];
  let [number, length] = [0, 0];

  async function store({ numbers, lines: append, error, given }: LineAppend): Promise<Outcome> {
    if (error) storing.refused?.(given ? [given] : append);
    if (error) return { numbers, error };
    try {
      return { numbers, counted: await storing.store(append, sink) };
    } catch (thrown) {
      return { numbers, error: thrown };
    }
  }

  async function settle(): Promise<void> {
    length = 0;
    for (const { numbers, ...outcome } of await Promise.all(batch.splice(0))) {
      if ('counted' in outcome) {
        counts[outcome.counted] += numbers.length;
        continue;
      }
      const [{ error }, first] = [outcome, numbers[0]!];
      if (!(error instanceof StreamBusError)) throw error;
      const { code, message } = error;
      if (!['INVALID_EVENT', 'EVENT_TOO_LARGE', 'DUPLICATE_CONFLICT', 'VERSION_CONFLICT'].includes(code)) {
        throw reworded(
          error,
          `Line ${first}: ${message} Lines before ${first} are done, and lines after ${number} were not sent.`,
        );
      }
      counts.rejected += numbers.length;
      const whose = numbers.length > 1 ? `Lines ${first} to ${numbers.at(-1)} are one append. ` : '';
      for (const line of numbers) onRejected?.({ line, code, message: whose + message });
    }
    onProgress?.({ ...counts });
    await storing.afterBatch?.();
  }

  try {
    for await (const append of lineAppends(lines, format)) {
      if (signal?.aborted) break;
      number = append.numbers.at(-1)!;
      length += append.length;
      if (batch.push(store(append)) === BATCH_LINES || length > BATCH_LENGTH) await settle();
    }
    await settle();
    if (signal?.aborted) throw new StreamBusError('CANCELLED', `${activity} was cancelled after line ${number}.`);
    return counts;
  } finally {
    await redisSink.close();
  }
}

/** Decrypts exported personal data, to be encrypted with this namespace's keys so that an erasure here reaches it. */
function reopened(personal: PersonalData, events: readonly EncodedEvent[]): EncodedEvent[] | Promise<EncodedEvent[]> {
  if (!events.some(({ meta }) => isSealed(['meta', meta]))) return [...events];
  const entries = events.map(({ type, data, meta }) => entryFields(type, data, undefined, undefined, meta));
  return personal.open(entries).then((opened) =>
    events.map((event, place) => {
      // Erased values are encrypted again as nulls, so they no longer need the destroyed key.
      const parts = revealedIn(opened[place]!).map((part) => ({
        ...part,
        owners: part.owners.map(({ subject }) => ({ subject })),
      }));
      if (parts.length === 0) return event;
      const { [SEALED]: _, ...meta } = JSON.parse(event.meta) as EventMeta;
      return { ...event, meta: metaJson(undefined, meta), personal: [...parts, ...(event.personal ?? [])] };
    }),
  );
}

/** Fails with `INVALID_EVENT` if the event has personal data and there is no key store. */
export function assertSealable(personal: PersonalData, event: EncodedEvent): EncodedEvent {
  if (personal.given || !(event.personal ?? isSealed(['meta', event.meta]))) return event;
  throw badLine(
    'It has personal data, which needs a key of this namespace, or no erasure would reach it. Pass --keys.',
  );
}
