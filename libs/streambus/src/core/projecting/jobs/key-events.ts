import { quote, StreamBusError } from '../../errors.js';
import { unbrokenHistory } from '../../event-store/history.js';
import { sizeOfFields } from '../../events/entry.js';
import { appendOf } from '../../log/appends.js';
import { contains } from '../../log/intervals.js';
import { STREAM_START } from '../../log/start.js';
import { compareIds, previousId } from '../../log/stream-id.js';
import { type Checkpoint, cursorOf } from '../checkpoint.js';
import { Feed } from '../feed.js';
import type { ProjectedStream, StreamEvent } from '../stream-event.js';
import type { JobRun } from './job-run.js';

const PAGE_EVENTS = 1_000;
const PAGE_BYTES = 2 * 1024 * 1024;

/**
 * The events of a key that a generation has processed and not skipped, in pages and in ID order. Each comes with the
 * rest of its append, which decides whether the event counts. Fails with `HISTORY_TRIMMED`.
 */
export async function* keyEvents(run: JobRun, key: string, checkpoint: Checkpoint): AsyncGenerator<StreamEvent[]> {
  const sources = Array.from(run.env.definition.events.keys(), (topic) => ofTopic(run, topic, key, checkpoint));
  /** By stream: the last ID of the latest append that was read whole. */
  const readThrough = new Map<string, string>();
  let [page, bytes] = [[] as StreamEvent[], 0];
  for await (const event of merged(sources)) {
    const { stream, id } = event;
    if (!contains(cursorOf(checkpoint, stream.name).covered, id)) continue;
    if (readThrough.has(stream.name) && compareIds(id, readThrough.get(stream.name)!) <= 0) continue;
    run.check();
    const [first, to] = appendOf(event) ?? [];
    if (to !== undefined) readThrough.set(stream.name, to);
    const stretch = first !== undefined && {
      stream,
      place: { position: previousId(first), passed: 0 },
      to,
      reaches: to,
    };
    for (const one of stretch ? await new Feed(run.env.log, [stretch]).peek() : [{ ...event, joined: false }]) {
      page.push(one);
      bytes += sizeOfFields(one.fields);
    }
    if (page.length < PAGE_EVENTS && bytes < PAGE_BYTES) continue;
    yield page;
    [page, bytes] = [[], 0];
  }
  if (page.length > 0) yield page;
}

async function* ofTopic(run: JobRun, topic: string, key: string, checkpoint: Checkpoint): AsyncGenerator<StreamEvent> {
  const { histories } = run.env;
  const streams = (await run.env.streams()).filter((stream) => stream.topic.name === topic);
  const first = await histories.keyPage(topic, key, { from: 1 });
  const stream = streams[first.partition]!;
  if (first.trimmed) {
    throw new StreamBusError(
      'HISTORY_TRIMMED',
      `Retention has removed events from topic "${topic}", so the history of ${quote(key)} may be incomplete. Nothing was changed.`,
    );
  }
  // The topic's index of keys lacks entries that other programs wrote, so finding those takes a full scan.
  if (first.unindexed > 0 || first.foreign || checkpoint.foreign) return yield* search(run, streams, key, checkpoint);
  for await (const entries of unbrokenHistory(histories, { topic, key, from: 1 }, first))
    for (const { id, fields } of entries)
      yield { stream, id, after: id, passed: 0, fields, decoded: stream.decode(fields) };
}

async function* search(
  run: JobRun,
  streams: ProjectedStream[],
  key: string,
  checkpoint: Checkpoint,
): AsyncGenerator<StreamEvent> {
  const feed = new Feed(
    run.env.log,
    streams.map((stream) => ({ stream, place: STREAM_START, reaches: cursorOf(checkpoint, stream.name).newest })),
  );
  for (let events = await feed.peek(); events.length > 0; events = await feed.peek()) {
    run.check();
    yield* events.filter(({ decoded }) => decoded.key === key);
    feed.consume(events.length);
  }
}

async function* merged(sources: AsyncGenerator<StreamEvent, void>[]): AsyncGenerator<StreamEvent> {
  const heads: { source: AsyncGenerator<StreamEvent, void>; event: StreamEvent }[] = [];
  const advance = async (source: AsyncGenerator<StreamEvent, void>) => {
    const { value: event } = await source.next();
    if (event) heads.push({ source, event });
  };
  for (const source of sources) await advance(source);
  while (heads.length > 0) {
    const { source, event } = heads.sort((a, b) => compareIds(a.event.id, b.event.id)).shift()!;
    yield event;
    await advance(source);
  }
}
