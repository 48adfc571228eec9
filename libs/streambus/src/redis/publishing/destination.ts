import type { Topic } from '../../core/topic.js';
import type { Argument, ScriptName } from '../connection/connection.js';
import type { Stream } from '../namespace/keys.js';
import { type Append, appendArguments, type BatchHead } from './append-batch.js';

/** Where a sink puts its batches. The script takes and answers them as publishing/lib/batches.lua says. */
export interface Destination {
  readonly script: ScriptName;
  /** The stream's meta and the writer's last batch follow these. */
  keys(stream: Stream): string[];
  arguments(batch: readonly Append[], head: BatchHead, topic: Topic, stream: Stream): Argument[];
}

export const INTO_STREAM: Destination = {
  script: 'publishing/append',
  keys: (stream) => [stream.key, stream.index, stream.dedup, stream.once],
  arguments: appendArguments,
};
