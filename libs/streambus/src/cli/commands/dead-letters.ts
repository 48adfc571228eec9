import type { Command } from 'commander';
import { relative } from '../../core/reporting/duration.js';
import type { DeadLetter } from '../../core/consuming/dead-letter.js';
import { plural } from '../../core/reporting/plural.js';
import type {
  DeadLetterChoice,
  DeadLetterFilter,
  DeadLetterQuery,
  RedriveOptions,
} from '../../ops/groups/dead-letters.js';
import { block, clip, grid, paragraphs, table } from '../format.js';
import { withProgress } from '../progress.js';
import type { Session } from '../session.js';
import { afterOption, checkEventRefs, define, limitOption, UsageError, wholeNumber } from '../usage.js';

export function addDeadLetterCommands(program: Command, session: Session): void {
  const dlq = define(program, 'dlq', "List, redrive or skip a group's dead letters.", [
    'dlq list billing',
    'dlq redrive billing --error timeout',
  ]);

  withFilters(
    define(dlq, 'list <group> [id...]', 'List dead letters, oldest first. With IDs, show their stacks and payloads.', [
      'dlq list billing --type order.placed --error declined',
      'dlq list billing 1766692800000-0',
    ]),
  )
    .addOption(limitOption(50))
    .addOption(afterOption())
    .action(async (group: string, ids: string[], { limit, after, ...filter }: DeadLetterQuery) => {
      const { admin } = session;
      if (Array.isArray(choose(ids, filter))) {
        const letters = await Promise.all(ids.map((id) => admin.deadLetter(group, id)));
        return session.print(letters, () => paragraphs(...letters.map(renderLetter)));
      }
      const letters = await admin.deadLetters(group, { limit, after, ...filter });
      return session.print(letters, () => renderList(letters, limit!));
    });

  withFilters(
    define(
      dlq,
      'redrive <group> [id...]',
      'Run dead letters again, in this group alone. Without IDs, all that match.',
      ['dlq redrive billing 1766692800000-0', 'dlq redrive billing --error "gateway timeout"'],
    ),
  )
    .option('--rate <n>', 'at most this many a second', wholeNumber(1))
    .option('--limit <n>', 'at most this many in all', wholeNumber(1))
    .action(async (group: string, ids: string[], { rate, limit, ...filter }: DeadLetterFilter & RedriveOptions) => {
      const { admin } = session;
      const choice = choose(ids, filter);
      const chosen =
        rate &&
        (ids.length || (await admin.countDeadLetters(group, filter)).reduce((sum, { count }) => sum + count, 0));
      const total = Math.min(chosen ?? 0, limit ?? Infinity);
      const redriven = await withProgress('Redriving', 'dead letters', (progress) =>
        admin.redrive(group, choice, {
          rate,
          limit,
          signal: session.interruption(),
          onProgress: (done) => progress.update(done, total),
        }),
      );
      await session.report(
        { redriven },
        `Redrove ${plural(redriven, 'dead letter')}.${redriven === limit ? '' : checkAllFound(ids, redriven)}`,
      );
    });

  withFilters(define(dlq, 'count <group>', 'Count dead letters by their error.', ['dlq count billing'])).action(
    async (group: string, filter: DeadLetterFilter) => {
      const counts = await session.admin.countDeadLetters(group, filter);
      return session.list(counts, 'No dead letters.', {
        count: ({ count }) => count,
        error: ({ error }) => clip(error ?? '(others)', 150),
      });
    },
  );

  withFilters(
    define(
      dlq,
      'skip <group> [id...]',
      'Discard dead letters, so that their keys move on. Without IDs, all that match.',
      ['dlq skip billing 1766692800000-0', 'dlq skip billing --key A1 --yes'],
    ),
  ).action(async (group: string, ids: string[], filter: DeadLetterFilter) => {
    const choice = choose(ids, filter);
    const all = Object.keys(filter).length > 0 ? 'every matching dead letter' : 'ALL dead letters';
    const chosen = ids.length > 0 ? plural(ids.length, 'dead letter') : all;
    await session.confirm(`This discards ${chosen} of group "${group}" for good.`);
    const skipped = await session.admin.skip(group, choice);
    await session.report({ skipped }, `Skipped ${plural(skipped, 'dead letter')}.${checkAllFound(ids, skipped)}`);
  });

  function checkAllFound(ids: string[], found: number): string {
    const missing = new Set(ids).size - found;
    if (missing <= 0) return '';
    session.exitCode = 1;
    return ` ${plural(missing, 'ID')} named no dead letter of this group.`;
  }
}

function withFilters(command: Command): Command {
  return command
    .option('--type <type>', 'only events of this type')
    .option('--key <key>', 'only events of this key')
    .option('--error <text>', 'only those whose error contains this text, ignoring case')
    .option('--holding', 'only those that hold their key back');
}

function choose(ids: string[], filter: DeadLetterFilter): DeadLetterChoice {
  // An unset shell variable would choose them all.
  if (filter.error === '') throw new UsageError('--error is empty. Give it text, or leave it out.');
  if (ids.length === 0) return filter;
  if (Object.keys(filter).length > 0) throw new UsageError('Give IDs or filters, not both.');
  checkEventRefs(ids);
  return ids;
}

function renderList(letters: DeadLetter[], limit: number): string {
  if (letters.length === 0) return 'No dead letters.';
  return paragraphs(
    table(letters, {
      event: (letter) => letter.ref,
      type: (letter) => letter.type,
      key: ({ key }) => key && clip(key, 40),
      attempts: (letter) => letter.attempts,
      behind: (letter) => letter.waiting,
      died: (letter) => relative(letter.at),
      error: (letter) => clip(letter.error, 100),
    }),
    letters.length === limit && `For the next page, add --after ${letters.at(-1)!.ref}`,
  );
}

function renderLetter(letter: DeadLetter): string {
  const fields = Object.entries(letter.fields).map(([name, value]) => `${name}: ${value}`);
  return paragraphs(
    grid([
      ['Event', letter.ref],
      ['Type', letter.type],
      ['Key', letter.key],
      ['Business ID', letter.businessId],
      ['Died', `${letter.at}, after ${plural(letter.attempts, 'attempt')}`],
      ['Holds its key', letter.holdsKey ? `yes, with ${plural(letter.waiting, 'event')} behind it` : 'no'],
    ]),
    `Error\n${block(letter.error)}`,
    letter.stack !== null && `Stack\n${block(letter.stack)}`,
    `Entry\n${block(fields.join('\n') || '(deleted)')}`,
  );
}
