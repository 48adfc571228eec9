import type { Command } from 'commander';
import { relative } from '../../core/reporting/duration.js';
import { quote } from '../../core/errors.js';
import { plainText } from '../../core/reporting/plain-text.js';
import type { SagaInstance } from '../../ops/sagas/instance-view.js';
import type { DeadlineTime, SagaQuery } from '../../ops/sagas/saga-admin.js';
import { block, clip, grid, paragraphs, table } from '../format.js';
import type { Session } from '../session.js';
import { define, limitOption } from '../usage.js';

export function addSagaCommands(program: Command, session: Session): void {
  const parent = define(program, 'saga', "Look at a saga's instances, end one, or move its deadline.", [
    'saga list checkout',
  ]);

  define(parent, 'list <saga>', 'List open instances, oldest first.', [
    'saga list checkout --limit 10',
    'saga list checkout --stuck',
  ])
    .option('--stuck', 'those behind a dead letter, or with a deadline that was skipped or cancelled')
    .option('--overdue', 'those with a deadline that is past and has not fired')
    .option('--waiting', 'the IDs that have had events, and no start yet')
    .option('--cursor <cursor>', 'go on after the instance that has this cursor')
    .addOption(limitOption(50))
    .action(async (saga: string, query: SagaQuery) => {
      const instances = await session.admin.sagaInstances(saga, query);
      const kind = (['stuck', 'overdue', 'waiting'] as const).find((filter) => query[filter]);
      const next = `streambus saga list ${saga}${kind ? ` --${kind}` : ''} --cursor ${instances.at(-1)?.cursor}`;
      await session.print(instances, () =>
        instances.length === 0
          ? plainText(`Saga ${saga} has no ${kind ?? 'open'} instance.`)
          : paragraphs(
              table(instances, {
                instance: ({ id }) => id,
                started: ({ startedAt }) => relative(startedAt),
                deadlines: deadlinesOf,
                ...(instances.some(({ stuck }) => stuck) && {
                  stuck: ({ stuck }: SagaInstance) => (stuck ? clip(stuck.reason, 80) : null),
                }),
                state: (instance) => clip(JSON.stringify(instance.state), 80),
              }),
              instances.length === query.limit && plainText(`More: ${next}`),
            ),
      );
    });

  define(parent, 'end <saga> <id>', 'End an instance and its deadlines. No method runs, and nothing is published.', [
    'saga end checkout A1',
  ]).action(async (saga: string, id: string) => {
    await session.confirm(`Instance ${quote(id)} of ${saga} will end, and its deadlines will not fire.`);
    const ended = await session.admin.endSagaInstance(saga, id);
    await session.print({ ended }, () =>
      plainText(`Instance "${id}" ${ended ? 'has been ended' : 'had ended already'}.`),
    );
  });

  define(
    parent,
    'deadline <saga> <id> <name>',
    'Set a new time for a deadline, even one that was skipped or cancelled.',
    ['saga deadline checkout A1 shipping --delay 2h'],
  )
    .option('--at <time>', 'an ISO time with its zone')
    .option('--delay <duration>', 'from now, such as 0s or 2h')
    .action(async (saga: string, id: string, name: string, to: DeadlineTime) => {
      await session.admin.moveSagaDeadline(saga, id, name, to);
      await session.print({ moved: true }, () => plainText(`Deadline "${name}" of instance "${id}" has been moved.`));
    });

  define(parent, 'show <saga> <id>', 'Show an instance with its state, deadlines and steps.', [
    'saga show checkout A1',
  ]).action(async (saga: string, id: string) => {
    const instance = await session.admin.sagaInstance(saga, id);
    const { startedAt, ended, waiting, stuck, steps, unhandled } = instance;
    await session.print(instance, () =>
      paragraphs(
        grid([
          ['Instance', `${id}, ${ended ? 'ended' : waiting ? 'not started' : 'open'}`],
          ['Started', `${startedAt} (${relative(startedAt)})`],
          ['Deadlines', deadlinesOf(instance)],
          ...(stuck ? [['Stuck', stuck.reason]] : []),
          ...(stuck?.deadLetter ? [['Dead letter', stuck.deadLetter]] : []),
          ...(stuck?.notStored
            ? [
                ['Stored', stuck.stored!.join(', ') || null],
                ['Not stored', stuck.notStored.join(', ')],
              ]
            : []),
        ]),
        block(JSON.stringify(instance.state, undefined, 2)),
        table(steps, {
          step: ({ at }) => at,
          on: ({ on }) => on,
          methods: ({ methods }) => methods.join(', '),
          published: ({ published }) => published.join(', ') || null,
        }),
        unhandled.length > 0 && table(unhandled, { 'without a step': ({ at }) => at, on: ({ on }) => on }),
      ),
    );
  });
}

function deadlinesOf({ deadlines }: SagaInstance): string | null {
  return deadlines.map(({ name, dueAt, lost }) => `${name} ${lost ?? relative(dueAt)}`).join(', ') || null;
}
