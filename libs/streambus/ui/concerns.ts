import { plural } from '../src/core/reporting/plural.js';
import type { Group, Status } from './api.js';
import { timeOfId } from './format.js';
import { href } from './route.js';

/** Something that is wrong, since when, and what to do. */
export interface Concern {
  tone: 'bad' | 'warn';
  text: string;
  /** Absent where nothing records it. */
  since?: number | string;
  remedy: string;
  link: string;
}

const BEHIND_MS = 60_000;
const ARCHIVE_LAG = 10_000;
const DOCTOR = href('doctor');

export function* groupConcerns(group: Group): Generator<Concern> {
  const { name, topic, dead, heldKeys, stuckKeys, lost, lag, pending, waiting, consumers, paused, flow } = group;
  const subject = `${name} on ${topic}`;
  const tab = (title: string) => href('group', { name, tab: title });
  const backlog = plural(lag + pending + waiting, 'event');
  const since = group.oldestAgeMs > 0 ? Date.now() - group.oldestAgeMs : undefined;
  if (dead > 0) {
    yield {
      tone: 'bad',
      text:
        heldKeys > 0
          ? `${subject} holds ${plural(heldKeys, 'key')} behind dead letters.`
          : `${subject} has ${plural(dead, 'dead letter')}.`,
      since: Date.now() - (group.oldestDeadAgeMs ?? 0),
      remedy: 'Mend the cause, then redrive them.',
      link: tab(heldKeys > 0 ? 'Held keys' : 'Dead letters'),
    };
  }
  if (lost > 0)
    yield {
      tone: 'bad',
      text: `${subject} has lost ${plural(lost, 'event')}.`,
      remedy: 'See the doctor.',
      link: DOCTOR,
    };
  if (stuckKeys > 0) {
    const text = `${subject} waits for a process that knows a type or schema.`;
    yield { tone: 'warn', text, since, remedy: 'Deploy the code that handles it.', link: DOCTOR };
  }
  if (paused) {
    yield {
      tone: 'warn',
      text: `${subject} is paused, with ${backlog} to do.`,
      since,
      remedy: 'Resume it.',
      link: tab('Pending'),
    };
  } else if (consumers === 0 && lag + pending + waiting > 0) {
    const text = `${subject} has ${backlog} to do, and no consumer.`;
    yield { tone: 'warn', text, since, remedy: 'Start its application.', link: tab('Consumers') };
  } else if (flow) {
    const [tone, state, remedy] = FLOW[flow.state];
    yield { tone, text: `${subject} ${state}: ${flow.reason}`, since: flow.since, remedy, link: tab('Retrying') };
  } else if (group.oldestAgeMs > BEHIND_MS && heldKeys + stuckKeys === 0) {
    const remedy = 'Look for failing or slow handlers, or add pods.';
    yield { tone: 'warn', text: `${subject} is ${backlog} behind.`, since, remedy, link: tab('Retrying') };
  }
}

const FLOW = {
  open: ['bad', 'has its breaker open', 'Mend what it calls. It closes by itself once a probe succeeds.'],
  'backing-off': ['warn', 'is backing off', 'It goes on by itself.'],
  limited: ['warn', 'is at its rate limit', 'It goes on by itself.'],
} as const;

function* projectionConcerns({ name, error, state, lag }: Status['projections'][number]): Generator<Concern> {
  const link = href('projections', { name });
  if (error) {
    const remedy = error.event ? 'Deploy a fix, or skip the event.' : 'Mend its store.';
    yield { tone: 'bad', text: `${name} is stalled: ${error.message}`, since: error.since, remedy, link };
  } else if (state === 'idle' && lag > 0) {
    yield {
      tone: 'warn',
      text: `${name} is ${plural(lag, 'event')} behind, and no process holds it.`,
      remedy: 'Start its application.',
      link,
    };
  }
}

function* topicConcerns({
  name,
  retentionHeldBy: hold,
  archive,
  behindArchive,
  refused,
}: Status['topics'][number]): Generator<Concern> {
  if (behindArchive) {
    const text = `Redis is behind the archive of ${name}.`;
    yield {
      tone: 'bad',
      text,
      remedy: 'A running pod restores it. Without one, run "streambus restore".',
      link: DOCTOR,
    };
  }
  if (archive?.fault) yield { tone: 'bad', text: `${name}: ${archive.fault}`, remedy: 'Check Postgres.', link: DOCTOR };
  if (hold) {
    const text = `Retention of ${name} is held back by ${hold.reader}.`;
    yield { tone: 'warn', text, since: timeOfId(hold.id), remedy: 'Let that catch up, or remove it.', link: DOCTOR };
  }
  if (archive && archive.lag > ARCHIVE_LAG) {
    const text = `The archive lacks ${plural(archive.lag, 'event')} of ${name}.`;
    yield { tone: 'warn', text, remedy: 'Check its Postgres, and that a pod has the archive.', link: DOCTOR };
  }
  if (refused > 0) {
    const text = `${plural(refused, 'scheduled event')} of ${name} could not be published.`;
    yield { tone: 'warn', text, remedy: 'See why, then cancel them.', link: href('scheduled', { state: 'refused' }) };
  }
}

/** The worst first. */
export function concernsOf({ topics, groups, projections, recurring = [] }: Status): Concern[] {
  const overdue = recurring.filter(({ overdueMs, failure }) => failure ?? overdueMs > BEHIND_MS);
  return [
    ...groups.flatMap((group) => [...groupConcerns(group)]),
    ...projections.flatMap((projection) => [...projectionConcerns(projection)]),
    ...topics.flatMap((topic) => [...topicConcerns(topic)]),
    ...overdue.map(({ name, nextAt, failure }): Concern => ({
      tone: 'warn',
      text: `The recurring event ${name} ${failure ? `fails: ${failure.error}` : 'is overdue.'}`,
      since: nextAt,
      remedy: failure ? 'Fix the cause, and it goes on by itself.' : 'Start its application.',
      link: href('scheduled', { state: 'recurring' }),
    })),
  ].toSorted((a, b) => a.tone.localeCompare(b.tone));
}
