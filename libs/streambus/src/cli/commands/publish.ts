import type { Command } from 'commander';
import { plural } from '../../core/reporting/plural.js';
import { LineFile } from '../line-file.js';
import { readLines } from '../read-lines.js';
import type { Session } from '../session.js';
import { appOption, define } from '../usage.js';

export function addPublish(program: Command, session: Session): void {
  define(
    program,
    'publish',
    'Publish a JSON Lines file. Each line is {"type": ..., "data": {...}}, and may add "topic", "key", "businessId", "meta" and "occurredAt". A bad line is named, the others go through, and the exit code is 1.',
    ['publish --file orders.jsonl --app dist/app.module.js', 'publish --file - --topic orders < orders.jsonl'],
  )
    .requiredOption('--file <file>', 'the file, or - for stdin')
    .option('--topic <topic>', 'the topic of lines that name none; by default the one on which their type is read')
    .addOption(appOption('whose event classes validate and key the lines'))
    .action(async ({ file: path, topic, app }: { file: string; topic?: string; app?: string }) => {
      const file = await LineFile.open(path);
      const admin = await session.adminOf(app, []);
      const { result, errors } = await readLines(session, file, 'Publishing', (lines, hooks) =>
        admin.publishLines(lines, { ...hooks, topic, useClasses: app !== undefined }),
      );
      const { published, duplicates, rejected } = result;
      await session.report(
        { ...result, errors },
        `Published ${plural(published, 'event')}, dropped ${plural(duplicates, 'duplicate')}, rejected ${plural(rejected, 'line')}.`,
      );
    });
}
