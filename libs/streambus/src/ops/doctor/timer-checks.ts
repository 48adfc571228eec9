import { tellsOfOutage } from '../../core/archiving/archive-access.js';
import { quote } from '../../core/errors.js';
import { plural } from '../../core/reporting/plural.js';
import { isTimeZone } from '../../core/scheduling/recurrence.js';
import type { SagaInstance } from '../sagas/instance-view.js';
import type { RecurringEvent } from '../scheduling/recurring.js';
import { isoTime } from '../topics/entries.js';
import { outageOf } from './archive-checks.js';
import { COUNTED, type Facts } from './facts.js';
import type { Finding } from './finding.js';

/** A delay below this is not reported: it may only be the time that a killed process takes to be replaced. */
const LATE_MS = 60_000;

export function* checkSchedules(facts: Facts): Generator<Finding> {
  for (const { name, refused } of facts.status.topics) {
    if (refused === 0) continue;
    yield {
      check: 'schedules',
      level: 'warning',
      cause: 'schedule-refused',
      about: { kind: 'topic', name },
      message: `Topic "${name}" refused ${plural(refused, 'scheduled event')} when due.`,
      remedy: `streambus schedule list --refused --topic ${name}`,
      pageRemedy: 'See why, then cancel them.',
    };
  }
  for (const [name, dueMs] of facts.firstDueMs ?? []) {
    if (facts.nowMs - dueMs < LATE_MS) continue;
    yield {
      check: 'schedules',
      level: 'warning',
      cause: 'schedule-overdue',
      about: { kind: 'topic', name },
      message: `Topic "${name}" has scheduled events that are due and not published.`,
      since: isoTime(dueMs),
      remedy: 'Start its application. If that runs, its log has the cause.',
    };
  }
  for (const series of facts.status.recurring ?? []) yield* checkRecurring(series, outageOf(facts) !== undefined);
}

function* checkRecurring(series: RecurringEvent, isArchiveDown: boolean): Generator<Finding> {
  const { name, timeZone, nextAt, overdueMs, failure } = series;
  const warning = (fault: string, said: Partial<Finding>): Finding => ({
    check: 'schedules',
    level: 'warning',
    cause: 'recurring',
    about: { kind: 'recurring', name },
    message: `Recurring event "${name}" ${fault}`,
    ...said,
  });
  const orStop = (remedy: string) => ({
    remedy: `${remedy} If it is abandoned: streambus repeat stop ${JSON.stringify(name)}`,
    pageRemedy: `${remedy} If it is abandoned, stop it.`,
  });
  if (failure && isArchiveDown && tellsOfOutage(failure.error)) {
    const remedy = 'It goes on by itself once Postgres is back.';
    yield warning('waits for the archive.', { cause: 'waits-for-archive', since: failure.since, remedy });
  } else if (failure)
    yield warning(`is failing: ${failure.error}`, {
      since: failure.since,
      ...orStop('Fix the cause, and it goes on by itself.'),
    });
  else if (overdueMs > LATE_MS) yield warning('is overdue.', { since: nextAt, ...orStop('Start its application.') });
  if (timeZone !== undefined && !isTimeZone(timeZone)) {
    yield warning(`has the time zone "${timeZone}", which is no IANA name and may not be the one meant.`, {
      remedy: 'Call repeat with a name such as "Europe/London".',
    });
  }
}

export function* checkSagas({ sagas = [], nowMs, status }: Facts): Generator<Finding> {
  for (const { name, stuck, overdue } of sagas) {
    const warning = (instances: SagaInstance[], state: 'stuck' | 'overdue', why: string): Finding => {
      const count =
        instances.length === COUNTED ? `${COUNTED} or more instances` : plural(instances.length, 'instance');
      return {
        check: 'sagas',
        level: 'warning',
        cause: `saga-${state}`,
        about: { kind: 'saga', name },
        message: `Saga "${name}" has ${count} ${state}, such as ${quote(instances[0]!.id)}. ${why}`,
        remedy: `streambus saga list ${name} --${state}, and then redrive, skip, "saga deadline" or "saga end"`,
        pageRemedy: 'Open each, and redrive its step, move its deadline or end it.',
      };
    };
    if (stuck[0]) yield warning(stuck, 'stuck', stuck[0].stuck?.reason ?? '');
    // A stuck instance is already reported as stuck.
    const late = overdue.filter(
      ({ stuck: why, deadlines: [next] }) => !why && next && Date.parse(next.dueAt) < nowMs - LATE_MS,
    );
    const first = late[0]?.deadlines[0];
    if (!first) continue;
    const rows = status.groups.filter((row) => row.name === name);
    const remedy = rows.some(({ paused }) => paused)
      ? 'The saga is paused. Resume it.'
      : rows.every(({ consumers }) => consumers === 0) && 'No process runs the saga. Start its application.';
    yield {
      ...warning(late, 'overdue', `Its deadline "${first.name}" has not fired.`),
      since: first.dueAt,
      ...(remedy && { remedy, pageRemedy: remedy }),
    };
  }
}
