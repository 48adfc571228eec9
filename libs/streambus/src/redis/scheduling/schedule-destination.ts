import type { DueEvent } from '../../core/scheduling/schedule.js';
import type { Argument, Connection } from '../connection/connection.js';
import { scheduleChannel, type Stream } from '../namespace/keys.js';
import type { Destination } from '../publishing/destination.js';
import { recordOf, toChange, tokenOf } from './schedule-record.js';

/** For a sink that is given only `DueEvent`s. Its receipts hold the IDs of schedules. */
export const INTO_SCHEDULE: Destination = {
  script: 'scheduling/add',
  keys: (stream) => [stream.schedule, stream.scheduledEvents, stream.once, stream.scheduleNames],
  arguments(batch, { sequence }, { partitions }, { namespace, topic, partition }) {
    const head = { sequence, partitions, channel: scheduleChannel(namespace), stream: `${topic.name}:${partition}` };
    const events = batch.flatMap((append) => append.events as DueEvent[]);
    return [JSON.stringify(head), ...events.flatMap(scheduleArguments)];
  },
  async commit(writer, calls, waiting) {
    const { stream } = writer;
    const { redis } = writer.env;
    const { batch, reply } = await writer.send(calls, waiting, {
      compose: (sent, name) => ({
        ...name,
        changes: sent.flatMap(({ events }) => events.map((event) => toChange(event as DueEvent, name.now))),
      }),
      send: ({ schedules }, request) => schedules.change(stream, request),
    });
    const { receipts, earliest } = reply as Extract<typeof reply, { outcome: 'committed' }>;
    if (earliest) void announce(redis, stream);
    const placed = receipts.map(([id, duplicate]) => ({ id, version: 0, duplicate }));
    return { batch, outcomes: batch.map(({ events }) => placed.splice(0, events.length)), copied: Promise.resolve() };
  },
};

/** Never rejects: schedulers that miss it find the schedule at their next search. */
export async function announce(redis: Connection, { namespace, topic, partition }: Stream): Promise<void> {
  await redis.call('PUBLISH', scheduleChannel(namespace), `${topic.name}:${partition}`).catch(() => {});
}

function scheduleArguments(event: DueEvent): Argument[] {
  const { due, once, name = '' } = event;
  if (!due) return ['', '', '', 0, name];
  return ['atMs' in due ? due.atMs : `+${due.delayMs}`, recordOf(event), tokenOf(event), once?.forMs ?? 0, name];
}
