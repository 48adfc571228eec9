import type { Command } from 'commander';
import { relative } from '../../core/reporting/duration.js';
import type { ScheduledEvent, ScheduleQuery } from '../../ops/scheduling/schedule-admin.js';
import { paragraphs, table } from '../format.js';
import type { Session } from '../session.js';
import { define, limitOption } from '../usage.js';

export function addScheduleCommands(program: Command, session: Session): void {
  const parent = define(program, 'schedule', 'List or cancel scheduled events.', ['schedule list --topic orders']);

  define(parent, 'list', 'List scheduled events, earliest first.', ['schedule list', 'schedule list --refused'])
    .option('--topic <topic>', 'only those of this topic')
    .option('--refused', 'those that came due and could not be published')
    .addOption(limitOption(50))
    .option('--cursor <cursor>', 'show the next page: give the cursor that the previous page printed')
    .action(async ({ refused, ...query }: ScheduleQuery & { refused?: true }) => {
      const page = await session.admin.scheduled({ ...query, state: refused ? 'refused' : 'waiting' });
      if (page.items.length === 0) return session.report(page, 'No scheduled events.');
      return session.print(page, () =>
        paragraphs(
          table(page.items, {
            schedule: (item) => item.scheduleId,
            ...(page.items.some(({ name }) => name) && { name: ({ name }: ScheduledEvent) => name }),
            type: (item) => item.type,
            key: (item) => item.key,
            'business ID': (item) => item.businessId,
            due: ({ dueAt }) => `${dueAt} (${relative(dueAt)})`,
          }),
          page.cursor && `For the next page, add --cursor ${page.cursor}`,
        ),
      );
    });

  define(parent, 'cancel <schedule>', 'Cancel a scheduled event.', ['schedule cancel orders:0@1766692800000-0']).action(
    async (id: string) => {
      await session.confirm(`The scheduled event ${id} will never be published.`);
      const cancelled = await session.admin.cancelSchedule(id);
      if (!cancelled) session.exitCode = 1;
      await session.report({ cancelled }, cancelled ? `Cancelled ${id}.` : `${id} is no longer scheduled.`);
    },
  );
}
