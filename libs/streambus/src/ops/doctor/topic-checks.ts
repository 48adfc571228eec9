import { timeOfId } from '../../core/log/stream-id.js';
import { plural } from '../../core/reporting/plural.js';
import { isoTime } from '../topics/entries.js';
import { ARCHIVE_READER, type TopicStatus } from '../topics/topic-status.js';
import type { Facts } from './facts.js';
import type { Finding } from './finding.js';

/** Causes that do not stop a reader from moving on. */
const NO_OBSTACLES = new Set<Finding['cause']>(['lost', 'skipped', 'invalid', 'none', 'not-checked']);

export function* checkTopics({ status, foreign = [] }: Facts): Generator<Finding> {
  for (const { name, removedOutside } of status.topics) {
    if (removedOutside === 0) continue;
    yield {
      check: 'history',
      level: 'danger',
      cause: 'removed-outside',
      about: { kind: 'topic', name },
      message: `Topic "${name}" had ${plural(removedOutside, 'event')} trimmed or deleted from outside the bus, whether read or not.`,
      remedy:
        "Stop the DEL, XTRIM, XDEL or XADD MAXLEN that does it. The bus's own retention spares what readers need.",
    };
  }
  for (const { topic, stream, archived, total, firstIds, keyed } of foreign) {
    yield {
      check: 'foreign-entries',
      level: keyed ? 'danger' : 'warning',
      cause: 'foreign-entries',
      about: { kind: 'topic', name: topic },
      message: `"${stream}" is event-sourced, but has up to ${plural(total, 'event')} that another program wrote or that have no key${firstIds.length > 0 ? `, first ${firstIds.join(', ')}` : ''}.`,
      risk: 'An aggregate whose key has one cannot be loaded.',
      remedy: `Publish such events through the bus with their key, and XDEL these entries.${archived ? ' Also delete their rows from streambus_events.' : ''}`,
    };
  }
}

/** Reports topics over their retention limits: as a risk of the finding that holds them back, if there is one. */
export function withRetention(found: readonly Finding[], { status, nowMs }: Facts): Finding[] {
  const findings = [...found];
  for (const topic of status.topics) {
    const { name, retentionHeldBy: hold } = topic;
    if (!hold) continue;
    const place = findings.findIndex(
      (finding) => !NO_OBSTACLES.has(finding.cause) && holds(finding, hold.reader, name),
    );
    const cause = findings[place];
    if (!cause) findings.push(overLimits(topic, hold.reader, nowMs));
    else
      findings[place] = {
        ...cause,
        risk: `${cause.risk ?? ''} Topic "${name}" grows past its limits meanwhile.`.trim(),
      };
  }
  return findings;
}

function holds({ check, about }: Finding, reader: string, topic: string): boolean {
  if (reader === ARCHIVE_READER) return check === 'archive' && (about?.name ?? topic) === topic;
  const [kind, name] = reader.split(' ');
  return (
    about !== undefined &&
    about.name === name &&
    (about.kind === 'projection') === (kind === 'projection') &&
    about.kind !== 'topic'
  );
}

function overLimits({ name, firstId, options: { maxAgeMs } }: TopicStatus, reader: string, nowMs: number): Finding {
  const sinceMs = firstId && maxAgeMs ? timeOfId(firstId) + maxAgeMs : Infinity;
  const isArchive = reader === ARCHIVE_READER;
  return {
    check: isArchive ? 'archive' : 'retention',
    level: 'warning',
    cause: 'retention',
    about: { kind: 'topic', name },
    message: `Topic "${name}" is over its limits, since ${reader} still needs its oldest events.`,
    ...(sinceMs <= nowMs && { since: isoTime(sinceMs) }),
    risk: 'Redis uses more memory meanwhile.',
    remedy: isArchive
      ? 'Check that Postgres is up, and that a process with the "archive" option runs.'
      : 'Let that reader catch up, or remove it.',
  };
}
