import type { Command } from 'commander';
import { some } from '../../core/wording.js';
import type { RejectedLine } from '../../ops/lines/publish-lines.js';
import { LineFile } from '../line-file.js';
import { withProgress } from '../progress.js';
import type { Session } from '../session.js';
import { appOption, define } from '../usage.js';

/** All rejected lines are named on stderr; the JSON result lists this many. */
const LISTED_ERRORS = 100;

export function addPublish(program: Command, session: Session): void {
  define(
    program,
    'publish',
    'Publish a JSON Lines file. Each line is {"type": ..., "data": {...}}, and may add "topic", "key", "businessId" and "meta". A bad line is named, the others go through, and the exit code is 1.',
    ['publish --file orders.jsonl --app dist/app.module.js', 'publish --file - --topic orders < orders.jsonl'],
  )
    .requiredOption('--file <file>', 'the file, or - for stdin')
    .option('--topic <topic>', 'the topic of lines that name none; by default the one on which their type is read')
    .addOption(appOption('whose event classes validate and key the lines'))
    .action(async ({ file: path, topic, app }: { file: string; topic?: string; app?: string }) => {
      const file = await LineFile.open(path);
      const admin = await session.adminOf(app, []);
      const signal = session.interruption();
      const errors: RejectedLine[] = [];
      const result = await withProgress('Publishing', 'KiB', (progress) =>
        admin.publishLines(file.lines(signal), {
          topic,
          signal,
          useClasses: app !== undefined,
          onProgress: () => progress.update(Math.floor(file.bytesRead / 1024), Math.floor(file.size / 1024)),
          onWarning: ({ line, message }) => progress.interject(() => session.terminal.note(`Line ${line}: ${message}`)),
          onRejected(rejected) {
            if (errors.length < LISTED_ERRORS) errors.push(rejected);
            progress.interject(() => session.terminal.note(`Line ${rejected.line}: ${rejected.message}`));
          },
        }),
      );
      const { published, duplicates, rejected, unkeyed } = result;
      if (rejected > 0) session.exitCode = 1;
      if (unkeyed > 0 && app === undefined) {
        session.terminal.note(
          `${some(unkeyed, 'line')} stated no key. Groups and projections derive it; trace and aggregates see only events published with a key, as --app does.`,
        );
      }
      await session.report(
        { ...result, errors },
        `Published ${some(published, 'event')}, dropped ${some(duplicates, 'duplicate')}, rejected ${some(rejected, 'line')}.`,
      );
    });
}
