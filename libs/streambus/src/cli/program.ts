import { Command, CommanderError, Option } from 'commander';
import { hasCode, StreamBusError } from '../core/errors.js';
import { START_IT } from '../core/projecting/jobs/follow-job.js';
import { describeFailure } from '../core/reporting/failure.js';
import { replyCode } from '../redis/connection/redis-error.js';
import { addAudit } from './commands/audit.js';
import { addCatalog, addServiceCommands } from './commands/catalog.js';
import { addCheck } from './commands/check.js';
import { addDashboard } from './commands/dashboard.js';
import { addDeadLetterCommands } from './commands/dead-letters.js';
import { addDoctor } from './commands/doctor.js';
import { addGroupCommands } from './commands/groups.js';
import { addHistoryCommands } from './commands/history.js';
import { addKeyCommands } from './commands/keys.js';
import { addLedgerCommands } from './commands/ledger.js';
import { addProjectionCommands } from './commands/projections.js';
import { addPublish } from './commands/publish.js';
import { addRecurringCommands } from './commands/recurring.js';
import { addReplayCommands } from './commands/replay.js';
import { addSagaCommands } from './commands/sagas.js';
import { addScheduleCommands } from './commands/schedules.js';
import { addStatus } from './commands/status.js';
import { addTail } from './commands/tail.js';
import { addTopicCommands } from './commands/topics.js';
import { addTrace } from './commands/trace.js';
import { DEFAULT_REDIS } from './server.js';
import { Session } from './session.js';
import { withoutPasswords } from './terminal.js';
import { examplesText, UsageError } from './usage.js';

const SECTIONS = {
  'Look:': [addStatus, addTrace, addDoctor, addAudit, addTail, addDashboard],
  'Groups:': [addDeadLetterCommands, addGroupCommands, addLedgerCommands, addSagaCommands],
  'Projections:': [addReplayCommands, addProjectionCommands],
  'Services:': [addCatalog, addServiceCommands],
  'Topics:': [addPublish, addScheduleCommands, addRecurringCommands, addTopicCommands],
  'History:': [addHistoryCommands, addKeyCommands, addCheck],
};

/** The program with all its commands, and the session in which they run. It opens nothing. */
export function assemble(version: string): { program: Command; session: Session } {
  const program = createProgram(version);
  const session = new Session(program);
  for (const [heading, adders] of Object.entries(SECTIONS)) {
    program.commandsGroup(heading);
    for (const add of adders) add(program, session);
  }
  return { program, session };
}

/** Runs one command line, and gives its exit code: 0 done, 1 failed, 2 wrong usage. */
export async function run(args: string[], version: string): Promise<number> {
  const { program, session } = assemble(version);
  try {
    await program.parseAsync(args, { from: 'user' });
  } catch (error) {
    if (!(error instanceof CommanderError && error.exitCode === 0)) await fail(session, error, args.includes('--json'));
  }
  await session.close().catch((error: unknown) => session.terminal.note(describeFailure(error).message));
  await session.terminal.flush();
  return session.exitCode;
}

function createProgram(version: string): Command {
  const examples = ['status --namespace shop', 'trace orders A1', 'dlq redrive billing --key A1', 'help replay'];
  return new Command('streambus')
    .description(
      'Inspects and repairs a nestjs-streambus namespace. It needs only Redis, and Postgres for archived events.',
    )
    .version(version)
    .addOption(new Option('--redis <url>', `the server; by default ${DEFAULT_REDIS}`).env('REDIS_URL'))
    .option('--cluster', 'the server is a node of a Redis Cluster')
    .addOption(
      new Option('--sentinel <name>', 'the server is a Sentinel, which knows the primary by this name').conflicts(
        'cluster',
      ),
    )
    .addOption(new Option('--namespace <name>', "the application's namespace").env('STREAMBUS_NAMESPACE'))
    .addOption(new Option('--archive <url>', 'the Postgres that holds the archive').env('STREAMBUS_ARCHIVE'))
    .addOption(new Option('--keys <url>', 'the key store of personal data: a Postgres, or redis').env('STREAMBUS_KEYS'))
    .option('--json', 'print one JSON document on stdout, for an error too')
    .option('--reason <text>', 'why you make this change, for the audit log')
    .option('-y, --yes', 'do not ask for confirmation before a destructive change')
    .addHelpText('after', `${examplesText(examples)}\n\nExit codes: 0 done, 1 failed, 2 wrong usage.`)
    .configureHelp({ showGlobalOptions: true })
    .configureOutput({ outputError() {} })
    .exitOverride();
}

async function fail(session: Session, thrown: unknown, json: boolean): Promise<void> {
  const { code, message } = describe(thrown);
  session.exitCode = code === 'USAGE' ? 2 : 1;
  session.terminal.note(`streambus: ${message}`);
  if (json) await session.terminal.json({ error: { code, message: withoutPasswords(message) } });
}

function describe(error: unknown): { code: string; message: string } {
  if (error instanceof CommanderError) {
    const reason = error.code === 'commander.help' ? 'Name a command' : error.message.replace(/^error: /, '');
    return { code: 'USAGE', message: `${reason.replaceAll('\n', ' ').replace(/\.$/, '')}. See --help.` };
  }
  if (replyCode(error) === 'MOVED')
    return { code: 'USAGE', message: 'This server is part of a Cluster. Pass --cluster.' };
  if (hasCode(error, 'NOT_FOUND') && error.message.endsWith(`${START_IT}.`))
    return { code: error.code, message: `${error.message.slice(0, -1)}, or pass --app FILE.` };
  if (error instanceof StreamBusError || error instanceof UsageError) return error;
  return { code: 'FAILED', message: describeFailure(error).message };
}
