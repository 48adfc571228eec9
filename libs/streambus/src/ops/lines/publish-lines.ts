import { assertKnownOptions } from '../../core/options.js';
import type { BusEnv } from '../../redis/bus-env.js';
import { badLine } from './line.js';
import { classEncoder, knownTypes, recordEncoder } from './line-encoders.js';
import type { Lines } from './line-appends.js';
import { assertSealable, type LineCounts, type RejectedLine, storeLines } from './store-lines.js';

/** What became of the lines. Blank ones are not counted. */
export interface PublishLinesResult {
  /** Stored as new events. */
  published: number;
  /** Dropped for a business ID that was already published. */
  duplicates: number;
  /** Passed to `onRejected`. */
  rejected: number;
  /** How many of the published events were stored without a key. */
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
  /** Called after each batch, with the counts so far. */
  onProgress?: (progress: PublishLinesResult) => void;
}

export async function publishLines(
  env: BusEnv,
  lines: Lines,
  options: PublishLinesOptions,
): Promise<PublishLinesResult> {
  assertKnownOptions(options, ['topic', 'useClasses', 'signal', 'onRejected', 'onProgress'], 'publishLines');
  const known = await knownTypes(env);
  const encode = options.useClasses
    ? classEncoder(known, options.topic)
    : await recordEncoder(env, known, options.topic);
  let unkeyed = 0;
  const resultOf = ({ stored, duplicates, rejected }: LineCounts) => ({
    published: stored,
    duplicates,
    rejected,
    unkeyed,
  });
  const counts = await storeLines(env, lines, {
    ...options,
    activity: 'Publishing',
    format: { fields: [] },
    onProgress: (sofar) => options.onProgress?.(resultOf(sofar)),
    async store(append, sink) {
      const events = append.map((line) => assertSealable(env.personal, encode(line)));
      if (events.some(({ topic }) => topic !== events[0]!.topic))
        throw badLine('An append cannot span topics. Remove their "append".');
      const [receipt] = await sink.append(events, events.length > 1 ? { expected: [] } : {});
      if (receipt!.duplicate) return 'duplicates';
      unkeyed += events.filter(({ key }) => key === undefined).length;
      return 'stored';
    },
  });
  return resultOf(counts);
}
