import type { Command } from 'commander';
import { detailsInWords } from '../../core/reporting/audit-words.js';
import type { AuditQuery } from '../../ops/audit/audit-log.js';
import { clip, paragraphs, state, table } from '../format.js';
import type { Session } from '../session.js';
import { define, limitOption } from '../usage.js';

export function addAudit(program: Command, session: Session): void {
  define(program, 'audit', 'List who changed what and why, newest first.', [
    'audit',
    'audit --target "group billing" --action skip',
    'audit --text 1766692800000-0',
  ])
    .option('--user <name>', 'only changes by this user')
    .option('--action <name>', 'only this action, such as skip or projections.rebuild')
    .option('--target <thing>', 'only changes to this, such as "group billing"')
    .option('--text <text>', "only those with this in their reason, details or events, such as an event's ID")
    .addOption(limitOption(20))
    .option('--cursor <cursor>', 'show the next page: give the cursor that the previous page printed')
    .action(async (query: AuditQuery) => {
      const page = await session.admin.auditLog(query);
      const { items, cursor } = page;
      await session.print(page, () =>
        paragraphs(
          items.length === 0
            ? `No changes${cursor ? ' so far' : ''}.`
            : table(items, {
                when: ({ at }) => at,
                user: ({ user }) => user,
                via: ({ via }) => via,
                action: ({ action }) => action,
                target: ({ target }) => target,
                details: (record) => clip(detailsInWords(record), 80) || null,
                outcome: ({ outcome }) => state(outcome),
                count: ({ count }) => count,
                reason: ({ reason }) => reason,
              }),
          cursor && `For more, add: --cursor ${cursor}`,
        ),
      );
    });
}
