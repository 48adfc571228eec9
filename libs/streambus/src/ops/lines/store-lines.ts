import { quote, reworded, StreamBusError, type StreamBusErrorCode } from '../../core/errors.js';
import type { EventSink } from '../../core/publishing/ports.js';
import type { BusEnv } from '../../redis/bus-env.js';
import { RedisSink } from '../../redis/publishing/redis-sink.js';
import { type Line, parseLine, unknownFields, wholeFileFault } from './line.js';

/** A line that was not published. */
export interface RejectedLine {
  /** From 1, blank lines included. */
  line: number;
  /** `INVALID_EVENT`, `EVENT_TOO_LARGE`, `DUPLICATE_CONFLICT`, or in an import `VERSION_CONFLICT`. */
  code: StreamBusErrorCode;
  /** The cause and the remedy, without the payload. */
  message: string;
}

export type Lines = Iterable<string> | AsyncIterable<string>;
export type LineCounts = Record<'stored' | 'duplicates' | 'rejected', number>;

export interface LineStoring {
  /** Such as `Publishing`. */
  activity: string;
  /** Fields that a line may have beside those of a publish. */
  fields?: readonly string[];
  /** It must reach the sink before its first `await`, so that lines keep their order. */
  store(line: Line, sink: EventSink): Promise<'stored' | 'duplicates'>;
  /** Called after each batch, which the next waits for. */
  afterBatch?(): Promise<void>;
  signal?: AbortSignal;
  onRejected?: (rejected: RejectedLine) => void;
  onWarning?: (warning: { line: number; message: string }) => void;
  onProgress?: (counts: LineCounts) => void;
}

type Outcome = 'stored' | 'duplicates' | { line: number; error: unknown };

const BATCH_LINES = 1_000;
const BATCH_LENGTH = 8 * 1024 * 1024;
const MAX_WARNINGS = 20;
const TIMEOUT_MS = 15_000;

/** One call for each line, so that a conflict refuses that line alone. Calls share round trips and keep their order. */
export async function storeLines(env: BusEnv, lines: Lines, storing: LineStoring): Promise<LineCounts> {
  const { activity, fields = [], signal, onRejected, onWarning, onProgress } = storing;
  const redisSink = new RedisSink(env, { timeoutMs: TIMEOUT_MS });
  const sink: EventSink = {
    append: (events, conditions) =>
      env.personal.sealing([...events], (sealed) => redisSink.append(sealed, conditions), true),
  };
  const counts = { stored: 0, duplicates: 0, rejected: 0 };
  const batch: Promise<Outcome>[] = [];
  const warned = new Set<string>();
  let [number, length, begun] = [0, 0, false];

  function warnOfFields(parsed: Line, line: number): void {
    for (const field of unknownFields(parsed, fields)) {
      if (warned.has(field) || warned.size === MAX_WARNINGS) continue;
      warned.add(field);
      const known = ['type', 'data', 'topic', 'key', 'businessId', 'meta', 'occurredAt', ...fields].join(', ');
      const message = `The field ${quote(field)} is left out, here and on later lines. A line may have ${known}.`;
      if (onWarning) onWarning({ line, message });
      else env.logger.warn({ line }, message);
    }
  }

  async function store(text: string, line: number): Promise<Outcome> {
    try {
      const parsed = parseLine(text);
      warnOfFields(parsed, line);
      return await storing.store(parsed, sink);
    } catch (error) {
      return { line, error };
    }
  }

  async function settle(): Promise<void> {
    length = 0;
    for (const outcome of await Promise.all(batch.splice(0))) {
      if (typeof outcome === 'string') {
        counts[outcome]++;
        continue;
      }
      const { line, error } = outcome;
      if (!(error instanceof StreamBusError)) throw error;
      const { code, message } = error;
      if (!['INVALID_EVENT', 'EVENT_TOO_LARGE', 'DUPLICATE_CONFLICT', 'VERSION_CONFLICT'].includes(code)) {
        throw reworded(
          error,
          `Line ${line}: ${message} Lines before ${line} are done, and lines after ${number} were not sent.`,
        );
      }
      counts.rejected++;
      onRejected?.({ line, code, message });
    }
    onProgress?.({ ...counts });
    await storing.afterBatch?.();
  }

  try {
    for await (const text of lines) {
      if (signal?.aborted) break;
      number++;
      if (text.trim() === '') continue;
      const error = begun ? undefined : wholeFileFault(text);
      if (error) {
        batch.push(Promise.resolve({ line: number, error }));
        break;
      }
      begun = true;
      length += text.length;
      if (batch.push(store(text, number)) === BATCH_LINES || length > BATCH_LENGTH) await settle();
    }
    await settle();
    if (signal?.aborted) throw new StreamBusError('CANCELLED', `${activity} was cancelled after line ${number}.`);
    return counts;
  } finally {
    await redisSink.close();
  }
}
