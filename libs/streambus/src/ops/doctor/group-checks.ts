import { tellsOfOutage } from '../../core/archiving/archive-access.js';
import { timeOfId } from '../../core/log/stream-id.js';
import { plural } from '../../core/reporting/plural.js';
import type { GroupStatus } from '../groups/group-status.js';
import { isoTime } from '../topics/entries.js';
import { outageOf } from './archive-checks.js';
import type { Facts } from './facts.js';
import type { Finding } from './finding.js';

const BEHIND_MS = 60_000;
/** Fewer and younger retries than this are normal, and are not reported. */
const [MANY_FAILING, LONG_FAILING_MS] = [10, 30_000];

type Said = Omit<Finding, 'check' | 'level' | 'about'> & Partial<Pick<Finding, 'check' | 'level'>>;
type Figure = 'lag' | 'pending' | 'waiting' | 'dead' | 'heldKeys' | 'stuckKeys' | 'lost';

/** A group over all its topics. */
class Group {
  readonly name: string;
  readonly title: string;

  constructor(
    readonly rows: GroupStatus[],
    readonly facts: Facts,
  ) {
    this.name = rows[0]!.name;
    this.title = `Group "${this.name}"`;
  }

  sum(...figures: Figure[]): number {
    return this.rows.reduce((total, row) => figures.reduce((sum, figure) => sum + row[figure], total), 0);
  }

  get backlog(): string {
    return plural(this.sum('lag', 'pending', 'waiting'), 'event');
  }

  /** The time of the oldest event of a kind. */
  oldestMs(age: 'oldestAgeMs' | 'oldestReadyAgeMs'): number {
    return this.facts.nowMs - Math.max(...this.rows.map((row) => row[age] ?? 0));
  }
}

export function checkGroups(facts: Facts): Finding[] {
  const { groups } = facts.status;
  return [...new Set(groups.map(({ name }) => name))].flatMap((name) => {
    const group = new Group(
      groups.filter((row) => row.name === name),
      facts,
    );
    return [...whatStopsIt(group), ...whatItHolds(group)].map((said): Finding => ({
      check: 'consumers',
      level: 'warning',
      about: { kind: 'group', name },
      ...said,
    }));
  });
}

/** A group that is paused or has no consumer is not also reported as behind or failing. */
function* whatStopsIt(group: Group): Generator<Said> {
  const { rows, title, name } = group;
  const paused = rows.find((row) => row.paused);
  const isGone = rows.some((row) => row.consumers === 0 && row.lag + row.pending + row.waiting > 0);
  if (paused) {
    yield {
      cause: 'paused',
      message: `${title} is paused, with ${group.backlog} to do.`,
      since: paused.pausedAt,
      remedy: `streambus resume ${name}`,
      pageRemedy: 'See who has paused it and why, and resume it.',
    };
  }
  if (isGone) yield gone(group);
  if (!paused && !isGone) yield* whatSlowsIt(group);
}

function gone(group: Group): Said {
  const { name, title, facts } = group;
  const service = facts.services?.find(({ readers }) =>
    readers.some((reader) => reader.name === name && (reader.kind === 'group' || reader.kind === 'saga')),
  );
  const whose = service?.name && service.state !== 'up' ? ` Its service "${service.name}" is ${service.state}.` : '';
  const leftMs = service?.state === 'up' ? NaN : Date.parse(service?.lastSeen ?? '');
  return {
    cause: 'no-consumer',
    message: `${title} has ${group.backlog} to do and no consumer.${whose}`,
    ...(leftMs > 0 && { since: isoTime(Math.max(leftMs, group.oldestMs('oldestAgeMs'))) }),
    remedy: `Start its application. If it is abandoned: streambus group remove ${name}`,
    pageRemedy: 'Start its application.',
  };
}

