import { type Command, Option } from 'commander';
import { plainText } from '../../core/reporting/plain-text.js';
import { plural } from '../../core/reporting/plural.js';
import type { ExportOptions } from '../../ops/lines/export-lines.js';
import type { RestoreOptions, RestoreResult } from '../../ops/archive/restore.js';
import { erase } from '../../ops/personal/erase.js';
import { alarming, indent, paragraphs, table } from '../format.js';
import { LineFile } from '../line-file.js';
import { readLines } from '../read-lines.js';
import type { Session } from '../session.js';
import { appOption, bound, define, UsageError } from '../usage.js';

const CHUNK_LENGTH = 64 * 1024;

export function addHistoryCommands(program: Command, session: Session): void {
  define(
    program,
    'export [topic]',
    "Print a topic's history as JSON Lines, with each event's ID, key, version, times and meta. With --subject, print a person's events instead.",
    [
      'export orders --archive "$DATABASE_URL" > orders.jsonl',
      'export orders --key A1 --from 2026-01-01T00:00:00Z',
      'export --subject c-17 --keys "$DATABASE_URL"',
    ],
  )
    .option(
      '--from <bound>',
      'begin at an ID, an ISO time with its zone, or "oldest" for what retention has left',
      (text) => (text === 'oldest' ? text : bound('from')(text)),
    )
    .option('--to <bound>', 'end at an ID or an ISO time with its zone', bound('to'))
    .option('--key <key>', "only this key's events")
    .addOption(
      new Option(
        '--subject <subject>',
        "this subject's events of all topics, with their personal data in plain text",
      ).conflicts(['from', 'to', 'key']),
    )
    .addOption(appOption('whose stores and classes to use'))
    .action(
      async (
        topic: string | undefined,
        { subject, app, ...options }: ExportOptions & { subject?: string; app?: string },
      ) => {
        if ((topic === undefined) === (subject === undefined))
          throw new UsageError('Name either a topic or a --subject.');
        const admin = await session.adminOf(app, []);
        let chunk = '';
        for await (const line of topic === undefined
          ? admin.exportSubject(subject!)
          : admin.exportLines(topic, options)) {
          chunk += `${plainText(line.replaceAll('\t', ' '))}\n`;
          if (chunk.length < CHUNK_LENGTH) continue;
          await session.terminal.write(chunk);
          chunk = '';
        }
        await session.terminal.write(chunk);
      },
    );

  define(
    program,
    'import',
    'Store exported history with its versions and times. It can be run again without doubling anything. A bad line is named, the others go through, and the exit code is 1.',
    ['import --file orders.jsonl', 'import --file - --topic orders-wide < orders.jsonl'],
  )
    .requiredOption('--file <file>', 'the file, or - for stdin')
    .option('--topic <topic>', 'where all lines go; by default the topic that each names')
    .addOption(
      new Option('--first-version <number>', "the version of each key's first event in the file")
        .choices(['0', '1'])
        .default('1'),
    )
    .addOption(appOption('whose classes give keys, and say which fields to encrypt as personal'))
    .action(
      async ({
        file: path,
        topic,
        app,
        firstVersion,
      }: {
        file: string;
        topic?: string;
        app?: string;
        firstVersion: string;
      }) => {
        const file = await LineFile.open(path);
        const admin = await session.adminOf(app, []);
        const { result, errors } = await readLines(session, file, 'Importing', (lines, hooks) =>
          admin.importLines(lines, { ...hooks, topic, firstVersion: firstVersion === '0' ? 0 : 1 }),
        );
        const { imported, existing, rejected } = result;
        await session.report(
          { ...result, errors },
          `Imported ${plural(imported, 'event')}, found ${existing.toLocaleString('en')} there already, rejected ${plural(rejected, 'line')}.`,
        );
      },
    );

  define(program, 'restore', 'Restore an empty or outdated Redis from the archive.', [
    'restore --archive "$DATABASE_URL"',
  ])
    .option('--discard', 'drop events that Redis has and the archive lacks')
    .action(async (options: RestoreOptions) => {
      if (options.discard) await session.confirm('Events that Redis has and the archive lacks will be deleted.');
      const result = await session.admin.restore(options);
      await session.print(result, () => renderRestore(result));
    });

  define(program, 'erase <subject>', "Destroy the key of a subject's personal data, for good.", [
    'erase c-17 --keys "$DATABASE_URL"',
  ])
    .addOption(appOption('whose key store and classes to use'))
    .action(async (subject: string, { app }: { app?: string }) => {
      const admin = await session.adminOf(app, []);
      await session.confirm(
        `The personal data of ${subject} will be unreadable everywhere, and cannot be brought back.`,
      );
      const { hadKey, left } = await erase(admin.env, subject);
      if (left) session.exitCode = 1;
      const noKey = `${subject} has no key, so nothing was destroyed. Check its spelling, unless it has been erased before.`;
      await session.report({ erased: hadKey && !left, left }, left ?? (hadKey ? `Erased ${subject}.` : noKey));
    });

  define(program, 'accept-loss', 'Go on without events that Redis or the archive has lost.', ['accept-loss']).action(
    async () => {
      await session.confirm('The lost events will be given up for good, and whatever effects they have had will stay.');
      const readers = await session.admin.acceptLoss();
      await session.report(
        { readers },
        readers.length > 0 ? `These go on: ${readers.join(', ')}.` : 'No loss was recorded.',
      );
    },
  );
}

function renderRestore({ streams, groups, lost }: RestoreResult): string {
  return paragraphs(
    table(streams, {
      stream: (row) => row.stream,
      state: (row) => (row.restored ? 'restored' : 'was whole'),
      events: (row) => row.events,
      'last ID': (row) => row.lastId,
      'business IDs': (row) => row.businessIds,
      discarded: (row) => alarming(row.discarded),
    }),
    groups.length > 0 &&
      table(groups, {
        group: (row) => row.group,
        stream: (row) => row.stream,
        'goes on after': (row) => row.position,
        'may run again': (row) => row.again,
        dead: (row) => alarming(row.dead),
      }),
    lost.length > 0 && `Not brought back:\n${indent(lost.join('\n'))}`,
  );
}
