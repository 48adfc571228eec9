import type { Topic } from '../../core/topic.js';
import type { Argument, ScriptName } from '../connection/connection.js';
import type { Stream } from '../namespace/keys.js';
import { type Append, appendArguments, type BatchHead } from './append-batch.js';
import type { ArchiveWriter, Waiting } from '../archiving/archive-writer.js';
import { commitEvents, type Stored } from '../archiving/commit-events.js';

/** Where a sink puts its batches. The script takes and answers them as publishing/lib/batches.lua says. */
export interface Destination {
  readonly script: ScriptName;
  /** The script's first KEYS. The writer adds the stream's meta and its own last-batch key after them. */
  keys(stream: Stream): string[];
  arguments(batch: readonly Append[], head: BatchHead, topic: Topic, stream: Stream): Argument[];
  /** In place of the script, where the archive decides the stream. */
  commit(writer: ArchiveWriter, calls: readonly Append[], waiting: Waiting): Promise<Stored<Append>>;
}

export const INTO_STREAM: Destination = {
  script: 'publishing/append',
  keys: (stream) => [
    stream.key,
    stream.index,
    stream.dedup,
    stream.once,
    ...Object.values(stream.instances),
    stream.needs,
  ],
  arguments: appendArguments,
  commit: async (writer, calls, waiting) => (await commitEvents(writer, calls, waiting))!,
};
