import { tellsOfOutage } from '../../core/archiving/archive-access.js';
import { jobName } from '../../core/projecting/jobs/job.js';
import { plural } from '../../core/reporting/plural.js';
import type { ProjectionStatus } from '../projections/projection-status.js';
import { isoTime } from '../topics/entries.js';
import { outageOf } from './archive-checks.js';
import type { Facts } from './facts.js';
import type { Finding } from './finding.js';

type Said = Omit<Finding, 'check' | 'level' | 'about'>;

export function checkProjections(facts: Facts): Finding[] {
  return facts.status.projections.flatMap((projection) =>
    [...whatStopsIt(projection, facts), ...whatItLacks(projection, facts)].map((said): Finding => ({
      check: 'projections',
      level: 'warning',
      about: { kind: 'projection', name: projection.name },
      ...said,
    })),
  );
}

function* whatStopsIt({ name, state, error, lag, jobs }: ProjectionStatus, facts: Facts): Generator<Said> {
  const [title, risk] = [`Projection "${name}"`, `Its readers lack ${plural(lag, 'event')}.`];
  const job = jobs.find(({ endedAt }) => endedAt === undefined);
  if (error && tellsOfOutage(error.message) && outageOf(facts)) {
    const remedy = 'It goes on by itself once Postgres is back.';
    yield {
      cause: 'waits-for-archive',
      message: `${title} waits for the archive.`,
      since: isoTime(error.since),
      risk,
      remedy,
    };
  } else if (error) {
    const isTrimmed = error.code === 'HISTORY_TRIMMED';
    const fix = isTrimmed ? 'Bring that history back' : 'Fix the cause, and it goes on by itself';
    yield {
      cause: 'stalled',
      message: `${title} is stalled${error.event ? ` on ${error.event}` : ''}: ${error.message}`,
      since: isoTime(error.since),
      risk,
      remedy: error.event ? `${fix}, or: streambus projection skip ${name} ${error.event}` : `${fix}.`,
      pageRemedy: error.event ? `${fix}, or skip ${isTrimmed ? 'it' : 'the event'}.` : `${fix}.`,
    };
  }
  if (state !== 'idle') return;
  if (job) {
    yield {
      cause: 'job-abandoned',
      message: `Nobody runs the ${jobName(job)} of projection "${name}": no process holds it.`,
      ...(lag > 0 && { risk }),
      remedy: `Start its application, and it goes on. Or: streambus projection cancel ${name} ${job.id}`,
      pageRemedy: 'Start its application, and it goes on. Or cancel the job.',
    };
  } else if (lag > 0) {
    yield {
      cause: 'no-consumer',
      message: `${title} is ${plural(lag, 'event')} behind, and no process holds it.`,
      remedy: `Start its application. If it is abandoned: streambus projection remove ${name}`,
      pageRemedy: 'Start its application.',
    };
  }
}

function* whatItLacks({ name, invalid }: ProjectionStatus, facts: Facts): Generator<Said> {
  const [title, skipped] = [`Projection "${name}"`, facts.skipped?.get(name)];
  if (skipped) {
    const { events, isPart, trimmed } = skipped;
    const lacks = [
      events > 0 && `${isPart ? 'at least ' : ''}${plural(events, 'event')}`,
      trimmed && 'history that has been trimmed',
    ];
    yield {
      cause: 'skipped',
      message: `${title} was made to skip ${lacks.filter(Boolean).join(' and ')}.`,
      risk: 'Its documents are incomplete.',
      remedy:
        events > 0
          ? `Fix the cause, then: streambus rebuild ${name}`
          : `To accept that: streambus rebuild ${name} --from oldest`,
      pageRemedy: events > 0 ? 'Fix the cause, then rebuild it.' : 'To accept that, rebuild it from the oldest event.',
    };
  }
  if (invalid > 0) {
    yield {
      cause: 'invalid',
      message: `${title} has passed over ${plural(invalid, 'invalid event')}.`,
      remedy: `Its log has their IDs. If they should count, correct the class, then: streambus rebuild ${name}`,
      pageRemedy: 'Its log has their IDs. If they should count, correct the class, then rebuild it.',
    };
  }
}
