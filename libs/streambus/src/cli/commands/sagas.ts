import type { Command } from 'commander';
import type { SagaInstance } from '../../ops/sagas/saga-admin.js';
import { block, clip, grid, paragraphs, relative, table } from '../format.js';
import type { Session } from '../session.js';
import { define, limitOption } from '../usage.js';

export function addSagaCommands(program: Command, session: Session): void {
  const parent = define(program, 'saga', "Look at a saga's instances.", ['saga list checkout']);

  define(parent, 'list <saga>', 'List open instances, oldest first.', ['saga list checkout --limit 10'])
    .addOption(limitOption(50))
    .action(async (saga: string, query: { limit: number }) => {
      const instances = await session.admin.sagaInstances(saga, query);
      return session.list(instances, `Saga ${saga} has no open instance.`, {
        instance: ({ id }) => id,
        started: ({ startedAt }) => relative(startedAt),
        deadlines: deadlinesOf,
        state: (instance) => clip(JSON.stringify(instance.state), 80),
      });
    });

  define(parent, 'show <saga> <id>', 'Show an instance with its state, deadlines and steps.', [
    'saga show checkout A1',
  ]).action(async (saga: string, id: string) => {
    const instance = await session.admin.sagaInstance(saga, id);
    const { startedAt, ended, steps, unhandled } = instance;
    await session.print(instance, () =>
      paragraphs(
        grid([
          ['Instance', `${id}, ${ended ? 'ended' : 'open'}`],
          ['Started', `${startedAt} (${relative(startedAt)})`],
          ['Deadlines', deadlinesOf(instance)],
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
  return deadlines.map(({ name, dueAt }) => `${name} ${relative(dueAt)}`).join(', ') || null;
}
