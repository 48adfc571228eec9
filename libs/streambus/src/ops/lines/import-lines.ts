import { hash } from 'node:crypto';
import { z } from 'zod';
import type { EncodedEvent } from '../../core/events/entry.js';
import { toKey } from '../../core/events/identifier.js';
import { time } from '../../core/events/time.js';
import { topicName } from '../../core/options.js';
import { CHECK_PATTERN } from '../../core/publishing/command.js';
import type { EventSink } from '../../core/publishing/ports.js';
import { isSagaEntry } from '../../core/sagas/history.js';
import type { BusEnv } from '../../redis/bus-env.js';
import { encodeUnchecked, personalEncoder } from './line-encoders.js';
import { badLine, type Line } from './line.js';
import type { PublishLinesOptions } from './publish-lines.js';
import type { Lines } from './line-appends.js';
import { type LineCounts, storeLines } from './store-lines.js';
import { VersionedImport, type VersionedLine } from './versioned-import.js';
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
export interface ImportOptions extends Pick<PublishLinesOptions, 'signal' | 'onRejected' | 'onWarning'> {
  /** Where all lines go, whichever topic they name. A topic that is not recorded yet is made, with one partition. */
  topic?: string;
  /** Called after each batch, with the counts so far. */
  onProgress?: (progress: ImportResult) => void;
}

/** A thousand years. */
const FOR_EVER_MS = 1_000 * 365 * 24 * 3_600_000;

const KEPT_IN_REDIS = 1_000;

const commandFault = { error: '"command" must be as an export writes it' };
const placeSchema = z.object({
  id: z.union([z.string().min(1), z.number()], { error: '"id" must be text or a number' }).nullish(),
  partition: z.unknown().optional(),
  version: z
    .int({ error: '"version" must be a whole number from 1' })
    .min(1, { error: '"version" must be a whole number from 1' })
    .nullish(),
  recordedAt: z.unknown().optional(),
  command: z
    .object(
      { id: z.string(commandFault), check: z.string(commandFault).regex(CHECK_PATTERN, commandFault).optional() },
      commandFault,
    )
    .nullish(),
});

/** Stores history with its versions and times. A line that is stored already is passed over, however much later. */
export async function importLines(env: BusEnv, lines: Lines, options: ImportOptions): Promise<ImportResult> {
  const resultOf = ({ stored, duplicates, rejected }: LineCounts) => ({
    imported: stored,
    existing: duplicates,
    rejected,
  });
  const protect = env.personal.given ? personalEncoder() : undefined;
  const topics = new Set<unknown>();
  const versioned = new VersionedImport(env.histories);
  const counts = await storeLines(env, lines, {
    ...options,
    activity: 'The import',
    fields: Object.keys(placeSchema.shape),
    onProgress: (sofar) => options.onProgress?.(resultOf(sofar)),
    store(append, sink) {
      const topic = options.topic ?? append[0]!.topic;
      topics.add(topic);
      return store(
        versioned,
        sink,
        append.map((line) => read(line, topic, protect)),
      );
    },
    afterBatch: () => trimArchived(env, topics),
  });
  return resultOf(counts);
}

/** A history may be larger than Redis, and readers find it in the archive. So Redis keeps only its end, whatever its age. */
async function trimArchived(env: BusEnv, names: Set<unknown>): Promise<void> {
  for (const topic of env.topics.used().filter((used) => names.has(used.name) && used.archive && hasRetention(used))) {
    for (const stream of env.topics.streams(topic)) {
      while ((await env.streamSync.align(stream)).more);
      const step = trimStep(env, stream, [], { maxLength: Math.min(topic.maxLength ?? Infinity, KEPT_IN_REDIS) });
      while (await step());
    }
  }
}

function read(line: Line, topic: string | null | undefined, protect = (event: EncodedEvent) => event) {
  const { data: place, error } = placeSchema.safeParse(line);
  if (!place) throw badLine(`Its ${error.issues[0]!.message}.`);
  if (!topicName.safeParse(topic).success) throw badLine('It names no valid "topic". Give it one, or pass --topic.');
  if (isSagaEntry({ topic: line.topic ?? topic!, type: line.type }))
    throw badLine(
      "It is of a saga's history, whose steps would be carried out again. Let its instances end where they are.",
    );
  if (line.occurredAt == null && place.recordedAt != null && !time.safeParse(place.recordedAt).success) {
    throw badLine('Its "recordedAt" must be an ISO time with its zone, or epoch milliseconds.');
  }
  const commandId = place.command ? toKey(place.command.id, 'command ID') : undefined;
  const event = protect(
    encodeUnchecked({ ...line, occurredAt: line.occurredAt ?? place.recordedAt }, topic!, commandId),
  );
  if (place.version != null && event.key === undefined) throw badLine('It has a "version", but no "key".');
  return { ...place, source: line.topic, event };
}

type Imported = ReturnType<typeof read>;

async function store(
  versioned: VersionedImport,
  sink: EventSink,
  append: Imported[],
): Promise<'stored' | 'duplicates'> {
  const { source, id, partition, version, event, command: stated } = append[0]!;
  if (version == null && append.length === 1) {
    if (id == null) throw badLine('It needs a "key" and a "version", or else an "id", so that a second run knows it.');
    const token = `import ${hash('sha256', JSON.stringify([source, partition, id]), 'base64url').slice(0, 22)}`;
    const once = { token, forMs: FOR_EVER_MS };
    const [receipt] = await versioned.inTurn(() => sink.append([{ ...event, once }], { imported: true }));
    return receipt!.duplicate ? 'duplicates' : 'stored';
  }
  if (append.some((line) => line.version == null)) throw badLine('Each needs a "key" and a "version".');
  const command = stated?.check === undefined ? undefined : { id: stated.id, check: stated.check };
  return versioned.store(append as VersionedLine[], command, sink);
}
