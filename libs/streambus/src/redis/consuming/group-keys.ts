import type { Stream } from '../namespace/keys.js';

/** In the order in which lua/consuming/lib/group.lua takes them, after the stream. docs/stored-format.md describes each. */
const THINGS = [
  'state',
  'types',
  'consumers',
  'gates',
  'batches',
  'waiting',
  'waitingGates',
  'due',
  'suspects',
  'stuck',
  'notes',
  'dead',
  'deadLetters',
  'cancelled',
  'handedBack',
  'ledger',
  'wake',
  'recent',
  'held',
  'dropped',
  'deadByKey',
  'lent',
  'frames',
  'unannounced',
  'unsaved',
  'saving',
  'lines',
] as const;

type NamedKeys = Readonly<Record<(typeof THINGS)[number], string>>;

export interface GroupKeys extends NamedKeys {
  /** The stream, all the others and the stream's inbox and meta, for a script of the group. */
  readonly all: readonly string[];
  /** For `groupNeed` in lua/consuming/lib/need.lua. */
  readonly need: readonly string[];
}

/** The keys of one group beside one stream. */
export function groupKeys(stream: Stream, group: string): GroupKeys {
  const named = Object.fromEntries(THINGS.map((thing) => [thing, stream.beside(thing, group)])) as NamedKeys;
  return {
    ...named,
    all: [stream.key, ...Object.values(named), stream.inbox, stream.meta],
    need: [named.state, named.waitingGates, named.dead],
  };
}
