import type { DueEvent } from '../../core/scheduling/schedule.js';
import type { Argument } from '../connection/connection.js';
import { namespaceKey } from '../namespace/keys.js';
import { pushEvent } from '../publishing/append-batch.js';
import type { Destination } from '../publishing/destination.js';

/** Carries `topic:partition` whenever that stream has a new earliest schedule. */
export function scheduleChannel(namespace: string): string {
  return namespaceKey(namespace, 'schedules');
}

/** For a sink that is given only `DueEvent`s. Its receipts hold the IDs of schedules. */
export const INTO_SCHEDULE: Destination = {
  script: 'scheduling/add',
  keys: (stream) => [stream.schedule, stream.scheduledEvents, stream.once, stream.scheduleNames],
  arguments(batch, { sequence }, { partitions }, { namespace, topic, partition }) {
    const head = { sequence, partitions, channel: scheduleChannel(namespace), stream: `${topic.name}:${partition}` };
    const events = batch.flatMap((append) => append.events as DueEvent[]);
    return [JSON.stringify(head), ...events.flatMap(scheduleArguments)];
  },
};

function scheduleArguments(event: DueEvent): Argument[] {
  const { due, once, name = '' } = event;
  if (!due) return ['', '', '', 0, name];
  const record: Argument[] = [];
  pushEvent(record, event);
  // A publish's token names an entry, and this one a schedule, so the two are kept apart.
  const token = once ? `scheduled ${once.token}` : '';
  if (once || name) record.push(token);
  if (name) record.push(name);
  return ['atMs' in due ? due.atMs : `+${due.delayMs}`, JSON.stringify(record), token, once?.forMs ?? 0, name];
}
