import type { Command } from 'commander';
import { exactly, relative } from '../../core/reporting/duration.js';
import type { RecurringEvent } from '../../ops/scheduling/recurring.js';
import { table } from '../format.js';
import type { Session } from '../session.js';
import { define } from '../usage.js';

export function addRecurringCommands(program: Command, session: Session): void {
  const parent = define(program, 'repeat', 'List or stop recurring events.', ['repeat list']);

  define(parent, 'list', 'List recurring events.', ['repeat list']).action(async () => {
    const all = await session.admin.recurring();
    await (all.length === 0
      ? session.report(all, 'No recurring events.')
      : session.print(all, () => recurringTable(all)));
  });

  define(parent, 'stop <name>', 'End a recurring event. A process that calls repeat at boot begins it again.', [
    'repeat stop nightly',
  ]).action(async (name: string) => {
    await session.confirm(`The recurring event ${name} will not be published any more.`);
    const stopped = await session.admin.stopRepeating(name);
    if (!stopped) session.exitCode = 1;
    await session.report({ stopped }, stopped ? `Stopped ${name}.` : `There is no recurring event ${name}.`);
  });
}

export function recurringTable(all: readonly RecurringEvent[]): string {
  const listed = table(all, {
    recurring: ({ name }) => name,
    type: ({ type }) => type,
    when: ({ cron, timeZone, everyMs }) =>
      cron === undefined ? `every ${exactly(everyMs!)}` : `${cron} (${timeZone})`,
    missed: ({ missed }) => missed,
    next: ({ nextAt }) => `${nextAt} (${relative(nextAt)})`,
  });
  const failures = all.flatMap(({ name, failure }) =>
    failure ? [`${name} has been failing since ${failure.since}: ${failure.error}`] : [],
  );
  return [listed, ...failures].join('\n');
}
