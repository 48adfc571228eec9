import type { Command } from 'commander';
import ms from 'ms';
import { plainText } from '../../core/reporting/plain-text.js';
import { plural } from '../../core/reporting/plural.js';
import type { BusStatus } from '../../ops/bus-admin.js';
import type { GroupStatus } from '../../ops/groups/group-status.js';
import type { TopicStatus } from '../../ops/topics/topic-status.js';
import { alarming, clip, paragraphs, relative, state, table } from '../format.js';
import type { Session } from '../session.js';
import { define } from '../usage.js';
import { recurringTable } from './recurring.js';

export function addStatus(program: Command, session: Session): void {
  define(program, 'status', 'Show every topic, group and projection.', [
    'status --namespace shop',
    "status --json | jq '.groups[] | select(.dead > 0)'",
  ]).action(async () => {
    const status = await session.admin.status();
    await session.print(status, () => render(status));
  });
}

function render(status: BusStatus): string {
  const { namespace, topics, groups, projections, sagas, recurring } = status;
  if (topics.length === 0) return `Namespace "${namespace}" holds nothing. Check --namespace and --redis.`;
  return paragraphs(
    table(topics, {
      topic: (topic) => topic.name,
      events: (topic) => topic.length,
      partitions: (topic) => topic.partitions,
      scheduled: (topic) => topic.scheduled,
      'last ID': (topic) => topic.lastId,
      retention: ({ options: { maxAgeMs, maxLength } }) =>
        [maxAgeMs && ms(maxAgeMs), maxLength && plural(maxLength, 'event')].filter(Boolean).join(', ') || 'keeps all',
      ...(topics.some(({ archive }) => archive) && {
        archived: ({ archive }: TopicStatus) => archive?.events,
        'archive lag': ({ archive }: TopicStatus) => archive?.lag,
      }),
    }),
    groups.length > 0 &&
      table(groups, {
        group: (group) => group.name,
        topic: (group) => group.topic,
        state: (group) => state(stateOf(group)),
        consumers: (group) => group.consumers,
        lag: ({ lag, lagExact }) => (lagExact ? lag : `${lag}+`),
        pending: (group) => group.pending,
        waiting: (group) => group.waiting,
        dead: (group) => alarming(group.dead),
        oldest: ({ oldestAgeMs }) => (oldestAgeMs > 0 ? ms(oldestAgeMs) : null),
      }),
    groups.length > 0 &&
      table(groups, {
        group: (group) => group.name,
        topic: (group) => group.topic,
        delivery: (group) => group.delivery,
        received: (group) => group.received,
        succeeded: (group) => group.succeeded,
        duplicates: (group) => group.duplicates,
        failed: (group) => group.failed,
        lost: (group) => alarming(group.lost),
      }),
    projections.length > 0 &&
      table(projections, {
        projection: (projection) => projection.name,
        state: (projection) => state(projection.state),
        version: (projection) => projection.version,
        generation: (projection) => projection.generation,
        lag: (projection) => projection.lag,
        store: (projection) => projection.store,
      }),
    sagas &&
      table(sagas, {
        saga: ({ name }) => name,
        open: ({ open }) => open,
        oldest: ({ oldestAt }) => oldestAt && relative(oldestAt),
      }),
    recurring && recurringTable(recurring),
    [...remarks(status)].map(plainText).join('\n'),
  );
}

function stateOf({ paused, consumers, flow }: GroupStatus): string {
  if (paused) return 'paused';
  return consumers > 0 ? (flow?.state ?? 'live') : 'idle';
}

function* remarks({ topics, groups, projections }: BusStatus): Generator<string> {
  for (const [name, flow] of new Map(groups.map((group) => [group.name, group.flow]))) {
    if (flow) yield `${name} is ${flow.state} since ${flow.since}: ${clip(flow.reason, 300)}`;
  }
  for (const { name, heldKeys, stuckKeys } of groups) {
    if (heldKeys > 0) yield `${name} holds ${plural(heldKeys, 'key')} behind dead letters: streambus dlq list ${name}`;
    if (stuckKeys > 0)
      yield `${name} has ${plural(stuckKeys, 'key')} waiting for a process that knows a type or schema.`;
  }
  for (const { name, error } of projections) {
    if (error) yield `${name} is stalled${error.event ? ` on ${error.event}` : ''}: ${clip(error.message, 300)}`;
  }
  for (const { name, retentionHeldBy: hold, behindArchive, archive } of topics) {
    if (behindArchive)
      yield `Redis is behind the archive of ${name}. A running pod restores it, or else: streambus restore`;
    if (archive?.fault) yield `${name}: ${archive.fault}`;
    if (hold) yield `Retention of ${name} is held back by ${hold.reader}, at ${hold.id}.`;
  }
}
