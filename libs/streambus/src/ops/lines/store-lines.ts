import { quote, reworded, StreamBusError, type StreamBusErrorCode } from '../../core/errors.js';
import type { EventSink } from '../../core/publishing/ports.js';
import type { BusEnv } from '../../redis/bus-env.js';
import { RedisSink } from '../../redis/publishing/redis-sink.js';
import { type LineAppend, lineAppends, type Lines } from './line-appends.js';
import { type Line, unknownFields } from './line.js';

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
  /** Fields that a line may have beside those of a publish. */
  fields?: readonly string[];
  /** Takes one line, or those of one append. Its calls must reach the sink in their order. */
  store(append: Line[], sink: EventSink): Promise<'stored' | 'duplicates'>;
  /** Called after each batch, which the next waits for. */
  afterBatch?(): Promise<void>;
  signal?: AbortSignal;
  onRejected?: (rejected: RejectedLine) => void;
  onWarning?: (warning: { line: number; message: string }) => void;
  onProgress?: (counts: LineCounts) => void;
}

type Outcome = { numbers: number[] } & ({ counted: 'stored' | 'duplicates' } | { error: unknown });

const BATCH_LINES = 1_000;
const BATCH_LENGTH = 8 * 1024 * 1024;
const MAX_WARNINGS = 20;
const TIMEOUT_MS = 15_000;

/** One call for each line or append, so that a conflict refuses that alone. Calls share round trips and keep their order. */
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
  let [number, length] = [0, 0];

  function warnOfFields(parsed: Line, line: number): void {
    for (const field of unknownFields(parsed, fields)) {
      if (warned.has(field) || warned.size === MAX_WARNINGS) continue;
      warned.add(field);
      const known = ['type', 'data', 'topic', 'key', 'businessId', 'meta', 'occurredAt', 'append', ...fields].join(
        ', ',
      );
      const message = `The field ${quote(field)} is left out, here and on later lines. A line may have ${known}.`;
      if (onWarning) onWarning({ line, message });
      else env.logger.warn({ line }, message);
    }
  }

  async function store({ numbers, lines: append, error }: LineAppend): Promise<Outcome> {
    if (error) return { numbers, error };
    try {
      for (const [place, line] of append.entries()) warnOfFields(line, numbers[place]!);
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
    for await (const append of lineAppends(lines)) {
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
