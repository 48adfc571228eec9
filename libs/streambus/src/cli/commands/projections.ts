import { type Command, InvalidArgumentError, Option } from 'commander';
import { relative } from '../../core/reporting/duration.js';
import { quote, StreamBusError } from '../../core/errors.js';
import type { ViewWhere } from '../../core/projecting/views/query.js';
import { clip, state } from '../format.js';
import type { Session } from '../session.js';
import { checkEventRefs, define, limitOption, UsageError } from '../usage.js';
import { holderOption, type WithApp } from './replay.js';

interface QueryFlags extends WithApp {
  where?: ViewWhere<unknown>;
  orderBy?: string[];
  desc?: true;
  count?: true;
  limit: number;
  cursor?: string;
}

function whereOf(json: string): unknown {
  try {
    return JSON.parse(json);
  } catch {
    throw new InvalidArgumentError(`Give JSON, such as '{"seller":"s1"}'.`);
  }
}

export function addProjectionCommands(program: Command, session: Session): void {
  const parent = define(program, 'projection', "Read a projection's documents, manage its jobs, or remove it.", [
    'projection get revenue France',
    'projection jobs revenue',
  ]);

  define(parent, 'get <projection> <id>', 'Print a document.', ['projection get revenue France'])
    .addOption(holderOption())
    .action(async (name: string, id: string, { app }: WithApp) => {
      const document = await (await session.adminOf(app, [name])).projections.get(name, id);
      if (document !== undefined) return session.terminal.json(document);
      throw new StreamBusError('NOT_FOUND', `Projection "${name}" has no document ${quote(id)}.`);
    });

  define(parent, 'query <projection>', 'Print a page of the documents that match, or count them. It needs an index.', [
    `projection query orders --where '{"seller":"s1","at":{"gte":"2026-01-01"}}' --order-by at --desc`,
    `projection query orders --where '{"seller":"s1"}' --count`,
  ])
    .option('--where <json>', 'a value for each property, or a range for one of them', whereOf)
    .option('--order-by <property...>', 'sort by these')
    .option('--desc', 'sort from the greatest down')
    .addOption(limitOption(20))
    .option('--cursor <cursor>', 'show the next page: give the cursor that the previous page printed')
    .addOption(new Option('--count', 'print only how many match').conflicts(['orderBy', 'desc', 'cursor']))
    .addOption(holderOption())
    .action(async (name: string, { app, where, orderBy: sorted, desc, count, ...paging }: QueryFlags) => {
      if (desc && !sorted) throw new UsageError('--desc needs --order-by.');
      const { projections } = await session.adminOf(app, [name]);
      if (count) return session.terminal.json(await projections.count(name, { where }));
      const orderBy = Object.fromEntries((sorted ?? []).map((property) => [property, desc ? 'desc' : 'asc'] as const));
      const { limit, cursor } = paging;
      return session.terminal.json(await projections.query(name, { where, orderBy, limit, cursor }));
    });

  define(parent, 'skip <projection> <id>', 'Pass over the event that a projection is stalled on.', [
    'projection skip revenue orders/1766692800000-0',
  ])
    .addOption(holderOption())
    .action(async (name: string, id: string, { app }: WithApp) => {
      checkEventRefs([id]);
      await session.confirm(`Projection "${name}" will lack the event ${id} until a replay or rebuild.`);
      await (await session.adminOf(app, [name])).projections.skip(name, id);
      await session.report({ skipped: id }, `Skipped ${id}. A replay or rebuild can fill the gap.`);
    });

  define(parent, 'jobs <projection>', 'List open and recent replays, rebuilds, rollbacks and repairs.', [
    'projection jobs revenue',
  ]).action(async (name: string) => {
    const { jobs } = await session.admin.projections.statusOf(name);
    return session.list(jobs, 'No jobs.', {
      job: (job) => job.id,
      kind: (job) => job.kind,
      state: (job) => state(job.state),
      submitted: (job) => relative(job.submittedAt),
      read: (job) => job.progress.read,
      of: (job) => job.progress.total,
      applied: (job) => job.progress.applied,
      error: ({ error }) => error && clip(error.message, 200),
    });
  });

  define(parent, 'cancel <projection> <job>', 'Cancel a job. What a replay has applied stays.', [
    'projection cancel revenue 0b1f6c1e-5a0c-4c55-9d53-7d1f0a3c2e44',
  ]).action(async (name: string, id: string) => {
    const cancelled = await session.admin.projections.cancel(name, id);
    if (!cancelled) session.exitCode = 1;
    await session.report({ cancelled }, cancelled ? `Cancelled job ${id}.` : `${name} has no open job ${id}.`);
  });

  define(
    parent,
    'remove <projection>',
    'Remove an abandoned projection, so that it stops holding retention back. Rows in Postgres stay. Refused while a process holds it.',
    ['projection remove old-report'],
  ).action(async (name: string) => {
    await session.confirm(`This removes projection "${name}" with all its documents and checkpoints in Redis.`);
    const { store } = await session.admin.projections.remove(name);
    const rest = store === 'postgres' ? ' Its rows in Postgres stay.' : '';
    await session.report({ removed: name, store }, `Removed projection ${name}.${rest}`);
  });
}
