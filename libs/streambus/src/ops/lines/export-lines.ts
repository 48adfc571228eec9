import { unbrokenHistory } from '../../core/event-store/history.js';
import type { Decoded } from '../../core/events/decode.js';
import { type Envelope, payloadOf, readEnvelope } from '../../core/events/envelope.js';
import { toKey } from '../../core/events/identifier.js';
import { OCCURRED_AT, occurredAtOf, recordedAtOf } from '../../core/events/time.js';
import { contains, earlier } from '../../core/log/intervals.js';
import type { Log, StreamRef } from '../../core/log/log.js';
import { type Bound, invalidRange, isNamed, parseRange, type Range } from '../../core/log/range.js';
import { Feed } from '../../core/projecting/feed.js';
import { previousId, ZERO_ID } from '../../core/log/stream-id.js';
import type { BusEnv } from '../../redis/bus-env.js';
import { hasCode } from '../../core/errors.js';

/** Which of a topic's events to export. */
export interface ExportOptions {
  /** The first event. Default: the oldest that is left. */
  from?: Bound;
  /** The last event. Default: the newest when the export begins. */
  to?: Bound;
  /** Only the events that the bus has published with this key. */
  key?: string;
}

/** One line of JSON for each event, in the order of their IDs. It holds a page or so in memory. */
export async function* exportLines(
  env: BusEnv,
  name: string,
  { from, to, key }: ExportOptions,
): AsyncGenerator<string> {
  const range = parseRange(from, to);
  const streams = env.topics.streams(await env.topics.find(name)).filter((stream) => isNamed(stream, range.stream));
  if (streams.length === 0)
    throw invalidRange(`The range is of "${range.stream}", which is no stream of topic "${name}".`);
  // Redis may have gone back to an old file.
  for (const stream of streams)
    if (env.archive.given && stream.topic.archive) await env.streamSync.align(stream).catch(unlessDiverged);
  if (key === undefined) return yield* linesOfStreams(env.log, streams, range);
  const first = await env.log.keyPage(name, toKey(key));
  const stream = streams.find(({ partition }) => partition === first.partition);
  if (!stream) return;
  for await (const entries of unbrokenHistory(
    env.log,
    { topic: name, key, from: first.entries[0]?.version ?? 1 },
    first,
  )) {
    for (const { id, fields } of entries) if (contains([[range.from, range.to]], id)) yield lineOf(stream, id, fields);
  }
}

async function* linesOfStreams(log: Log, streams: StreamRef[], { from, to }: Range): AsyncGenerator<string> {
  const undecoded: Decoded = { kind: 'unknown-type', type: '', schema: 1, key: undefined };
  const stretches = await Promise.all(
    streams.map(async (stream) => ({
      stream: { name: stream.name, topic: stream.topic, partition: stream.partition, decode: () => undecoded },
      place: { position: previousId(from), passed: 0, floating: from === ZERO_ID },
      to: earlier(to, (await log.extent(stream)).last),
    })),
  );
  const feed = new Feed(log, stretches);
  for (let events = await feed.peek(); events.length > 0; events = await feed.peek()) {
    for (const { stream, id, fields } of events) yield lineOf(stream, id, fields);
    feed.consume(events.length);
  }
}

function lineOf({ topic, partition }: StreamRef, id: string, fields: readonly string[]): string {
  const envelope = readEnvelope(fields, topic);
  const { type = null, key = null, version = null } = envelope;
  const { [OCCURRED_AT]: _, ...meta } = envelope.meta;
  const times = { recordedAt: recordedAtOf(id), occurredAt: occurredAtOf(id, envelope.meta) };
  const head = JSON.stringify({ id, topic: topic.name, partition, type, key, version, ...times, meta }).slice(0, -1);
  const data = envelope.fault === undefined ? payloadText(envelope) : undefined;
  return `${head},${data === undefined ? `"fields":${JSON.stringify(fields)}` : `"data":${data}`}}`;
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

/** An export is how an operator saves what only Redis has. */
function unlessDiverged(error: unknown): void {
  if (!hasCode(error, 'HISTORY_TRIMMED', 'ARCHIVE_UNAVAILABLE')) throw error;
}
