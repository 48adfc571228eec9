import type { Command } from 'commander';
import { plural } from '../../core/reporting/plural.js';
import type { Session } from '../session.js';
import { define } from '../usage.js';

export function addKeyCommands(program: Command, session: Session): void {
  const examples = ['keys move --keys "$DATABASE_URL"'];
  const keys = define(program, 'keys', 'Manage the encryption keys of personal data.', examples);

  define(
    keys,
    'move',
    'Move the keys, and the record of erased ones, from Redis to the Postgres of --keys. It creates the tables there, and first migrates a namespace of an older format. If it is cut short, run it again.',
    examples,
  ).action(async () => {
    const { admin } = session;
    await session.confirm("The keys will leave Redis for good, and pods with keys: 'redis' can no longer use them.");
    const moved = await admin.moveKeys();
    await session.report(
      moved,
      moved.keys + moved.erased > 0
        ? `Moved ${plural(moved.keys, 'key')} and ${plural(moved.erased, 'erasure')}. Start the pods with postgresKeyStore.`
        : 'Redis has no keys of this namespace.',
    );
  });
}
