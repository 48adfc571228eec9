import { assertKnownOptions } from '../../core/options.js';
import type { BusEnv } from '../../redis/bus-env.js';
import { HISTORY_FORMAT, HistoryReader } from './history-reader.js';
import { Importer } from './importer.js';
import { knownTypes } from './line-encoders.js';
import type { PublishLinesOptions } from './publish-lines.js';
import type { Lines } from './line-appends.js';
import { type LineCounts, storeLines } from './store-lines.js';
import { hasRetention } from '../../core/topic.js';
import { trimStep } from '../../redis/retention/trim-step.js';

/** What became of an import's lines. Blank ones are not counted. */
export interface ImportResult {
  /** Stored as new events. */
  imported: number;
  /** Found in the topic already, as after an earlier run. */
  existing: number;
  /** Passed to `onRejected`. */
  rejected: number;
}

/** How to import lines. */
export interface ImportOptions extends Pick<PublishLinesOptions, 'signal' | 'onRejected'> {
  /** The topic for all lines, overriding the one they name. A missing topic is created with one partition. */
  topic?: string;
  /** The version of each key's first event in the file. KurrentDB and message-db count from 0. Default 1. */
  firstVersion?: 0 | 1;
  /** Called after each batch, with the counts so far. */
  onProgress?: (progress: ImportResult) => void;
}

const KEPT_IN_REDIS = 1_000;

/** Stores history with its versions and times. A line that is already stored is skipped, however long ago that was. */
export async function importLines(env: BusEnv, lines: Lines, options: ImportOptions): Promise<ImportResult> {
  const resultOf = ({ stored, duplicates, rejected }: LineCounts) => ({
    imported: stored,
    existing: duplicates,
    rejected,
  });
  assertKnownOptions(options, ['topic', 'firstVersion', 'signal', 'onRejected', 'onProgress'], 'importLines');
  const reader = new HistoryReader(env, await knownTypes(env), options);
  const importer = new Importer(env);
  const topics = new Set<string>();
  const counts = await storeLines(env, lines, {
    ...options,
    activity: 'The import',
    format: HISTORY_FORMAT,
    onProgress: (sofar) => options.onProgress?.(resultOf(sofar)),
    refused: (bad) => reader.refuse(bad),
    store(append, sink) {
      const read = reader.read(append);
      topics.add(read[0]!.event.topic);
      return importer.store(read, sink);
    },
    afterBatch: () => trimArchived(env, topics),
  });
  return resultOf(counts);
}

/** An import may not fit in Redis, so an archived topic keeps only its last 1,000 events there, whatever their age. */
async function trimArchived(env: BusEnv, names: Set<string>): Promise<void> {
  for (const topic of env.topics.used().filter((used) => names.has(used.name) && used.archive && hasRetention(used))) {
    for (const stream of env.topics.streams(topic)) {
      while ((await env.streamSync.align(stream)).more);
      const step = trimStep(env, stream, [], { maxLength: Math.min(topic.maxLength ?? Infinity, KEPT_IN_REDIS) });
      while (await step());
    }
  }
}
