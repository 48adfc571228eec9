import { once } from 'node:events';
import { type Command, Option } from 'commander';
import { isLoopback, tokenSchema } from '../../dashboard/access.js';
import type { Access } from '../../dashboard/dashboard.js';
import { serveDashboard } from '../../dashboard/server.js';
import type { Session } from '../session.js';
import { define, UsageError, wholeNumber } from '../usage.js';

export function addDashboard(program: Command, session: Session): void {
  define(program, 'dashboard', 'Serve the web dashboard. Ctrl-C ends it.', [
    'dashboard --port 4000',
    'dashboard --host 0.0.0.0 --token "$TOKEN" --read-only',
  ])
    .option('--port <n>', 'the port, or 0 for a free one', wholeNumber(0, 65_535), 4000)
    .option('--host <address>', 'the address to listen on; any but loopback needs a token', '127.0.0.1')
    .addOption(new Option('--token <secret>', 'what the page asks its users for').env('STREAMBUS_DASHBOARD_TOKEN'))
    .option('--read-only', 'refuse every change')
    .action(async (options: Access & { host: string; port: number }) => {
      const fault = tokenSchema.optional().safeParse(options.token).error?.issues[0];
      if (fault) throw new UsageError(`Bad token: ${fault.message}.`);
      if (options.token === undefined && !isLoopback(options.host)) {
        throw new UsageError(`Others could reach "${options.host}". Set STREAMBUS_DASHBOARD_TOKEN, or pass --token.`);
      }
      const { admin } = session;
      const { namespace } = await admin.status();
      // With a token, the visitor could be anyone, so record no user name.
      const userOf = () => (options.token === undefined ? admin.env.actor?.user : undefined);
      const server = await serveDashboard(admin, { ...options, userOf });
      const interrupted = once(session.interruption(), 'abort');
      await session.report({ url: server.url }, `The dashboard of ${namespace} is at ${server.url}`);
      await interrupted;
      server.close();
    });
}