function* whatSlowsIt(group: Group): Generator<Said> {
  const { rows, title, name, facts } = group;
  const [{ flow }, failing, readyMs] = [rows[0]!, facts.failing?.get(name), group.oldestMs('oldestReadyAgeMs')];
  const isBehind = facts.nowMs - readyMs > BEHIND_MS;
  const waitsForArchive =
    outageOf(facts) !== undefined &&
    (flow?.untried ?? (flow?.state === 'open' ? tellsOfOutage(flow.reason) : needsTrimmed(group)));
  if (waitsForArchive) {
    const breaker = flow?.state === 'open' ? ' Its breaker stays open until a probe can run.' : '';
    yield {
      cause: 'waits-for-archive',
      message: `${title} waits for the archive, with ${group.backlog} to do.${breaker}`,
      ...(facts.archive?.sinceMs && { since: isoTime(facts.archive.sinceMs) }),
      remedy: 'It goes on by itself once Postgres is back.',
    };
  } else if (flow?.state === 'open') {
    yield {
      cause: 'breaker-open',
      message: `${title} has its breaker open: ${flow.reason}`,
      since: flow.since,
      risk: `It has ${group.backlog} to do, and runs only probes.`,
      remedy: `Mend what it calls. A probe then closes it, or: streambus breaker close ${name}`,
      pageRemedy: 'Mend what it calls. A probe then closes it, or you can.',
    };
    return;
  } else if (flow) {
    const isLimited = flow.state === 'limited';
    yield {
      cause: isLimited ? 'rate-limited' : 'backing-off',
      message: `${title} is ${isLimited ? 'at its rate limit' : 'backing off'}: ${flow.reason}`,
      since: flow.since,
      risk: `It has ${group.backlog} to do.`,
      remedy: isLimited
        ? 'It goes on by itself. If that takes too long, raise its "rateLimit".'
        : 'It goes on by itself.',
    };
  }
  const isFailing = failing && (failing.keys >= MANY_FAILING || facts.nowMs - failing.sinceMs >= LONG_FAILING_MS);
  if (isFailing && flow?.state !== 'open') {
    yield {
      cause: 'failing',
      message: `${title} is retrying ${failing.isPart ? 'at least ' : ''}${plural(failing.keys, 'key')}: ${failing.error}`,
      since: isoTime(failing.sinceMs),
      risk: 'Each becomes a dead letter once its attempts are spent.',
      remedy: `Mend the cause. To see them: streambus retries ${name}`,
      pageRemedy: 'Mend the cause, and they go on by themselves.',
    };
  }
  if (isBehind && !flow && !waitsForArchive) {
    const isHung = group.sum('lag') === 0;
    yield {
      cause: 'behind',
      message: isHung
        ? `${title} has ${plural(group.sum('pending'), 'event')} that it has fetched and not finished.`
        : `${title} is ${plural(group.sum('lag', 'pending'), 'event')} behind.`,
      since: isoTime(readyMs),
      remedy: `Look for a handler that hangs or is slow, or add pods: streambus pending ${name}`,
      pageRemedy: 'Look for a handler that hangs or is slow, or add pods.',
    };
  }
}

/** Whether its next event is one that only the archive has. */
function needsTrimmed({ rows, facts }: Group): boolean {
  return rows.some(({ topic: name, oldestReadyAgeMs = 0, oldestAgeMs, heldKeys }) => {
    const topic = facts.status.topics.find((each) => each.name === name);
    const ageMs = heldKeys > 0 ? oldestReadyAgeMs : oldestAgeMs;
    if (!topic?.archive || topic.trimmed === 0 || ageMs === 0) return false;
    return topic.firstId === null || facts.nowMs - ageMs < timeOfId(topic.firstId) - 1_000;
  });
}

function* whatItHolds(group: Group): Generator<Said> {
  const { title, name, facts } = group;
  const [dead, stuckKeys, lost] = [group.sum('dead'), group.sum('stuckKeys'), group.sum('lost')];
  if (stuckKeys > 0) {
    yield {
      cause: 'unknown-type',
      message: `${title} has ${plural(stuckKeys, 'key')} waiting for a type or schema that no running process knows.`,
      remedy: `Deploy its handler, or: streambus group remove-type ${name} TYPE`,
      pageRemedy: 'Deploy the code that handles it.',
    };
  }
  // Dead letters that hold a saga instance are reported by the saga's finding, which has the remedy.
  const held = facts.sagas?.find((saga) => saga.name === name)?.stuck.filter(({ stuck }) => stuck?.deadLetter);
  if (dead > (held?.length ?? 0)) {
    const [first, keys] = [facts.firstDead?.get(name), group.sum('heldKeys')];
    yield {
      check: 'dead-letters',
      cause: 'dead-letters',
      message: `${title} has ${plural(dead, 'dead letter')}${first ? `${dead > 1 ? ', the first with' : ''}: ${first.error}` : '.'}`,
      ...(first && { since: isoTime(first.atMs) }),
      ...(keys > 0 && { risk: `It holds ${plural(keys, 'key')} behind dead letters.` }),
      remedy: `streambus dlq list ${name}, then redrive or skip.`,
      pageRemedy: 'Mend the cause, then redrive them.',
    };
  }
  if (lost > 0) {
    yield {
      check: 'history',
      level: 'danger',
      cause: 'lost',
      message: `${title} has lost ${plural(lost, 'event')}, deleted before it had finished them.`,
      remedy: 'Its log has their IDs. Publish them again from their source.',
    };
  }
}
