import type { Command } from 'commander';
import { state } from '../format.js';
import type { Session } from '../session.js';
import { define } from '../usage.js';

export function addLedgerCommands(program: Command, session: Session): void {
  const ledger = define(program, 'ledger', 'Show or forget what a group remembers of a business ID.', [
    'ledger show billing order.placed A1',
  ]);

  define(ledger, 'show <group> <type> <business-id>', 'Show whether and when the group completed a business ID.', [
    'ledger show billing order.placed A1',
  ]).action(async (group: string, type: string, businessId: string) => {
    const records = await session.admin.ledger(group, type, businessId);
    return session.list(records, `Group ${group} has no record of ${type} "${businessId}".`, {
      topic: (record) => record.topic,
      partition: (record) => record.partition,
      state: (record) => state(record.state),
      done: (record) => record.doneAt,
      expires: (record) => record.expiresAt ?? (record.doneAt && 'never'),
    });
  });

  define(ledger, 'forget <group> <type> <business-id>', 'Forget a business ID, so that the next event with it runs.', [
    'ledger forget billing order.placed A1',
  ]).action(async (group: string, type: string, businessId: string) => {
    const subject = `${type} "${businessId}"`;
    await session.confirm(`Group "${group}" will forget ${subject}, so a duplicate would take effect again.`);
    const forgotten = await session.admin.forget(group, type, businessId);
    if (forgotten === 0) session.exitCode = 1;
    await session.report(
      { forgotten },
      forgotten ? `Forgot ${subject}.` : `Group ${group} has no record of ${subject}.`,
    );
  });
}
