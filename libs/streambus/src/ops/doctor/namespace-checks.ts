import { plural } from '../../core/reporting/plural.js';
import type { GroupStatus } from '../groups/group-status.js';
import type { ProjectionStatus } from '../projections/projection-status.js';
import { ARCHIVE_READER, type TopicStatus } from '../topics/topic-status.js';
import type { Finding } from './finding.js';

export interface NamespaceFigures {
  namespace: string;
  topics: (TopicStatus & { refused: number })[];
  groups: GroupStatus[];
  projections: ProjectionStatus[];
}

const ALL_CLEAR: [Finding['check'], string][] = [
  ['consumers', 'Every group with work to do has a consumer.'],
  ['dead-letters', 'There are no dead letters.'],
  ['projections', 'No projection is stalled or left behind.'],
  ['history', 'Nothing was removed from outside the bus.'],
];

export function checkNamespace({ namespace, topics, groups, projections }: NamespaceFigures): Finding[] {
  if (topics.length === 0) {
    const message = `Namespace "${namespace}" holds nothing.`;
    return [{ check: 'history', level: 'warning', message, remedy: 'Check its name and the address of Redis.' }];
  }
  const found = [
    ...groups.flatMap((group) => [...checkGroup(group)]),
    ...projections.flatMap((projection) => [...checkProjection(projection)]),
    ...topics.flatMap((topic) => [...checkTopic(topic)]),
  ];
  const clear = ALL_CLEAR.filter(([check]) => !found.some((finding) => finding.check === check));
  return [...clear.map(([check, message]): Finding => ({ check, level: 'ok', message })), ...found];
}

function* checkGroup(group: GroupStatus): Generator<Finding> {
  const { name, topic, dead, heldKeys, stuckKeys, lost } = group;
  const subject = `Group "${name}" on "${topic}"`;
  const backlog = group.lag + group.pending + group.waiting;
  if (group.paused) {
    const message = `${subject} is paused, with ${plural(backlog, 'event')} to do.`;
    yield warning('consumers', message, `streambus resume ${name}`);
  }
  if (group.flow?.state === 'open') {
    const message = `${subject} has had its breaker open since ${group.flow.since}: ${group.flow.reason}`;
    yield warning(
      'consumers',
      message,
      `Mend what it calls. A probe then closes it, or: streambus breaker close ${name}`,
    );
  }
  if (backlog > 0 && group.consumers === 0) {
    const message = `${subject} has ${plural(backlog, 'event')} to do and no consumer.`;
    yield warning('consumers', message, `Start its application. If it is abandoned: streambus group remove ${name}`);
  }
  if (stuckKeys > 0) {
    const message = `${subject} has ${plural(stuckKeys, 'key')} waiting for a type or schema that no running process knows.`;
    yield warning('consumers', message, `Deploy its handler, or: streambus group remove-type ${name} TYPE`);
  }
  if (dead > 0) {
    const message = `${subject} has ${plural(dead, 'dead letter')}, holding back ${plural(heldKeys, 'key')}.`;
    yield warning('dead-letters', message, `streambus dlq list ${name}, then redrive or skip.`);
  }
  if (lost > 0) {
    yield {
      check: 'history',
      level: 'danger',
      message: `${subject} has lost ${plural(lost, 'event')}, deleted before it had finished them.`,
      remedy: 'Its log has their IDs. Publish them again from their source.',
    };
  }
}

function* checkProjection({ name, state, error, lag, invalid }: ProjectionStatus): Generator<Finding> {
  if (error) {
    const message = `Projection "${name}" is stalled${error.event ? ` on ${error.event}` : ''}: ${error.message}`;
    const skip = error.event ? `, or: streambus projection skip ${name} ${error.event}` : '.';
    yield warning('projections', message, `Fix the cause, and it goes on by itself${skip}`);
  }
  if (state === 'idle' && lag > 0) {
    const message = `Projection "${name}" is ${plural(lag, 'event')} behind, and no process holds it.`;
    const remedy = `Start its application. If it is abandoned: streambus projection remove ${name}`;
    yield warning('projections', message, remedy);
  }
  if (invalid > 0) {
    const message = `Projection "${name}" has passed over ${plural(invalid, 'invalid event')}.`;
    const remedy = `Its log has their IDs. If they should count, correct the class, then: streambus rebuild ${name}`;
    yield warning('projections', message, remedy);
  }
}

function* checkTopic(topic: NamespaceFigures['topics'][number]): Generator<Finding> {
  const { name, removedOutside, retentionHeldBy: hold, refused } = topic;
  if (removedOutside > 0) {
    yield {
      check: 'history',
      level: 'danger',
      message: `Topic "${name}" had ${plural(removedOutside, 'event')} trimmed or deleted from outside the bus, whether read or not.`,
      remedy: "Stop the XTRIM, XDEL or XADD MAXLEN that does it. The bus's own retention spares what readers need.",
    };
  }
  if (hold && hold.reader !== ARCHIVE_READER) {
    const message = `Topic "${name}" is over its limits, since ${hold.reader} still needs ${hold.id}.`;
    yield warning('retention', message, 'Let that reader catch up, clear its dead letters, or remove it.');
  }
  if (refused > 0) {
    const message = `Topic "${name}" refused ${plural(refused, 'scheduled event')} when due.`;
    yield warning('schedules', message, `streambus schedule list --refused --topic ${name}`);
  }
}

function warning(check: Finding['check'], message: string, remedy: string): Finding {
  return { check, level: 'warning', message, remedy };
}
