import type { BusEnv } from '../../redis/bus-env.js';
import { badLine } from './line.js';
import { classEncoder, recordEncoder } from './line-encoders.js';
import type { Lines } from './line-appends.js';
import { type LineCounts, type RejectedLine, storeLines } from './store-lines.js';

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

export async function publishLines(
  env: BusEnv,
  lines: Lines,
  options: PublishLinesOptions,
): Promise<PublishLinesResult> {
  const encode = options.useClasses ? classEncoder(options.topic) : await recordEncoder(env, options.topic);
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
    onProgress: (sofar) => options.onProgress?.(resultOf(sofar)),
    async store(append, sink) {
      const events = append.map(encode);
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
