import { unlessAway } from '../../core/archiving/archive-access.js';
import { unbrokenHistory } from '../../core/event-store/history.js';
import type { AppendMark } from '../../core/events/append-mark.js';
import type { Decoded } from '../../core/events/decode.js';
import { type Envelope, payloadOf, readEnvelope } from '../../core/events/envelope.js';
import { toKey } from '../../core/events/identifier.js';
import { OCCURRED_AT, occurredAtOf, recordedAtOf } from '../../core/events/time.js';
import { HistoryTrimmed, isDeletedAfter, isTrimmedAfter } from '../../core/log/extent.js';
import { contains, earlier } from '../../core/log/intervals.js';
import { appendOf, widened } from '../../core/log/appends.js';
import { type Log, type LogEntry, queryOfKey, type StreamRef } from '../../core/log/log.js';
import { type Bound, invalidRange, isNamed, parseRange, type Range } from '../../core/log/range.js';
import { placeFrom } from '../../core/log/start.js';
import { assertKnownOptions } from '../../core/options.js';
import { Feed } from '../../core/projecting/feed.js';
import type { Topic } from '../../core/topic.js';
import { compareIds, previousId, timeOfId, ZERO_ID } from '../../core/log/stream-id.js';
import type { BusEnv } from '../../redis/bus-env.js';

/** Which of a topic's events to export. If the range includes part of an append, the whole append is exported. */
export interface ExportOptions {
  /** The first event. Default: the topic's first. `'oldest'` accepts that events have been trimmed or deleted. */
  from?: Bound;
  /** The last event. Default: the newest when the export begins. */
  to?: Bound;
  /** Only the events that the bus has published with this key. */
  key?: string;
}

/** `part` overrides the entry's stored position in its append. */
type Exported = { stream: StreamRef; id: string; fields: readonly string[]; part?: AppendMark };

/** The largest clock difference assumed between this process and Redis. */
const CLOCKS_DIFFER_MS = 3_600_000;

/** One line of JSON for each event, in the order of their IDs. It holds a page or so in memory. */
export async function* exportLines(env: BusEnv, name: string, options: ExportOptions): AsyncGenerator<string> {
  assertKnownOptions(options, ['from', 'to', 'key'], 'exportLines');
  const { from, to, key } = options;
  const range = parseRange(from === 'oldest' ? undefined : from, to);
  const streams = env.topics.streams(await env.topics.find(name)).filter((stream) => isNamed(stream, range.stream));
  if (streams.length === 0)
    throw invalidRange(`The range is of "${range.stream}", which is no stream of topic "${name}".`);
  // An operator can still export what only Redis has.
  await Promise.all(streams.map((stream) => unlessAway(env.log.align([stream]))));
  for (const stream of from === 'oldest' ? [] : streams) await assertWhole(env.log, stream, range);
  for await (const page of key === undefined
    ? pagesOfStreams(env.log, streams, range)
    : pagesOfKey(env.log, streams, range, key))
    yield* await Promise.all(page.map((entry) => lineOf(env, entry)));
}

async function assertWhole(log: Log, stream: StreamRef, { from, to }: Range): Promise<void> {
  const extent = await log.extent(stream);
  const place = placeFrom(from === ZERO_ID ? 'start' : from, extent);
  if (isTrimmedAfter(extent, place) || isDeletedAfter(extent, place.position, to))
    throw new HistoryTrimmed(stream.name, place.position, extent);
}

/** Exports this key's part of an append as a whole append, and without its command, which may cover other keys. */
async function* pagesOfKey(log: Log, streams: StreamRef[], range: Range, key: string): AsyncGenerator<Exported[]> {
  const topic = streams[0]!.topic.name;
  const first = await log.keyPage(topic, toKey(key));
  const stream = streams.find(({ partition }) => partition === first.partition);
  if (!stream) return;
  const ids = await widened(log, stream, [range.from, range.to]);
  let append: LogEntry[] = [];
  const exported = () =>
    append.map((entry, place) => ({ ...entry, stream, part: [place + 1, append.length] as AppendMark }));
  for await (const entries of unbrokenHistory(log, { topic, key, from: first.entries[0]?.version ?? 1 }, first)) {
    for (const entry of entries.filter(({ id }) => contains([ids], id))) {
      if (compareIds(entry.id, (append[0] && appendOf(append[0])?.[1]) ?? ZERO_ID) > 0) {
        yield exported();
        append = [];
      }
      append.push(entry);
    }
  }
  yield exported();
}

async function* pagesOfStreams(log: Log, streams: StreamRef[], range: Range): AsyncGenerator<readonly Exported[]> {
  const undecoded: Decoded = { kind: 'unknown-type', type: '', schema: 1, key: undefined };
  const stretches = await Promise.all(
    streams.map(async (stream) => {
      const [from, to] = await widened(log, stream, [range.from, range.to]);
      return {
        stream: { name: stream.name, topic: stream.topic, partition: stream.partition, decode: () => undecoded },
        place: { position: previousId(from), passed: 0, floating: from === ZERO_ID },
        to: earlier(to, (await log.extent(stream)).last),
      };
    }),
  );
  const feed = new Feed(log, stretches);
  for (let events = await feed.peek(); events.length > 0; events = await feed.peek()) {
    yield events;
    feed.consume(events.length);
  }
}

export async function lineOf(
  env: BusEnv,
  { stream: { topic, partition }, id, fields, part }: Exported,
): Promise<string> {
  const envelope = readEnvelope(fields, topic);
  const { type = null, key = null, version = null } = envelope;
  const { [OCCURRED_AT]: _, ...meta } = envelope.meta;
  const times = { recordedAt: recordedAtOf(id), occurredAt: occurredAtOf(id, envelope.meta) };
  const [place, size = 1, commandId] = part ?? envelope.append ?? [];
  const append = size > 1 ? { place, size } : undefined;
  const command =
    commandId === undefined ? undefined : { id: commandId, check: await checkOf(env, topic, id, key, commandId) };
  const line = { id, topic: topic.name, partition, type, key, version, ...times, append, command, meta };
  const data = envelope.fault === undefined ? payloadText(envelope) : undefined;
  return `${JSON.stringify(line).slice(0, -1)},${data === undefined ? `"fields":${JSON.stringify(fields)}` : `"data":${data}`}}`;
}

/** The command's checksum, which lets an import recognise a repeat. Undefined once this topic has forgotten it. */
async function checkOf(env: BusEnv, topic: Topic, id: string, key: string | null, commandId: string) {
  if (key === null || timeOfId(id) + topic.dedupMs + CLOCKS_DIFFER_MS < Date.now()) return undefined;
  const query = { ...queryOfKey(key, { order: 'newest-first', limit: 1 }), commandId };
  const { command } = (await unlessAway(env.histories.moment(topic.name, query))) ?? {};
  return command?.events[0]!.id === id ? command.check : undefined;
}

/** The stored text where there is one, so that no number is rounded. Undefined if the payload is no JSON. */
function payloadText(envelope: Envelope): string | undefined {
  try {
    const payload = payloadOf(envelope);
    // Valid JSON has line breaks only between its tokens.
    return envelope.data === undefined || envelope.decoded
      ? JSON.stringify(payload)
      : envelope.data.replaceAll(/[\r\n]/g, ' ');
  } catch {
    return undefined;
  }
}
