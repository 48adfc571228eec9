import type { Command } from 'commander';
import { exactly, relative, roughly } from '../../core/reporting/duration.js';
import { plural } from '../../core/reporting/plural.js';
import type { BusStatus } from '../../ops/bus-status.js';
import { diagnose } from '../../ops/doctor/doctor.js';
import { gatherFacts } from '../../ops/doctor/gather.js';
import type { GroupStatus } from '../../ops/groups/group-status.js';
import type { TopicStatus } from '../../ops/topics/topic-status.js';
import { renderFindings } from '../findings.js';
import { alarming, paragraphs, state, table } from '../format.js';
import type { Session } from '../session.js';
import { define } from '../usage.js';
import { recurringTable } from './recurring.js';

export function addStatus(program: Command, session: Session): void {
  define(program, 'status', 'Show every topic, group and projection, and what is wrong.', [
    'status --namespace shop',
    "status --json | jq '.groups[] | select(.dead > 0)'",
  ]).action(async () => {
    const facts = await gatherFacts(session.admin.env);
    const { verdict, findings: all } = diagnose(facts);
    const findings = all.filter(({ level }) => level !== 'ok');
    await session.print({ ...facts.status, findings }, () =>
      paragraphs(render(facts.status), renderFindings({ findings, verdict })),
    );
  });
}

function render(status: BusStatus): string {
  const { topics, groups, projections, sagas, recurring } = status;
  if (topics.length === 0) return '';
  return paragraphs(
    table(topics, {
      topic: (topic) => topic.name,
      events: (topic) => topic.length,
      partitions: (topic) => topic.partitions,
      scheduled: (topic) => topic.scheduled,
      'last ID': (topic) => topic.lastId,
      retention: ({ options: { maxAgeMs, maxLength } }) =>
        [maxAgeMs && exactly(maxAgeMs), maxLength && plural(maxLength, 'event')].filter(Boolean).join(', ') ||
        'keeps all',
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
        oldest: ({ oldestAgeMs }) => (oldestAgeMs > 0 ? roughly(oldestAgeMs) : null),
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
  );
}

function stateOf({ paused, consumers, flow }: GroupStatus): string {
  if (paused) return 'paused';
  return consumers > 0 ? (flow?.state ?? 'live') : 'idle';
}
