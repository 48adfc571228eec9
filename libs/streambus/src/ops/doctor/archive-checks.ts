import { tellsOfOutage } from '../../core/archiving/archive-access.js';
import { describeLoss, remedyOf } from '../../core/log/loss-detector.js';
import { AUDIT_TOPIC } from '../../core/reporting/audit.js';
import { plural } from '../../core/reporting/plural.js';
import { waitsForArchive } from '../../core/topic.js';
import { isoTime } from '../topics/entries.js';
import type { TopicStatus } from '../topics/topic-status.js';
import type { Facts } from './facts.js';
import { allClear, type Finding } from './finding.js';

/** A healthy archiver is about a second behind, so 30 s means trouble. */
const LATE_MS = 30_000;

/** Why the archive cannot be used, if it cannot. */
export function outageOf({ archive, status }: Facts): string | undefined {
  return archive?.outage ?? status.topics.map((topic) => topic.archive?.fault ?? '').find(tellsOfOutage);
}

/** Whether Postgres answers, whether Redis is behind what that has seen, and whether the archive keeps up. */
export function* checkArchive(facts: Facts): Generator<Finding> {
  const { status, archive, losses = [], keysFault } = facts;
  const [archived, outage] = [status.topics.filter((topic) => topic.archive), outageOf(facts)];
  for (const loss of losses)
    yield {
      check: 'backwards',
      level: 'danger',
      cause: 'reader-ahead',
      message: describeLoss(loss),
      remedy: remedyOf(loss),
    };
  for (const name of archive?.unrecorded ?? []) yield behind(name);
  for (const topic of archived) {
    const { name, behindArchive, archive: { fault } = {} } = topic;
    if (behindArchive) yield behind(name);
    else if (fault && !tellsOfOutage(fault)) yield faulty(topic, fault);
    else if (!outage) yield checkLag(topic, facts);
  }
  if (outage) yield down(outage, archived, facts);
  else if (archived.length > 0 && archive?.given === false) {
    yield {
      check: 'archive',
      level: 'unknown',
      cause: 'not-checked',
      message: 'This process was not given the archive, so it cannot compare Redis with it.',
      remedy: 'Give StreamBusModule the "archive" option, or the CLI --archive URL.',
    };
  }
  if (keysFault) {
    yield {
      check: 'keys',
      level: 'warning',
      cause: 'keys-down',
      message: keysFault,
      risk: 'Events with personal data can be neither published nor read, and erasures fail.',
      remedy: "Check the key store's Postgres. All goes on by itself once that is back.",
    };
  }
}

function down(outage: string, archived: TopicStatus[], { archive, uncopiedMs = new Map() }: Facts): Finding {
  const named = (topics: TopicStatus[]) => topics.map(({ name }) => `"${name}"`).join(', ');
  const waiting = archived.filter(({ options }) => waitsForArchive(options));
  const copied = archived.filter(
    (topic) => !waiting.includes(topic) && (topic.name !== AUDIT_TOPIC || topic.archive!.lag > 0),
  );
  const lag = copied.reduce((sum, topic) => sum + topic.archive!.lag, 0);
  const sinceMs = archive?.sinceMs ?? Math.min(...uncopiedMs.values());
  const risks = [
    waiting.length > 0 && `Publishing to ${named(waiting)} fails.`,
    copied.length > 0 && `New events of ${named(copied)} are only in Redis: ${lag.toLocaleString('en')} so far.`,
    'Events that Redis has trimmed cannot be read.',
  ];
  return {
    check: 'archive',
    level: waiting.length > 0 ? 'danger' : 'warning',
    cause: 'archive-down',
    message: outage.replace(/ Try again once it is back\.$/, ''),
    ...(Number.isFinite(sinceMs) && { since: isoTime(sinceMs) }),
    risk: risks.filter(Boolean).join(' '),
    remedy: 'Check Postgres. All goes on by itself once that is back.',
  };
}

function faulty({ name, options }: TopicStatus, fault: string): Finding {
  const waits = waitsForArchive(options);
  return {
    check: 'archive',
    level: waits ? 'danger' : 'warning',
    cause: 'archive-fault',
    about: { kind: 'topic', name },
    message: fault,
    risk: `Topic "${name}" ${waits ? 'takes no events' : 'is not copied'} meanwhile.`,
    remedy: 'Check the database of the archive.',
  };
}

function behind(name: string): Finding {
  return {
    check: 'backwards',
    level: 'danger',
    cause: 'redis-behind',
    about: { kind: 'topic', name },
    message: `Redis has gone backwards: it lacks events that the archive has of topic "${name}".`,
    risk: 'Publishing and its readers wait until it has been restored.',
    remedy: 'A running pod restores it within seconds. Without one, run "streambus restore --archive URL".',
    pageRemedy: 'Start the application. A running pod restores it within seconds.',
  };
}

function checkLag({ name, archive }: TopicStatus, { nowMs, uncopiedMs }: Facts): Finding {
  const message = `The archive has ${plural(archive!.events, 'event')} of topic "${name}", and lacks ${archive!.lag.toLocaleString('en')}.`;
  const oldestMs = uncopiedMs?.get(name) ?? nowMs;
  if (nowMs - oldestMs < LATE_MS) return allClear('archive', message);
  return {
    check: 'archive',
    level: 'warning',
    cause: 'archive-lag',
    about: { kind: 'topic', name },
    message,
    since: isoTime(oldestMs),
    risk: 'The events that the archive lacks are only in Redis.',
    remedy: 'Check that Postgres is up, and that a process with the "archive" option runs. Its log has the cause.',
  };
}
