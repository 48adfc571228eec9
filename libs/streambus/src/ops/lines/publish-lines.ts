import { hasCode, quote, reworded, StreamBusError, type StreamBusErrorCode } from '../../core/errors.js';
import type { BusEnv } from '../../redis/bus-env.js';
import { RedisSink } from '../../redis/publishing/redis-sink.js';
import { classEncoder, recordEncoder } from './line-encoders.js';
import { type Line, parseLine, unknownFields, wholeFileFault } from './line.js';

/** A line that was not published. */
export interface RejectedLine {
  /** From 1, blank lines included. */
  line: number;
  /** `INVALID_EVENT`, `EVENT_TOO_LARGE` or `DUPLICATE_CONFLICT`. */
  code: StreamBusErrorCode;
  /** The cause and the remedy, without the payload. */
  message: string;
}

/** What became of the lines. Blank ones are not counted. */
export interface PublishLinesResult {
  /** Stored as new events. */
  published: number;
  /** Dropped for a business ID that was already published. */
  duplicates: number;
  /** Passed to `onRejected`. */
  rejected: number;
  /** Of the published, those stored without a key. Readers may derive one; `trace` and the event store do not. */
  unkeyed: number;
}

/** How to publish lines. */
export interface PublishLinesOptions {
  /** The topic of lines that name none. Default: the one topic on which the type is known. */
  topic?: string;
  /** Validates and keys each line by this process's event classes, and rejects other types. Default `false`. */
  useClasses?: boolean;
  /** Stops the publishing, which then fails with `CANCELLED`. */
  signal?: AbortSignal;
  /** Called in the order of the lines. */
  onRejected?: (rejected: RejectedLine) => void;
  /** Called once for each field that is left out because a line has no such field, as when it is misspelt. */
  onWarning?: (warning: { line: number; message: string }) => void;
  /** Called after each batch, with the counts so far. */
  onProgress?: (progress: PublishLinesResult) => void;
}

type Outcome = { line: number; error: unknown } | { duplicate: boolean; keyed: boolean };

const BATCH_LINES = 1_000;
const BATCH_LENGTH = 8 * 1024 * 1024;
const MAX_WARNINGS = 20;
const TIMEOUT_MS = 15_000;

export async function publishLines(
  env: BusEnv,
  lines: Iterable<string> | AsyncIterable<string>,
  { topic, useClasses, signal, onRejected, onWarning, onProgress }: PublishLinesOptions,
): Promise<PublishLinesResult> {
  const encode = useClasses ? classEncoder(topic) : await recordEncoder(env, topic);
  const sink = new RedisSink(env, { timeoutMs: TIMEOUT_MS });
  const result = { published: 0, duplicates: 0, rejected: 0, unkeyed: 0 };
  const batch: Promise<Outcome>[] = [];
  const warned = new Set<string>();
  let [number, length, begun] = [0, 0, false];

  function warnOfFields(parsed: Line, line: number): void {
    for (const field of unknownFields(parsed)) {
      if (warned.has(field) || warned.size === MAX_WARNINGS) continue;
      warned.add(field);
      const message = `The field ${quote(field)} is left out, here and on later lines. A line has type, data, topic, key, businessId and meta.`;
      if (onWarning) onWarning({ line, message });
      else env.logger.warn({ line }, message);
    }
  }

  // One call for each line, so that a conflict refuses that line alone. Calls share round trips and keep their order.
  async function publish(text: string, line: number): Promise<Outcome> {
    try {
      const parsed = parseLine(text);
      warnOfFields(parsed, line);
      const event = encode(parsed);
      const [receipt] = await sink.append([event]);
      return { duplicate: receipt!.duplicate, keyed: event.key !== undefined };
    } catch (error) {
      return { line, error };
    }
  }

  async function settle(): Promise<void> {
    length = 0;
    for (const outcome of await Promise.all(batch.splice(0))) {
      if ('duplicate' in outcome) {
        result[outcome.duplicate ? 'duplicates' : 'published']++;
        if (!outcome.duplicate && !outcome.keyed) result.unkeyed++;
        continue;
      }
      const { line, error } = outcome;
      if (!(error instanceof StreamBusError)) throw error;
      const { code, message } = error;
      if (!hasCode(error, 'INVALID_EVENT', 'EVENT_TOO_LARGE', 'DUPLICATE_CONFLICT')) {
        const extent = `Lines before ${line} are done, and lines after ${number} were not sent.`;
        throw reworded(error, `Line ${line}: ${message} ${extent}`);
      }
      result.rejected++;
      onRejected?.({ line, code, message });
    }
    onProgress?.({ ...result });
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
      if (batch.push(publish(text, number)) === BATCH_LINES || length > BATCH_LENGTH) await settle();
    }
    await settle();
    if (signal?.aborted) throw new StreamBusError('CANCELLED', `Publishing was cancelled after line ${number}.`);
    return result;
  } finally {
    await sink.close();
  }
}
