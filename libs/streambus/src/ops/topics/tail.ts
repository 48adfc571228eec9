import { setMaxListeners } from 'node:events';
import { fieldsToRecord } from '../../core/events/entry.js';
import { readEnvelope } from '../../core/events/envelope.js';
import { LiveReader } from '../../core/log/live-reader.js';
import type { LogEntry } from '../../core/log/log.js';
import { type Bound, parseRange } from '../../core/log/range.js';
import { previousId, timeOfId } from '../../core/log/stream-id.js';
import { assertKnownOptions } from '../../core/options.js';
import type { BusEnv } from '../../redis/bus-env.js';
import type { Stream } from '../../redis/namespace/keys.js';
import { businessIdOf, isoTime, shown } from './entries.js';
import { placeOf } from '../groups/recorded-group.js';
import type { TracedEvent } from '../trace/trace.js';

/** An entry of a topic. `key` is null if the entry has none. */
export type TailedEvent = Omit<TracedEvent, 'steps'> & { key: string | null };

/** The options of `BusAdmin.tail`. */
export interface TailOptions {
  /** The first entry: a stream ID, `-`, a Date or an ISO time with its zone. Default: the next to be published. */
  from?: Bound;
  /** Ends the tail, which then resolves. */
  signal: AbortSignal;
  /** Called once the starting point is fixed. */
  onStart?: () => void;
  /** Called for each entry, in each partition's order. If it returns a promise, that partition's next entry waits. */
  onEvent: (event: TailedEvent) => unknown;
}

export async function tail(env: BusEnv, topic: string, options: TailOptions): Promise<void> {
  assertKnownOptions(options, ['from', 'signal', 'onStart', 'onEvent'], 'tail');
  const range = options.from === undefined ? undefined : parseRange(options.from);
  const streams = env.topics.streams(await env.topics.find(topic));
  const reader = new LiveReader(env);
  const ended = new AbortController();
  const signal = AbortSignal.any([options.signal, ended.signal]);
  setMaxListeners(0, signal);
  try {
    const starts = await Promise.all(
      streams.map(async (stream) =>
        range ? { position: previousId(range.from), passed: 0, floating: true } : reader.end(stream, signal),
      ),
    );
    options.onStart?.();
    await Promise.all(
      streams.map(async (stream, partition) => {
        for await (const entries of reader.follow(stream, starts[partition]!, signal)) {
          for (const entry of entries)
            if (!signal.aborted)
              await options.onEvent(describe(stream, { ...entry, fields: await shown(env, entry.fields) }));
        }
      }),
    );
  } catch (error) {
    if (error !== signal.reason) throw error;
  } finally {
    ended.abort();
  }
}

function describe(stream: Stream, { id, fields }: LogEntry): TailedEvent {
  const entry = readEnvelope(fields, stream.topic);
  return {
    ...placeOf({ stream }, id),
    type: entry.type ?? null,
    key: entry.key ?? null,
    version: entry.version ?? null,
    businessId: businessIdOf(entry),
    at: isoTime(timeOfId(id)),
    fields: fieldsToRecord(fields),
  };
}
