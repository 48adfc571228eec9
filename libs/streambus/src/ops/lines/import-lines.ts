import { hash } from 'node:crypto';
import { z } from 'zod';
import { hasCode, quote, StreamBusError } from '../../core/errors.js';
import { digestOf } from '../../core/events/encode.js';
import type { EncodedEvent } from '../../core/events/entry.js';
import { readEnvelope } from '../../core/events/envelope.js';
import { toKey } from '../../core/events/identifier.js';
import { time } from '../../core/events/time.js';
import { topicName } from '../../core/options.js';
import { CHECK_PATTERN } from '../../core/publishing/command.js';
import type { EventSink, ExpectedKey } from '../../core/publishing/ports.js';
import { isSagaEntry } from '../../core/sagas/history.js';
import type { BusEnv } from '../../redis/bus-env.js';
import { encodeUnchecked, personalEncoder } from './line-encoders.js';
import { badLine, type Line } from './line.js';
import type { PublishLinesOptions } from './publish-lines.js';
import type { Lines } from './line-appends.js';
import { type LineCounts, storeLines } from './store-lines.js';
import type { KeyReader } from '../../core/event-store/ports.js';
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
  const counts = await storeLines(env, lines, {
    ...options,
    activity: 'The import',
    fields: Object.keys(placeSchema.shape),
    onProgress: (sofar) => options.onProgress?.(resultOf(sofar)),
    store(append, sink) {
      const topic = options.topic ?? append[0]!.topic;
      topics.add(topic);
      return store(
        env.histories,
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

async function store(log: KeyReader, sink: EventSink, append: Imported[]): Promise<'stored' | 'duplicates'> {
  const { source, id, partition, version, event, command: stated } = append[0]!;
  if (version == null && append.length === 1) {
    if (id == null) throw badLine('It needs a "key" and a "version", or else an "id", so that a second run knows it.');
    const token = `import ${hash('sha256', JSON.stringify([source, partition, id]), 'base64url').slice(0, 22)}`;
    const [receipt] = await sink.append([{ ...event, once: { token, forMs: FOR_EVER_MS } }], { imported: true });
    return receipt!.duplicate ? 'duplicates' : 'stored';
  }
  const command = stated?.check === undefined ? undefined : { id: stated.id, check: stated.check };
  try {
    await sink.append(
      append.map((line) => line.event),
      { expected: expectedBy(append), command, imported: true },
    );
    return 'stored';
  } catch (conflict) {
    if (!hasCode(conflict, 'VERSION_CONFLICT')) throw conflict;
    const named = append.find((line) => line.event.key === conflict.key)!;
    if (conflict.actual! < named.version!) throw gap(named, conflict.actual!);
    for (const line of append) await assertStored(log, line);
    return 'duplicates';
  }
}

/** Each key must be just before its first line. */
function expectedBy(append: readonly Imported[]): ExpectedKey[] {
  const [expected, reached] = [[] as ExpectedKey[], new Map<string, number>()];
  for (const { event, version } of append) {
    const key = event.key!;
    if (version == null || version !== (reached.get(key) ?? version - 1) + 1)
      throw badLine('Each needs a "key" and a "version", and those of one key must count up.');
    if (!reached.has(key)) expected.push({ key, version: version - 1 });
    reached.set(key, version);
  }
  return expected;
}

function gap({ event, version }: Imported, actual: number): StreamBusError {
  return new StreamBusError(
    'VERSION_CONFLICT',
    `It is version ${version} of key ${quote(event.key!)}, which has only reached ${actual}. A key's lines must go from 1 without a gap: mend the earlier one, and import again.`,
  );
}

async function assertStored(log: KeyReader, line: Imported): Promise<void> {
  const [{ topic, key, type, data }, version] = [line.event, line.version!];
  const subject = `version ${version} of key ${quote(key!)}`;
  const page = await log.keyPage(topic, key!, { from: version, limit: 1 });
  const [stored] = page.entries;
  // A key all of whose events retention has removed looks new.
  if (page.version < version && !page.trimmed) throw gap(line, page.version);
  // Retention may have removed it since.
  if (stored?.version !== version || !stored.fields) return;
  const envelope = readEnvelope(stored.fields, {});
  if (envelope.type === type && (envelope.data === data || digestOf(envelope.data!) === digestOf(data))) return;
  throw new StreamBusError(
    'VERSION_CONFLICT',
    `Topic "${topic}" has another event as ${subject}. Import into a topic that does not have that key.`,
  );
}
