import { isTimeZone } from '../../core/scheduling/recurrence.js';
import type { RecurringEvent } from '../scheduling/recurring.js';
import type { Finding } from './finding.js';

/** Far longer than another process takes to replace one that was killed. */
const OVERDUE_MS = 60_000;

export function* checkRecurring({ name, timeZone, nextAt, overdueMs, failure }: RecurringEvent): Generator<Finding> {
  const warning = (fault: string, remedy: string): Finding => ({
    check: 'schedules',
    level: 'warning',
    message: `Recurring event "${name}" ${fault}`,
    remedy,
  });
  const stop = `If it is abandoned: streambus repeat stop ${JSON.stringify(name)}`;
  if (failure)
    yield warning(
      `has been failing since ${failure.since}: ${failure.error}`,
      `Fix the cause, and it goes on by itself. ${stop}`,
    );
  else if (overdueMs > OVERDUE_MS) yield warning(`has been due since ${nextAt}.`, `Start its application. ${stop}`);
  if (timeZone !== undefined && !isTimeZone(timeZone)) {
    yield warning(
      `has the time zone "${timeZone}", which is no IANA name and may not be the one meant.`,
      'Call repeat with a name such as "Europe/London".',
    );
  }
}
