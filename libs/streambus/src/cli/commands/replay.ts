import { type Command, Option } from 'commander';
import type { ReplayResult } from '../../core/projecting/checkpoint.js';
import type { JobOptions, RebuildOptions, ReplayOptions } from '../../core/projecting/jobs/job.js';
import { plural } from '../../core/reporting/plural.js';
import type { ProjectionAdmin } from '../../ops/projections/projection-admin.js';
import { grid, paragraphs } from '../format.js';
import { withProgress } from '../progress.js';
import type { Session } from '../session.js';
import { appOption, bound, define, wholeNumber } from '../usage.js';

export interface WithApp {
  app?: string;
}

export function holderOption(): Option {
  return appOption('to run the projection here if no process holds it');
}

export function addReplayCommands(program: Command, session: Session): void {
  const rateOption = () => new Option('--rate <n>', 'read at most this many events a second').argParser(wholeNumber(1));

  async function runJob<Result>(
    label: string,
    { name, app }: WithApp & { name: string },
    job: (projections: ProjectionAdmin, options: JobOptions) => Promise<Result>,
  ): Promise<Result> {
    const { projections } = await session.adminOf(app, [name]);
    const signal = session.interruption();
    return withProgress(label, 'events', (progress) =>
      job(projections, { signal, onProgress: ({ read, total }) => progress.update(read, total) }),
    );
  }

  define(program, 'replay <projection>', 'Apply the events of a range that a projection lacks. Ctrl-C cancels it.', [
    'replay revenue --from - --to +',
    'replay revenue --from 2026-01-01T00:00:00Z --to 2026-01-31T23:59:59Z --dry-run',
    'replay revenue --rate 5000 --app dist/app.module.js',
  ])
    .option('--from <bound>', 'the first event: an ID, an ISO time with its zone, or - (the default)', bound('from'))
    .option('--to <bound>', 'the last event: an ID, an ISO time with its zone, or + (the default)', bound('to'))
    .option('--dry-run', 'count, and change nothing')
    .option('--force', 'also apply events that are already applied; the projection must declare reapply')
    .addOption(rateOption())
    .addOption(holderOption())
    .action(async (name: string, { app, ...options }: ReplayOptions & WithApp) => {
      const result = await runJob('Replaying', { name, app }, (admin, job) =>
        admin.replay(name, { ...options, ...job }),
      );
      const hint = ` Nothing in this range was left to apply. To apply changed code: streambus rebuild ${name}`;
      const summary = `${options.dryRun ? 'Dry run, nothing changed. ' : ''}${counts(result)}`;
      await session.report(result, result.read > 0 && result.applied === 0 ? summary + hint : summary);
    });

  define(program, 'rebuild <projection>', 'Fill a new generation, then switch readers to it. Ctrl-C cancels it.', [
    'rebuild revenue',
    'rebuild revenue --from oldest --rate 5000',
  ])
    .option(
      '--from <bound>',
      'leave out the history before this: an ID, an ISO time with its zone, or "oldest"',
      (text) => (text === 'oldest' ? text : bound('from')(text)),
    )
    .addOption(rateOption())
    .addOption(holderOption())
    .action(async (name: string, { app, ...options }: RebuildOptions & WithApp) => {
      const result = await runJob('Rebuilding', { name, app }, (admin, job) =>
        admin.rebuild(name, { ...options, ...job }),
      );
      const undo = `To return: streambus rollback ${name}`;
      await session.report(result, `${counts(result)} Readers now see generation ${result.generation}. ${undo}`);
    });

  define(
    program,
    'repair <projection>',
    "Apply one key's events again, and replace its documents. The projection must be perKey.",
    ['repair balances --key c-17 --dry-run'],
  )
    .requiredOption('--key <key>', 'the key')
    .option('--dry-run', 'show the documents before and after, and change nothing')
    .addOption(holderOption())
    .action(async (name: string, { app, key, dryRun }: WithApp & { key: string; dryRun?: true }) => {
      const result = await runJob('Repairing', { name, app }, (admin, job) =>
        admin.repair(name, key, { ...job, dryRun }),
      );
      const shown = (document: unknown) => JSON.stringify(document) ?? 'none';
      await session.print(result, () =>
        paragraphs(
          ...(result.documents ?? []).map(({ id, before, after }) =>
            grid([
              ['Document', id],
              ['Before', shown(before)],
              ['After', shown(after)],
            ]),
          ),
          `${counts(result)} ${dryRun ? 'Dry run: it would change' : 'Changed'} ${plural(result.changed, 'document')}.`,
        ),
      );
    });

  define(program, 'rollback <projection>', 'Return to the generation before the last rebuild.', ['rollback revenue'])
    .addOption(holderOption())
    .action(async (name: string, { app }: WithApp) => {
      const result = await runJob('Catching up', { name, app }, (admin, job) => admin.rollback(name, job));
      await session.report(result, `${counts(result)} Readers now see generation ${result.generation}.`);
    });
}

function counts({ read, applied, skipped }: ReplayResult): string {
  return `Read ${read.toLocaleString('en')}, applied ${applied.toLocaleString('en')}, skipped ${skipped.toLocaleString('en')}.`;
}
